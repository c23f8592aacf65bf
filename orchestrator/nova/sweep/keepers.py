"""Find the keepers of addresses that the end of a move has not dealt with."""

from collections.abc import Collection
from typing import Any

from oslo_log import log

from flows.model.errors import LeaseLost
from orchestrator.nova.databases import Databases
from orchestrator.nova.services import OPTIONS
from orchestrator.nova.sweep import rows
from orchestrator.nova.sweep.cleaning import PARALLEL, Cleaner
from orchestrator.system import RealSystem

LOG = log.getLogger(__name__)


class Keepers:
    def __init__(self, tasks: Any, cleaner: Cleaner) -> None:
        self._tasks, self._cleaner, self._databases = tasks, cleaner, Databases()

    def settle(self, servers: Collection[str]) -> None:
        if OPTIONS.pause_cleanup or not servers:
            return
        census = self._tasks.gate.census
        found = census.in_each_cell(self._databases, lambda _, c: rows.read(c, servers))
        cells = rows.cells_of(servers)

        def one(server: str) -> None:
            key = cells.get(server, "")
            if key and found.get(key) is None:
                return  # Its cell is down.
            row = (found.get(key) or {}).get(server)
            if row and not row.deleted and (row.migrating or not row.at_rest):
                return
            try:
                for each in self._cleaner.end_keepers(server, census.cells.get(key), row):
                    LOG.warning("The sweep leaves %s of %s. %s.", each.kind, server, each.kept)
            except LeaseLost:
                pass  # The row has changed, so the next round decides again.
            except Exception as error:  # Nova's database raises errors of its own.
                LOG.warning("The sweep will check server %s again. %s", server, error)

        RealSystem(PARALLEL).map(one, sorted(servers))
