"""The directory that holds the sandbox's message bus. `bus.py` is the driver that uses it."""

import contextlib
import errno
import os
from pathlib import Path
from urllib.parse import quote


class Spool:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.queues, self.bells = directory / "queues", directory / "bells"
        self.bindings, self.drafts = directory / "bindings", directory / "drafts"

    @property
    def url(self) -> str:
        return f"sandbox://{quote(str(self._directory))}"

    def create(self) -> None:
        for folder in (self.queues, self.bindings, self.drafts, self.bells):
            folder.mkdir(parents=True)

    def exists(self) -> bool:
        return self.bells.is_dir()

    def ring(self, queue: str) -> bool:
        """Wake the queue's consumers. Return whether it has any."""
        try:
            with contextlib.ExitStack() as stack, contextlib.suppress(BlockingIOError):
                bell = os.open(self.bells / queue, os.O_WRONLY | os.O_NONBLOCK)
                stack.callback(os.close, bell)
                os.write(bell, b"!")  # A bell that is full is ringing already.
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENXIO, errno.EPIPE):
                return False
            raise
        return True
