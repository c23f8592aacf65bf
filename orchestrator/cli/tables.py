"""Fit tables and paragraphs to the terminal, or else to 120 columns, without breaking words."""

import argparse
import copy
import re
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

from cliff.columns import FormattableColumn
from cliff.formatters.table import TableFormatter

WIDTH = 120
NARROWEST_PROSE = 18
ID = r"((?:req-)?[0-9a-f]{8})(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{24})$"
NAMED_ID, ANY_ID = re.compile(rf"(?<=\n){ID}"), re.compile(f"^{ID}", re.MULTILINE)
SHORTENED = "Some ids are shortened. `-c COLUMN` or `-f json` shows them whole.\n"
WORD = re.compile(r" *[^ ]+")
WORD_OR_COMMAND = re.compile(r" *(?:`[^`]*`|[^ ])+")


def width(stream: TextIO) -> int:
    return shutil.get_terminal_size((WIDTH, 0)).columns if stream.isatty() else WIDTH


def paragraph(head: str, prose: str, limit: int) -> Iterator[str]:
    lines = _fill(WORD_OR_COMMAND.findall(prose), limit - len(head))
    for number, line in enumerate(lines):
        # A command that is too long for its line gets the room of the indent too.
        indent = max(0, min(len(head), limit - _cells(line)))
        yield (" " * indent if number else head) + line


class Fitted(TableFormatter):
    """A table is wrapped. If that is not enough, its ids are shortened. The column `id` keeps them.

    If it is still too wide, each row gets a table of its own.
    """

    def emit_list(
        self,
        column_names: Sequence[str],
        data: Iterable[Sequence[Any]],
        stdout: TextIO,
        parsed_args: argparse.Namespace,
    ) -> None:
        rows = [[_shown(value) for value in row] for row in data]
        room = _room(stdout, parsed_args, len(column_names))
        for shown in _ever_shorter(column_names, rows):
            if widths := _share(list(zip(column_names, *shown, strict=True)), room):
                wrapped = [list(map(_wrap, row, widths)) for row in shown]
                super().emit_list(column_names, wrapped, stdout, _unlimited(parsed_args))
                stdout.write(SHORTENED if shown is not rows else "")
                return
        for row in rows:
            self.emit_one(column_names, row, stdout, parsed_args)

    def emit_one(
        self,
        column_names: Sequence[str],
        data: Sequence[Any],
        stdout: TextIO,
        parsed_args: argparse.Namespace,
    ) -> None:
        room = _room(stdout, parsed_args, 2) - max(map(len, ("Field", *column_names)))
        values = [_wrap(_shown(value), max(room, NARROWEST_PROSE)) for value in data]
        super().emit_one(column_names, values, stdout, _unlimited(parsed_args))


def _room(stdout: TextIO, args: argparse.Namespace, columns: int) -> int:
    """The width that the borders leave."""
    return int(args.max_width if args.max_width > 0 else width(stdout)) - 3 * columns - 1


def _unlimited(args: argparse.Namespace) -> argparse.Namespace:
    """cliff would share the width equally, and break words."""
    args = copy.copy(args)
    args.max_width = sys.maxsize
    return args


def _shown(value: Any) -> Any:
    return value.human_readable() if isinstance(value, FormattableColumn) else value


def _ever_shorter(names: Sequence[str], rows: list[list[Any]]) -> Iterator[list[list[Any]]]:
    """First shorten the ids that have a name above them. Then the others, from the right."""
    yield rows
    columns = [n for n, name in enumerate(names) if name != "id"]
    for ids, chosen in ((NAMED_ID, columns), *((ANY_ID, [n]) for n in reversed(columns))):
        rows = [
            [
                ids.sub(r"\1", value) if n in chosen and isinstance(value, str) else value
                for n, value in enumerate(row)
            ]
            for row in rows
        ]
        yield rows


def _share(columns: Sequence[Sequence[Any]], room: int) -> list[int] | None:
    """Return each column's width, or None if the longest words do not fit side by side."""
    texts = ["\n".join(map(str, column)) for column in columns]
    wanted = [max(map(_cells, each.split("\n"))) for each in texts]
    widths = [
        max(*map(_cells, each.split()), min(most, NARROWEST_PROSE))
        for each, most in zip(texts, wanted, strict=True)
    ]
    if sum(widths) > room:
        return None
    for _ in range(min(room, sum(wanted)) - sum(widths)):
        widths[max(range(len(widths)), key=lambda n: wanted[n] / widths[n])] += 1
    return widths


def _wrap(value: Any, limit: int) -> Any:
    if not isinstance(value, str):
        return value
    lines = []
    for line in value.split("\n"):
        # Only a word that is wider than a whole table is broken.
        words = WORD.findall(line)
        parts = (_fill(each, limit) if _cells(each.strip()) > limit else [each] for each in words)
        lines += _fill((part for each in parts for part in each), limit)
    return "\n".join(lines)


def _fill(words: Iterable[str], limit: int) -> list[str]:
    """Each word has the spaces that come before it."""
    lines = [""]
    for word in words:
        if not lines[-1] or _cells(lines[-1] + word) <= limit:
            lines[-1] += word
        else:
            lines.append(word.lstrip(" "))
    return lines


def _cells(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in text)
