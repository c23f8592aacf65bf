"""Text as editors, Windows and chat programs leave it."""

import codecs
import re
from pathlib import Path

from flows.errors import Code, PortError

LARGEST = 2**24
BLANKS = " \t\u00a0\u2007\u202f\u3000\u200b\u200e\u200f\u2060\ufeff"

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CURLY_QUOTED = re.compile("[\u201c\u201e](.*)[\u201d\u201c]|\u2018(.*)\u2019")
_UUID = re.compile(r"[0-9a-f]{8}-?([0-9a-f]{4}-?){3}[0-9a-f]{12}", re.IGNORECASE)
_KEYWORD_OPTIONS = ("auth_type", "backend", "interface", "stage", "valid_interfaces")


def read(path: str) -> str:
    """UTF-8, UTF-16 or UTF-32, with any line ends."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(LARGEST + 1)
    except OSError as error:
        raise PortError(Code.MISCONFIGURED, f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > LARGEST:
        raise PortError(Code.MISCONFIGURED, f"{path} is too large to be a configuration.")
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        # A guess at the code page could turn a password into another one.
        line = data.count(b"\n", 0, error.start) + 1
        raise PortError(
            Code.MISCONFIGURED, f"{path}, line {line}: this is not UTF-8; save the file as UTF-8."
        ) from None
    return re.sub(r"\r+\n|\r", "\n", text).rstrip("\x1a")  # DOS ends a file with Ctrl-Z.


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    if 0 in data[:2]:
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def value(name: str, text: str) -> str:
    """Without a word processor's quotes; and a keyword or an id in lower case."""
    if quoted := _CURLY_QUOTED.fullmatch(text):
        text = quoted[1] or quoted[2] or ""
    # Keystone's first domain has the name Default, and the id default.
    is_id = name.endswith("_id") and _UUID.fullmatch(text)
    is_default = name.endswith("domain_id") and text.lower() == "default"
    return text.lower() if is_id or is_default or name in _KEYWORD_OPTIONS else text
