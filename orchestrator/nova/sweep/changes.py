"""Follow the servers that Nova has deleted, failed or moved without a conductor's help."""

import datetime
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from oslo_log import log
from oslo_utils import timeutils

from flows.model.errors import LeaseLost, PortError
from flows.model.resources import Port
from flows.reconcile.facts import Life, Word
from flows.reconcile.findings import Finding
from orchestrator.nova import marks
from orchestrator.nova.databases import Databases
from orchestrator.nova.services import OPTIONS
from orchestrator.nova.sweep import rows
from orchestrator.nova.sweep.cleaning import PARALLEL, Cleaner
from orchestrator.nova.sweep.rows import Row
from orchestrator.system import RealSystem

LOG = log.getLogger(__name__)

OVERLAP = datetime.timedelta(seconds=30)  # Nova's hosts have clocks of their own.
LOOK_BACK = datetime.timedelta(minutes=10)  # At the start of this process's turn.
LOOK_BACK_FOR_PORTS = datetime.timedelta(days=30)
LONGEST_RETRY_SECONDS = 30.0
BATCH = 500


@dataclass
class _Task:
    since: float
    due: float
    failure: str = ""
    row: Row | None = None  # As last read.

    def postpone(self) -> None:
        now = time.monotonic()
        self.due = now + min(LONGEST_RETRY_SECONDS, (now - self.since) / 4)


@dataclass
class _Cell:
    read_at: datetime.datetime | None = None
    seen: set[tuple[Hashable, ...]] = field(default_factory=set)
    tasks: dict[str, _Task] = field(default_factory=dict)


class Changes:
    """One turn of one process. What it has not finished, the next turn finds in the rows again."""

    def __init__(self, tasks: Any, cleaner: Cleaner) -> None:
        self._census, self._chooser, self._cleaner = tasks.gate.census, tasks.chooser, cleaner
        self._databases, self._cells = Databases(), dict[str, _Cell]()
        self._unscheduled: set[str] = set()

    def run(self) -> None:
        found = self._census.in_each_cell(self._databases, self._read)
        due = [(key, row) for key, some in found.items() for row in some or ()]
        mapped = rows.cells_of([row.server for _, row in due])
        ended = {row.server for _, row in due if _has_ended(row)}
        unscheduled = rows.deleted_before_scheduling(timeutils.utcnow() - OVERLAP)
        new, older = unscheduled - self._unscheduled, self._unscheduled - unscheduled
        try:
            ports = self._cleaner.ports_of(ended | new)
        except PortError:
            for key, row in due:
                self._cells[key].tasks[row.server].postpone()
            raise

        def attend(item: tuple[str, Row]) -> None:
            key, row = item
            # A move between cells leaves a deleted row in the old cell, which proves nothing.
            elsewhere = mapped.get(row.server, key) != key
            if elsewhere or self._try(key, row, ports.get(row.server, [])):
                del self._cells[key].tasks[row.server]

        RealSystem(PARALLEL).map(attend, due)
        self._cleaner.delete_spare({server: ports[server] for server in new}, {})
        self._unscheduled |= new
        for server in sorted(older):  # The scheduler's claim can land after the delete.
            self._cleaner.drop_allocation(server, Word(life=Life.DELETED), [])
            self._unscheduled.remove(server)

    def _read(self, cell: Any, context: Any) -> list[Row]:
        if cell.is_cell0():  # A server that is buried there has had only reserved ports.
            return []
        state, now = self._cells.setdefault(cell.uuid, _Cell()), timeutils.utcnow()
        if state.read_at:
            changes = rows.changes(context, state.read_at - OVERLAP)
        else:
            changes = rows.changes(context, now - LOOK_BACK)
            changes |= rows.with_ports_left(context, now - LOOK_BACK_FOR_PORTS)
        clock = time.monotonic()
        for server in sorted({str(each[0]) for each in changes - state.seen}):
            earlier = state.tasks.get(server)
            state.tasks[server] = _Task(clock, clock, earlier.failure if earlier else "")
        state.read_at, state.seen = now, changes
        due = sorted((task.due, key) for key, task in state.tasks.items() if task.due <= clock)
        wanted = [server for _, server in due[:BATCH]]
        found = rows.read(context, wanted)
        for server in wanted:
            task = state.tasks[server]
            if server in found:
                task.row = found[server]
            elif task.row and task.row.deleted:  # It has been archived.
                found[server] = task.row
            else:
                del state.tasks[server]
        return list(found.values())

    def _try(self, key: str, row: Row, ports: list[Port]) -> bool:
        """Returns whether the sweep is done with the server."""
        task = self._cells[key].tasks[row.server]
        try:
            waits, kept = self._attend(self._census.cells[key], row, ports)
        except LeaseLost:
            return False  # The row has changed, so decide again.
        except Exception as error:  # Nova's database raises errors of its own.
            if task.failure != (failure := getattr(error, "message", None) or repr(error)):
                LOG.warning("The sweep will check server %s again. %s", row.server, failure)
            task.failure = failure
        else:
            # A compute and its agent may need some time to catch up with Nova's row. And the
            # delete of a binding that got no answer may still arrive, when that binding is active.
            watches = kept or (task.failure and row.launched and not row.deleted)
            patient = time.monotonic() < task.since + LOOK_BACK.total_seconds()
            if not (waits or (watches and patient)):
                for each in kept:
                    LOG.warning("The sweep leaves %s of %s. %s.", each.kind, row.server, each.kept)
                return True
        task.postpone()
        return False

    def _attend(self, cell: Any, row: Row, ports: list[Port]) -> tuple[bool, list[Finding]]:
        """Returns whether the sweep must look again in any case, and the findings that are kept."""
        cleaner = self._cleaner
        if OPTIONS.pause_cleanup and not row.deleted:
            return True, []
        if _has_ended(row):
            owner = marks.Owner.of(row.metadata)
            recent = rows.seconds_since(row.changed_at) < OPTIONS.bind_timeout
            may_be_binding = bool(owner and not owner.overruled and recent)
            if may_be_binding and not row.deleted:
                return True, []
            kept = cleaner.free(cell, row, row.word, ports)
            if not row.launched:  # The scheduler's claim can land after a delete.
                kept += cleaner.drop_allocation(row.server, row.word, ports)
            # A dead conductor's bind of a user's port can land after the delete, too.
            lists_users = row.deleted and not (row.launched or all(row.ports.values()))
            return may_be_binding or (lists_users and recent), kept
        if row.failed_without_host and marks.KEY in row.metadata:
            return rows.seconds_since(row.changed_at) < OVERLAP.total_seconds(), []  # For a fault.
        if row.launched and row.ports and not (row.deleted or row.migrating):
            if not row.at_rest:
                return True, []
            if self._chooser.follows_move(cleaner.instance(cell, row.server)):
                return False, cleaner.end_move(cell, row)
        return False, []


def _has_ended(row: Row) -> bool:
    return marks.KEY in row.metadata and (row.deleted or row.never_ran)
