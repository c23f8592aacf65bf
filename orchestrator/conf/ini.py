"""oslo.config's parser, extended to note each setting's line, and the checks of those lines."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

from oslo_config import cfg, iniparser

from orchestrator.conf import spelling, textfile
from orchestrator.conf.spelling import Setting

_SECTION_OR_COMMENT = re.compile(r"\[.*\]\s*([#;].*)?$|[#;]")
_ASSIGNMENT = re.compile(r"[\w.-]+\s*(=|:(?!//))")
_INLINE_COMMENT = re.compile(r"\s#|(^|\s)[#;]\s")


class Parser(cfg.ConfigParser):
    """Unlike its base, it accepts a byte order mark, and its errors never quote a line."""

    def __init__(self, filename: str, sections: Any, settings: list[Setting]) -> None:
        super().__init__(filename, sections)
        self._file, self._settings = textfile.read(filename), settings

    def parse(self) -> None:  # type: ignore[override]
        try:
            iniparser.BaseParser.parse(self, [*self._file.text.split("\n"), ""])
        except iniparser.ParseError as error:  # Its full text quotes the line, maybe a password.
            indented = error.line.startswith((" ", "\t"))
            advice = "Remove the indentation." if indented else "Write [section], or name = value."
            raise self._file.error(error.lineno, f"{error.msg}. {advice}") from None

    def assignment(self, key: str, value: list[str]) -> None:
        line = self.lineno - len(value)  # The parser is on the line after the value.
        if not self.section:
            raise self._file.error(line, "Section must be started before assignment.")
        section = self.section if self.section == "DEFAULT" else self.section.lower()
        self._settings.append(setting := Setting(self._file, line, section, key, "\n".join(value)))
        if not self.withholds(setting):
            super().assignment(key, value)

    def withholds(self, setting: Setting) -> bool:
        return False


@contextlib.contextmanager
def in_use(withhold: Callable[[Setting], bool]) -> Iterator[list[Setting]]:
    """Have oslo.config use our parser, for which it has no option. Yield the settings it reads.

    oslo.config does not see the settings that `withhold` chooses.
    """
    settings: list[Setting] = []

    class Noting(Parser):
        def __init__(self, filename: str, sections: Any) -> None:
            super().__init__(filename, sections, settings)

        def withholds(self, setting: Setting) -> bool:
            return withhold(setting)

    base: Any = cfg.ConfigParser
    usual, base._parse_file = vars(base)["_parse_file"], Noting._parse_file
    try:
        yield settings
    finally:
        base._parse_file = usual


def check(setting: Setting) -> list[str]:
    """Raise for a value that cannot be right. Return a warning for each doubtful one."""
    name, lines = setting.name, setting.value.split("\n")
    for offset, line in enumerate(lines[1:], 1):
        in_list = lines[offset - 1].endswith(",")
        if _SECTION_OR_COMMENT.match(line) or (_ASSIGNMENT.match(line) and not in_list):
            raise setting.file.error(
                setting.line + offset,
                f"this line is indented, so it is part of the value of {name}. "
                "Remove the indentation.",
            )
    warnings = spelling.check(setting)
    if setting.value == "<None>" and not _is_quoted(setting):
        raise setting.error(f"<None> is not a value. To leave {name} unset, remove the line.")
    if _INLINE_COMMENT.search(lines[0]) and not (setting.is_secret or _is_quoted(setting)):
        warnings.append(
            setting.warning(
                f"the text after # or ; is part of the value of {name}. If it is a comment, "
                "move it to its own line. If it is not, put the value in quotes."
            )
        )
    return warnings


def _is_quoted(setting: Setting) -> bool:
    written = setting.file.text.split("\n")[setting.line - 1].rstrip()
    value = setting.value.partition("\n")[0]
    return written.endswith((f'"{value}"', f"'{value}'"))
