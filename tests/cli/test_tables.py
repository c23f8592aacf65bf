"""A table fits its width, and loses nothing but the ends of ids."""

import argparse
import io
import uuid

from hypothesis import given, settings
from hypothesis import strategies as st
from wcwidth import wcswidth

from orchestrator.cli.tables import Fitted, paragraph
from orchestrator.cli.text import Cell

ID = str(uuid.UUID(int=2**127 + 1))


def table(names, rows, max_width=0):
    out, args = io.StringIO(), argparse.Namespace(max_width=max_width, fit_width=False)
    args.print_empty = False
    Fitted().emit_list(names, rows, out, args)
    return out.getvalue()


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.lists(st.text("a-é網", min_size=1, max_size=45)), min_size=1, max_size=9))
def test_any_row_fits_and_keeps_its_words_whole(cells):
    out = table([f"c{n}" for n in range(len(cells))], [[" ".join(each) for each in cells]])
    assert max(map(wcswidth, out.splitlines())) <= 120
    assert {word for each in cells for word in each} <= set(out.split())


def test_only_a_word_that_is_wider_than_the_table_is_broken():
    out = table(["name"], [["x" * 255]])
    assert max(map(len, out.splitlines())) <= 120 and out.count("x") == 255


def test_ids_with_a_name_are_shortened_first():
    named = Cell(ID, ["web", ID])
    assert table("ab", [[ID, named]]).count(ID) == 2
    assert table("abcd", [[ID, named, named, ID]]).count(ID) == 2
    out = table(["id", *"bcd"], [[ID] * 4])
    assert (out.count(ID), out.count(ID[:8]), "shortened" in out) == (2, 4, True)
    assert table(["id", *"bcd"], [[ID] * 4], max_width=200).count(ID) == 4


def test_a_paragraph_keeps_a_command_on_one_line():
    lines = paragraph("Fix: ", "Please run `portctl repair 1 --apply`. Then wait.", 30)
    assert list(lines) == ["Fix: Please run", "   `portctl repair 1 --apply`.", "     Then wait."]
