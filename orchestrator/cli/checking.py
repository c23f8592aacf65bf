"""The base class of the commands that examine a cloud.

They exit with 0 if they find no problem, 1 if they find one, and 3 if they cannot check.
"""

import argparse
import logging
import math
import time
from typing import TYPE_CHECKING

from flows.model.errors import Code, PortError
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
        # Other commands exit with 1 after an unexpected error, but here 1 would mean a finding.
        except Exception as error:
            LOG.debug("The check stopped with an unexpected error.", exc_info=True)
            self.warn(f"Could not check. INTERNAL: {type(error).__name__}. Run again with --debug.")
            return Exit.UNREACHABLE
        finally:
            self.show_status("")

    def inventory(self, request_id: str | None = None) -> "Inventory":
        from oslo_context.context import generate_request_id

        from flows.nova_network.addresses import needs_neutron
        from orchestrator.clients.inventory import Inventory

        if self.conf.conductor.backend != "neutron":
            raise needs_neutron("Examining a cloud")
        return Inventory.of(self.cloud(), request_id or generate_request_id())

    def warn(self, line: str) -> None:
        self.show_status("")
        super().warn(line)

    def warn_skipped(self, count: int, activity: str) -> None:
        servers = "server that is" if count == 1 else "servers that are"
        self.warn(f"Skipped {count} {servers} {activity}.")

    def progress(self, what: str, done: int, total: int | None) -> None:
        if done in (0, total) or time.monotonic() > self._shown_at + REDRAW_SECONDS:
            count = f": {done} of {total}" if total else f": {done}" if done else ""
            self.show_status(f"Reading {what}{count}")

    def show_status(self, line: str) -> None:
        """Show a status line that replaces the previous one. It is shown only on a terminal."""
        self._shown_at = time.monotonic()
        if line != self._shown and self.app.stderr.isatty():
            self.app.stderr.write(f"\r{' ' * len(self._shown)}\r{line}")
            self.app.stderr.flush()
            self._shown = line


def named(key: str | None, name: str) -> object:
    """Return a cell that has the id. A table also shows the name above the id."""
    return text.Cell(key, [name, key]) if key and name else key
