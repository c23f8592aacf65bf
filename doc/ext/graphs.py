"""Draw the real TaskFlow graphs and the table of states.

`python doc/ext/graphs.py` prints the README's picture.
"""

import subprocess
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from taskflow.atom import Atom
from taskflow.flow import Flow

from flows import allocate, attach, move
from flows.model.states import TRANSITIONS, Event

GRAPHS = {
    "allocate": allocate.allocate,
    "prepare": allocate.prepare,
    "bind": allocate.bind,
    "reschedule": allocate.reschedule,
    "move": move.move,
    "attach": attach.attach,
}
LOOP = "for each host; a failure there reverts, and keeps the ports"
STYLE = """bgcolor=white; pad=0.15; nodesep=0.2; ranksep=0.25; fontname=Helvetica; fontsize=10;
edge [arrowsize=0.7 color="#444444" fontname=Helvetica fontsize=10];
node [shape=box style="rounded,filled" fillcolor="#e8f0fb" color="#4a6fa5" fontname=Helvetica
fontsize=11];"""
EVERYWHERE = (Event.ADOPT, Event.RELEASE)


def _atoms(flow: Flow) -> Iterator[Atom]:
    if flow.retry:
        yield flow.retry
    for node, _ in flow.iter_nodes():
        yield from _atoms(node) if isinstance(node, Flow) else [node]


def _label(atom: Atom) -> str:
    """Its name, with what it requires and provides. Every task requires the run, too."""
    data = [f"&#8592; {name}" for name in atom.requires if name != "run"]
    data += [f"&#8594; {name}" for name in atom.provides]
    lines = "".join(f'<br/><font point-size="9" color="#555555">{each}</font>' for each in data)
    return f'"{atom.name}" [label=<{atom.name}{lines}>];'


def dot(kind: str) -> str:
    flow = GRAPHS[kind]()
    atoms = list(_atoms(flow))
    lines = [_label(atom) for atom in atoms]
    for loop in (node for node, _ in flow.iter_nodes() if isinstance(node, Flow)):
        inner = [atom.name for atom in _atoms(loop)]
        names = "; ".join(f'"{name}"' for name in inner)
        lines += [
            f'subgraph cluster {{ label="{LOOP}"; style=dashed; color="#888888"; {names} }}',
            f'"{inner[0]}" [fillcolor="#fdf1d6" color="#b8860b"];',
            f'"{inner[-1]}" -> "{inner[0]}" [style=dashed constraint=false];',
        ]
    lines += [f'"{one.name}" -> "{two.name}" [weight=9];' for one, two in pairwise(atoms)]
    return f"digraph {kind} {{ rankdir=LR; {STYLE} {' '.join(lines)} }}"


def states() -> str:
    """Without the events that every live state has, which would hide the rest."""
    events = defaultdict(list)
    for event, olds, news in TRANSITIONS:
        for pair in ((old, new) for old in olds for new in news if event not in EVERYWHERE):
            events[pair].append(event.value)
    edges = (
        f'"{old}" -> "{new}" [label="{", ".join(each)}"];' for (old, new), each in events.items()
    )
    return f"digraph states {{ {STYLE} nodesep=0.35; ranksep=0.5; {' '.join(edges)} }}"


if __name__ == "__main__":
    subprocess.run(["dot", "-Tsvg"], input=dot("allocate"), text=True, check=True)
