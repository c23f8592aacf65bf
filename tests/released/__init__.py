"""What a release stored and printed, held against the present code.

Never regenerate or edit the files in `frozen`: they stand for scripts and ledgers that are in
use. If a test here fails, change the product. These tests import only public modules, the schema,
the lifecycle rig and the doubles, so that they need no change when the product is rearranged.
"""

import json
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FROZEN = Path(__file__).parent / "frozen"


def frozen(name):
    return json.loads((FROZEN / f"{name}.json").read_text())


def lost(old, new, path=""):
    """The places where `new` lacks or changes a value of `old`. An object may gain fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [
            place
            for key in old
            for place in (
                lost(old[key], new[key], f"{path}/{key}") if key in new else [f"{path}/{key}"]
            )
        ]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        return [place for index, pair in pairs for place in lost(*pair, f"{path}/{index}")]
    return [] if old == new else [f"{path}: {old!r} is now {new!r}"]
