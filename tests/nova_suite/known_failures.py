"""Read the list of tests that pass on stock Nova and fail on us."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

FILE = Path(__file__).with_suffix(".yaml")


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    kind: Literal["mock", "fault"]
    reason: Annotated[str, msgspec.Meta(pattern=r"\S")]
    tests: Annotated[list[str], msgspec.Meta(min_length=1)]
    releases: list[int] | None = None  # Major versions of Nova. None means all of them.


def load(file=FILE, release=None):
    """Return the kind of each test that is listed for this major version of Nova."""
    kinds = {}
    for entry in msgspec.yaml.decode(file.read_bytes(), type=list[Entry]):
        if release and entry.releases and release not in entry.releases:
            continue
        for test in entry.tests:
            if test in kinds:
                raise ValueError(f"{file.name} lists {test} twice.")
            kinds[test] = entry.kind
    return kinds
