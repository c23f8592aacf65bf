"""Make text safe to print. Names come from tenants, so each of them may be hostile."""

import json
import re
from collections.abc import Sequence
from typing import Any

from cliff.columns import FormattableColumn

EXACT_FORMATS = ("json", "yaml")
# In many countries, a spreadsheet begins a new cell at a semicolon, even inside our quotes.
FORMULA = re.compile(r"(?:^|(?<=;))(?=\s*[=+@-])")


def printable(value: object) -> str:
    """One line, with control and direction characters spelled out, as in `\\x1b`."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class Cell(FormattableColumn):  # type: ignore[type-arg]  # It is not generic in cliff 4.6.
    """A value for programs, and the line or lines that a table shows in its place."""

    def __init__(self, value: Any, text: str | Sequence[str]) -> None:
        super().__init__(value)
        self._lines = [text] if isinstance(text, str) else text

    def human_readable(self) -> str:
        return "\n".join(printable(line) for line in self._lines)


def plain(value: Any) -> Any:
    """Only JSON's types, at every depth: tuples and enums would break the YAML dumper."""
    return json.loads(json.dumps(value, default=Cell.machine_readable))


def for_format(value: Any, name: str) -> Any:
    """What to give cliff's formatter of that name."""
    if name == "table":
        return _for_table(value)
    value = plain(value)
    if name in EXACT_FORMATS or isinstance(value, int | float):
        return value
    if isinstance(value, list | dict):
        value = json.dumps(value)
    text = "" if value is None else printable(value)
    if name == "csv":
        return FORMULA.sub("'", text)
    if name == "shell":  # cliff escapes only the quotes.
        return re.sub(r"([\\$`])", r"\\\1", text)
    return text


def _for_table(value: Any) -> Any:
    if isinstance(value, Cell | int | float):
        return value
    if isinstance(value, dict):
        return ", ".join(printable(f"{key}={each}") for key, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(printable(each) for each in value)
    return "" if value is None else printable(value)
