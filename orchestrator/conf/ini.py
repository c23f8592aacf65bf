"""List what a file in oslo.config's format sets, with line numbers, so that it can be checked."""

import re

from oslo_config import iniparser

from orchestrator.conf import spelling
from orchestrator.conf.spelling import Setting
from orchestrator.conf.textfile import TextFile

_SECTION_OR_COMMENT = re.compile(r"\[.*\]\s*([#;].*)?$|[#;]")
_ASSIGNMENT = re.compile(r"[\w.-]+\s*(=|:(?!//))")
_INLINE_COMMENT = re.compile(r"\s#|(^|\s)[#;]\s")


class _Lister(iniparser.BaseParser):
    def __init__(self, file: TextFile) -> None:
        self.file, self.section = file, ""
        self.settings: list[Setting] = []

    def new_section(self, section: str) -> None:
        self.section = section if section == "DEFAULT" else section.lower()

    def assignment(self, key: str, value: list[str]) -> None:
        line = self.lineno - len(value)  # The parser is on the line after the value.
        if not self.section:
            raise self.file.error(line, "Section must be started before assignment.")
        self.settings.append(Setting(self.file, line, self.section, key, "\n".join(value)))


def settings(file: TextFile) -> list[Setting]:
    lister = _Lister(file)
    try:
        lister.parse([*file.text.split("\n"), ""])
    except iniparser.ParseError as error:  # Its full text quotes the line, maybe a password.
        indented = error.line.startswith((" ", "\t"))
        advice = "Remove the indentation." if indented else "Write [section], or name = value."
        raise file.error(error.lineno, f"{error.msg}. {advice}") from None
    return lister.settings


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
