"""The file in which an operator says what is to be done about each finding."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from flows.model.clouds import CloudName
from flows.model.enums import StrEnum
from flows.reconcile.findings import ID_LENGTH, Approval, Finding
from orchestrator.conf import textfile

HEADER = """\
# Each line is one finding of `portctl audit`. Change its first word to one of these:
#
#   repair       You have checked it. It is repaired, unless a service shows that a guest uses it.
#   acknowledge  It is known. It is not repaired, and the audit no longer fails for it.
#   skip         Nothing is done.
#
# Then run `portctl repair --review FILE --apply`. The text after a # is ignored.
"""


class Decision(StrEnum):
    REPAIR = "repair"
    ACKNOWLEDGE = "acknowledge"
    SKIP = "skip"


def is_id(word: str) -> bool:
    return bool(re.fullmatch(f"[0-9a-f]{{{ID_LENGTH}}}", word))


def read(path: str) -> tuple[set[CloudName], dict[str, Decision]]:
    """Return the clouds that the file names, and its decisions."""
    file, clouds, found = textfile.read(path), set[CloudName](), dict[str, Decision]()
    for number, line in enumerate(file.text.split("\n"), 1):
        if not (words := line.partition("#")[0].lower().split()):
            continue
        if words[0] == "cloud" and len(words) > 1:
            _, url, *region = line.partition("#")[0].split(maxsplit=2)
            clouds.add(CloudName(url=url, region="".join(region).strip()))
            continue
        if len(words) != 2 or words[0] not in list(Decision) or not is_id(words[1]):
            choices = ", ".join(Decision)
            raise file.error(number, f"write one of {choices}, and then the id of a finding.")
        decision, key = Decision(words[0]), words[1]
        if found.setdefault(key, decision) is not decision:
            raise file.error(number, f"an earlier line says `{found[key]}` for finding {key}.")
    return clouds, found


def write(
    path: str,
    cloud: CloudName,
    findings: Iterable[Finding],
    earlier: Mapping[str, Decision],
    printable: Callable[[str], str],
) -> None:
    """Write a new file. No line says `repair`, because that means that somebody has checked."""
    lines = [f"cloud {cloud.url} {cloud.region}".strip() + "\n\n"]
    for each in findings:
        known = earlier.get(each.id) is Decision.ACKNOWLEDGE
        server = f"server {each.server} {each.server_name}".strip()
        port = f", port {each.port} {each.port_name}".rstrip() if each.port else ""
        verb = "cannot" if each.needs is Approval.IMPOSSIBLE else "would"
        note = f"{each.kind} of {server}{port}: {each.actual}. A repair {verb} {each.action}."
        note += f" {each.kept}." if each.kept else ""
        decision = Decision.ACKNOWLEDGE if known else Decision.SKIP
        lines.append(f"{decision} {each.id}  # {printable(note)}\n")
    with Path(path).open("x", encoding="utf-8", errors="backslashreplace") as file:
        file.write(HEADER + "\n" + "".join(lines))
