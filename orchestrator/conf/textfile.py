"""Read a configuration file as text, and pass that text to a library that wants a path."""

import contextlib
import locale
import os
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import webencodings

from flows.model.errors import Code, PortError

MAX_BYTES = 2**24


@dataclass(frozen=True)
class TextFile:
    path: str
    text: str

    def error(self, line: int, problem: str) -> PortError:
        return PortError(Code.MISCONFIGURED, f"{self.path}, line {line}: {problem}")

    @contextlib.contextmanager
    def piped(self) -> Iterator[str]:
        """Yield a path from which the text can be read once.

        oslo.config and openstacksdk take only paths, and read them in the locale's encoding.
        A pipe, unlike a temporary file, keeps the passwords off the disk.
        """
        try:
            data = self.text.encode(locale.getpreferredencoding(False))
        except UnicodeEncodeError as error:
            raise self.error(
                self.text.count("\n", 0, error.start) + 1,
                "the locale does not have a character on this line. Set LC_ALL=C.UTF-8.",
            ) from None
        read_end, write_end = os.pipe()

        def write() -> None:
            with open(write_end, "wb") as pipe:
                pipe.write(data)

        threading.Thread(target=write, daemon=True).start()
        with open(read_end, "rb") as pipe:
            try:
                yield f"/dev/fd/{read_end}"
            finally:
                pipe.read()  # This lets the writer finish, even if the library read nothing.


def read(path: str) -> TextFile:
    """Accepts UTF-8, and UTF-16 with a byte order mark, with any line ends."""
    try:
        with Path(path).open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise PortError(Code.MISCONFIGURED, f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise PortError(Code.MISCONFIGURED, f"{path} is too large to be a configuration file.")
    text, _ = webencodings.decode(data, "utf-8")
    file = TextFile(path, re.sub(r"\r*\n|\r", "\n", text))
    if undecoded := re.search("[\0\ufffd]", file.text):
        raise file.error(
            file.text.count("\n", 0, undecoded.start()) + 1,
            "this is not UTF-8. Save the file as UTF-8.",
        )
    return file
