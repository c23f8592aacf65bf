"""oslo.config's file format, made lenient about form and silent about values."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from oslo_config import cfg, iniparser

from flows.errors import Code, PortError
from orchestrator.conf import textfile

_B = f"[{textfile.BLANKS}]*"
_SECTION = re.compile(rf"\[{_B}(.*?){_B}\]{_B}([#;].*)?")
_ASSIGNMENT = re.compile(rf"([\w.-]+){_B}(=|:(?!//)){_B}(.*)")
_COMMENT = re.compile(r"\s#|(^|\s)[#;]\s")
_QUOTED = re.compile("\".*\"|'.*'|\u201c.*\u201d")


@dataclass(frozen=True)
class Setting:
    """One assignment in one file."""

    path: str
    section: str
    name: str
    value: str


def _tidy(text: str) -> Iterator[str]:
    """To oslo.config an indented line continues the value above, even if it is an option."""
    previous = ""
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.strip(textfile.BLANKS)
        indented = not raw.startswith(line[:1])
        if section := _SECTION.fullmatch(line):
            yield "[DEFAULT]" if section[1].upper() == "DEFAULT" else f"[{section[1].lower()}]"
        elif line.startswith(("#", ";")):
            yield line
        elif (option := _ASSIGNMENT.fullmatch(line)) and not (indented and previous.endswith(",")):
            yield _assignment(number, option[1].lower(), option[3])
        else:
            yield f" {line}" if indented else line
        previous = line


def _assignment(number: int, name: str, value: str) -> str:
    if value == "<None>":  # How the sample spells an option that is not set.
        return ""
    # oslo.config would take it for part of the value: of a password, or of the ledger's path.
    if _COMMENT.search(value) and not _QUOTED.fullmatch(value):
        raise iniparser.ParseError(
            f"a comment cannot follow {name}. Give it a line of its own, or, if it is part of "
            "the value, put the value in quotes",
            number,
            "",
        )
    return f"{name}={value}"


@contextlib.contextmanager
def lenient() -> Iterator[list[Setting]]:
    """While entered, oslo.config reads files our way. Yields the list of what they set.

    It has no hook for this, and cleaned copies would put passwords in temporary files.
    """
    settings: list[Setting] = []
    strict = cfg.ConfigParser

    class Parser(cfg.ConfigParser):
        def parse(self) -> None:  # type: ignore[override]
            try:
                iniparser.BaseParser.parse(self, _tidy(textfile.read(self.filename)))
            except iniparser.ParseError as error:  # Its text quotes the line.
                raise PortError(
                    Code.MISCONFIGURED, f"{self.filename}, line {error.lineno}: {error.msg}."
                ) from None

        def assignment(self, key: str, value: list[str]) -> None:
            text = textfile.value(key, "\n".join(value))
            super().assignment(key, [text])
            settings.append(Setting(self.filename, self.section or "", key, text))

    cfg.ConfigParser = Parser  # type: ignore[misc]
    try:
        yield settings
    finally:
        cfg.ConfigParser = strict  # type: ignore[misc]
