"""What the commands share that examine a cloud: 0 is clean, 1 a finding, 3 no conclusion."""

import argparse
import logging
import math
import time
from typing import TYPE_CHECKING

from flows.errors import Code, PortError
from orchestrator.cli import base, exits, text
from orchestrator.cli.exits import Exit, UsageError

if TYPE_CHECKING:
    from orchestrator.clients.inventory import Inventory

LOG = logging.getLogger(__name__)

BAD_ARGUMENT = (
    Code.INVALID_REQUEST,
    Code.NETWORK_AMBIGUOUS,
    Code.NETWORK_NOT_FOUND,
    Code.SERVER_NOT_FOUND,
)
REDRAW_SECONDS = 0.1


class Checker(base.Lister):
    _shown = ""
    _shown_at = -math.inf

    def run(self, parsed_args: argparse.Namespace) -> int:
        try:
            return super().run(parsed_args)
        except PortError as error:
            if error.code in BAD_ARGUMENT:
                raise UsageError(error.message) from error
            self.warn(f"Could not check. {exits.describe(error)}")
            return Exit.UNREACHABLE
        except (UsageError, BrokenPipeError):
            raise
        except Exception as error:  # Elsewhere that is exit 1, which here would mean a finding.
            LOG.debug("The check broke off.", exc_info=True)
            self.warn(f"Could not check. INTERNAL: {type(error).__name__}. Run again with --debug.")
            return Exit.UNREACHABLE
        finally:
            self.show_status("")

    def inventory(self) -> "Inventory":
        from oslo_context.context import generate_request_id

        from flows.allotments import needs_neutron
        from orchestrator.clients.inventory import Inventory

        if self.conf.conductor.backend != "neutron":
            raise needs_neutron("Examining a cloud")
        return Inventory.of(self.cloud(), generate_request_id())

    def warn(self, line: str) -> None:
        self.show_status("")
        super().warn(line)

    def progress(self, what: str, done: int, total: int | None) -> None:
        if done in (0, total) or time.monotonic() > self._shown_at + REDRAW_SECONDS:
            count = f": {done} of {total}" if total else f": {done}" if done else ""
            self.show_status(f"Reading {what}{count}")

    def show_status(self, line: str) -> None:
        """On a terminal, one line that the next replaces."""
        self._shown_at = time.monotonic()
        if line != self._shown and self.app.stderr.isatty():
            self.app.stderr.write(f"\r{' ' * len(self._shown)}\r{line}")
            self.app.stderr.flush()
            self._shown = line


def named(key: str | None, name: str) -> object:
    """An id for programs; in a table, with its name above it."""
    return text.Cell(key, [name, key]) if key and name else key
