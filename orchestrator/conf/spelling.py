"""Find values that probably do not mean what their writer intended. None is ever changed.

Curly quotes around a value and capital letters in an id get a warning. An invisible character
around a value, and capital letters in a keyword, are errors. `ini`, `checks` and `clouds` have the
checks for one kind of file.
"""

import re
from dataclasses import dataclass

from flows.model.errors import PortError
from orchestrator.conf.textfile import TextFile

INVISIBLE = "\u00a0\u2007\u202f\u3000\u200b\u200e\u200f\u2060\ufeff\x1a"
"""Spaces and marks that come with text copied from a web page, and DOS's end-of-file mark."""

_KEYWORD_OPTIONS = ("auth_type", "backend", "interface", "stage", "valid_interfaces")
_CURLY_QUOTED = re.compile("[\u201c\u201e].*[\u201d\u201c]|\u2018.*\u2019")
_UUID = re.compile(r"[0-9a-f]{8}-?([0-9a-f]{4}-?){3}[0-9a-f]{12}")
_SECRET_NAME = re.compile("passw|passcode|secret|token")


@dataclass(frozen=True)
class Setting:
    """One name and its value in one file. No message about it may quote a secret."""

    file: TextFile
    line: int
    section: str
    name: str
    value: str

    @property
    def is_secret(self) -> bool:
        return bool(_SECRET_NAME.search(self.name))

    def error(self, problem: str) -> PortError:
        return self.file.error(self.line, problem)

    def warning(self, problem: str) -> str:
        return self.error(problem).message


def check(setting: Setting) -> list[str]:
    """Raise for a value that cannot be right. Return a warning for a doubtful one."""
    name, value, lower = setting.name, setting.value, setting.value.lower()
    if any(line != line.strip(INVISIBLE) for line in value.split("\n")):
        raise setting.error(
            f"the value of {name} begins or ends with an invisible character. Type it again."
        )
    keyword = value.removesuffix("URL")  # Keystone's older name of an interface.
    if name in _KEYWORD_OPTIONS and keyword != keyword.lower() and "$" not in value:
        raise setting.error(f"write the value of {name} in lower case.")
    if _CURLY_QUOTED.fullmatch(value):
        problem = (
            f"the curly quotes are part of the value of {name}. If they should not be, "
            'replace them with straight quotes (").'
        )
    elif name.endswith("_id") and value != lower and _UUID.fullmatch(lower):
        problem = f"{name} has capital letters, but OpenStack's IDs do not. Write it in lower case."
    elif name.endswith("domain_id") and value != lower == "default":
        problem = f"the domain named Default has the ID default. Write {name} in lower case."
    else:
        return []
    return [setting.warning(problem)]
