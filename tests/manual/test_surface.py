"""What the manual promises is what the code has."""

import re
import runpy
from pathlib import Path

DOC = Path(__file__).resolve().parents[2] / "doc"


def names(text):
    entries = (entry.partition(":") for entry in re.split(r"\n(?! )", text.strip()))
    return {f"{head}: {name}" for head, _, rest in entries for name in ["", *rest.split()]}


def promised_and_present():
    present = runpy.run_path(str(DOC / "ext/surface.py"))["text"]()
    return names((DOC / "source/surface.txt").read_text()), names(present)


def test_the_public_surface_never_shrinks():
    promised, present = promised_and_present()
    assert "Client.allocate: request" in promised
    assert promised - present == set()


def test_all_that_is_public_is_listed():
    promised, present = promised_and_present()
    assert present - promised == set(), "run doc/ext/surface.py"


def test_the_readmes_picture_shows_the_real_graph():
    source = runpy.run_path(str(DOC / "ext/graphs.py"))["dot"]("allocate")
    drawn = re.findall(r"<title>(\S+)&#45;&gt;(\S+)</title>", (DOC / "lifecycle.svg").read_text())
    assert {tuple(name.replace("&#45;", "-") for name in edge) for edge in drawn} == set(
        re.findall(r'"(\S+)" -> "(\S+)"', source)
    )
