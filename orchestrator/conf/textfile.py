"""Read a configuration file as UTF-8 text."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from flows.model.errors import Code, PortError

# These only put a name into the error. UTF-32's first mark begins with UTF-16's, so it comes first.
_MARKS = {
    "UTF-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "UTF-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


@dataclass(frozen=True)
class TextFile:
    path: str
    text: str

    def error(self, line: int, problem: str) -> PortError:
        return PortError(Code.MISCONFIGURED, f"{self.path}, line {line}: {problem}")


def read(path: str) -> TextFile:
    """The file may have a byte order mark, and any line ends."""
    try:
        text = Path(path).read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise PortError(Code.MISCONFIGURED, f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        found = (f"{name}, " for name, marks in _MARKS.items() if error.object.startswith(marks))
        problem = f"this is {next(found, '')}not UTF-8. Save the file as UTF-8."
        raise TextFile(path, "").error(line, problem) from None
    file = TextFile(path, re.sub(r"\r*\n|\r", "\n", text))
    if "\0" in text:  # UTF-16 with no mark is valid UTF-8, if it has only ASCII letters.
        raise file.error(1, "this is not UTF-8. Save the file as UTF-8.")
    return file
