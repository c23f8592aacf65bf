"""Draw the real TaskFlow graphs. `python doc/ext/graphs.py` prints the README's picture."""

import subprocess
from itertools import pairwise
from unittest import mock

from taskflow.flow import Flow

from flows.model import MoveRequest, Nic, Request
from orchestrator.conductor.calls import Arguments
from orchestrator.conductor.operations import NEUTRON

ARGUMENTS = Arguments(
    request=Request(server="s", project_id="p"),
    candidates=(),
    move=MoveRequest(),
    nic=Nic(),
    port_id="p",
)
LOOP = "for each host; a failure there reverts, and keeps the ports"
STYLE = """rankdir=LR; bgcolor=white; pad=0.15; nodesep=0.2; ranksep=0.25; fontname=Helvetica;
fontsize=10; edge [arrowsize=0.7 color="#444444" fontname=Helvetica fontsize=10];
node [shape=box style="rounded,filled" fillcolor="#e8f0fb" color="#4a6fa5" fontname=Helvetica
fontsize=11];"""


def dot(kind):
    flow = NEUTRON[kind](mock.Mock(found=None, continuing=False), ARGUMENTS)
    lines, order = [], []
    for node, _ in flow.iter_nodes():
        if not isinstance(node, Flow):
            order.append(node.name)
            continue
        inner = [each.name for each, _ in node.iter_nodes()]
        names = "; ".join(f'"{name}"' for name in (node.retry.name, *inner))
        lines += [
            f'subgraph cluster {{ label="{LOOP}"; style=dashed; color="#888888"; {names} }}',
            f'"{node.retry.name}" [fillcolor="#fdf1d6" color="#b8860b"];',
            f'"{inner[-1]}" -> "{node.retry.name}" [style=dashed constraint=false];',
        ]
        order += [node.retry.name, *inner]
    lines += [
        f'"{order[0]}";',
        *(f'"{one}" -> "{two}" [weight=9];' for one, two in pairwise(order)),
    ]
    return f"digraph {kind} {{ {STYLE} {' '.join(lines)} }}"


if __name__ == "__main__":
    subprocess.run(["dot", "-Tsvg"], input=dot("allocate"), text=True, check=True)
