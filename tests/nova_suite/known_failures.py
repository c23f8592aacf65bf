"""Read the list of tests that pass on stock Nova and fail on us."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

FILE = Path(__file__).with_suffix(".yaml")


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    kind: Literal["mock", "fault"]
    reason: Annotated[str, msgspec.Meta(pattern=r"\S")]
    tests: Annotated[list[str], msgspec.Meta(min_length=1)]


def load(file=FILE):
    """Return the kind of each listed test."""
    kinds = {}
    for entry in msgspec.yaml.decode(file.read_bytes(), type=list[Entry]):
        for test in entry.tests:
            if test in kinds:
                raise ValueError(f"{file.name} lists {test} twice.")
            kinds[test] = entry.kind
    return kinds
