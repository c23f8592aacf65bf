"""Free the ports of a server that is deleted while the scheduler looks for its host.

Nova notices such a delete only when the scheduler has answered, and the sweep leaves a server
alone while its hold is renewed. This module imports none of Nova.
"""

import contextlib
import logging
import threading
from collections.abc import Iterable, Iterator

from flows.model.errors import PortError
from orchestrator.nova import sweep
from orchestrator.rpc.client import Client
from orchestrator.system import RealSystem

LOG = logging.getLogger(__name__)

POLL_SECONDS = 0.4


@contextlib.contextmanager
def watching(nova: sweep.Databases, client: Client, servers: Iterable[str]) -> Iterator[None]:
    """Scheduling that ends before the first poll costs no query."""
    watched, ended = set(servers), threading.Event()

    def watch() -> None:
        while watched and not ended.wait(POLL_SECONDS):
            try:
                free_deleted(nova, client, watched)
            except PortError as error:  # At the latest, the ports are freed after scheduling.
                LOG.debug("Deleted servers keep their ports for now. %s", error.message)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def free_deleted(nova: sweep.Databases, client: Client, watched: set[str]) -> None:
    """Release the deleted ones, and take them out of `watched`."""

    def free(server: str) -> None:
        if sweep.free_deleted(nova, client, [server]):
            watched.discard(server)

    RealSystem().map(free, nova.queued_for_delete(sorted(watched)))
