"""Find the boots whose conductor has died, and the reserved ports that no boot uses."""

import contextlib
import datetime
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from nova import context as nova_context
from oslo_log import log

from flows.model.errors import LeaseLost, PortError
from flows.model.resources import Port
from flows.reconcile.apply import Nova
from flows.reconcile.facts import Life, Word
from orchestrator.monitoring.nova import Question
from orchestrator.nova import census, marks
from orchestrator.nova.databases import Databases
from orchestrator.nova.services import OPTIONS
from orchestrator.nova.sweep import rows, stopping
from orchestrator.nova.sweep.cleaning import PARALLEL, Cleaner
from orchestrator.nova.sweep.keepers import Keepers
from orchestrator.system import RealSystem

LOG = log.getLogger(__name__)

SILENT_SECONDS = 200.0  # A boot of this age keeps its ports only if its conductor's host answers.
OLD_SECONDS = 600.0  # A sweep that runs has ended a lost boot long before its row has this age.


@dataclass(frozen=True)
class _Boot:
    server: str
    owner: marks.Owner
    seconds: float
    cell: Any = None  # With its row, once it has been scheduled.
    row: rows.Row | None = None


class Boots:
    def __init__(self, tasks: Any, cleaner: Cleaner) -> None:
        self._tasks, self._census, self._cleaner = tasks, tasks.gate.census, cleaner
        self._databases, self._keepers = Databases(), Keepers(tasks, cleaner)

    def run(self) -> None:
        # A boot has an owner before it has a port, so the ports must be read first.
        spare, kept = self._cleaner.spare_ports()
        self._keepers.settle(kept)
        boots = self._boots()
        by_service = defaultdict(list)
        for boot in boots.values():
            by_service[boot.owner.service].append(boot)
        checked = RealSystem(PARALLEL).map(self._lost, list(by_service.values()))
        lost = [each for some in checked for each in some]
        if lost and not OPTIONS.pause_cleanup:
            ports = self._cleaner.ports_of([boot.server for boot, _ in lost])
            for boot, dead in lost:
                self._end(boot, ports[boot.server], dead)
        in_use = boots.keys() - {boot.server for boot, _ in lost}
        servers = spare.keys() - in_use
        # A user can give a port of their own our description. Nova then lists that port.
        found = self._census.in_each_cell(self._databases, lambda _, c: rows.read(c, servers))
        known = {key: row for some in found.values() for key, row in (some or {}).items()}
        unread = {key for key, cell in rows.cells_of(servers).items() if found.get(cell) is None}
        self._cleaner.delete_spare({key: spare[key] for key in sorted(servers - unread)}, known)

    def _boots(self) -> dict[str, _Boot]:
        # Nova deletes a build request only after it has written the row, so read it first.
        boots = {key: _Boot(key, *each) for key, each in rows.being_scheduled().items()}
        requested = list(boots)

        def read(_cell: Any, context: Any) -> dict[str, rows.Row]:
            return rows.read(context, requested) | rows.waiting_for_build(context)

        for key, found in self._census.in_each_cell(self._databases, read).items():
            for server, row in (found or {}).items():
                boots.pop(server, None)
                if (owner := marks.Owner.of(row.metadata)) and not (row.deleted or row.launched):
                    age = rows.seconds_since(row.changed_at)
                    boots[server] = _Boot(server, owner, age, self._census.cells[key], row)
        return boots

    def _lost(self, boots: list[_Boot]) -> list[tuple[_Boot, bool]]:
        """Ask one conductor's host about its boots. Each lost one comes with whether it is sure."""
        question, answer = Question(processes=tuple({each.owner.process for each in boots})), None
        with contextlib.suppress(PortError):
            answer = self._census.ask(boots[0].owner.service, question)
        if answer:
            return [(boot, True) for boot in boots if boot.owner.process in answer.ended]
        return [(boot, False) for boot in boots if boot.seconds >= SILENT_SECONDS]

    def _end(self, boot: _Boot, ports: list[Port], dead: bool) -> None:
        nova = Nova(stop_build=partial(self._stop if dead else self._overrule, boot))
        try:
            if dead or ports:
                for each in self._cleaner.end_boot(boot.server, self._word(boot), ports, nova):
                    LOG.warning("The conductor of server %s is gone. %s.", boot.server, each.kept)
        except LeaseLost:
            pass  # The boot has gone on.
        except Exception as error:  # Nova's database raises errors of its own.
            LOG.warning("The sweep will check server %s again. %s", boot.server, error)

    def _word(self, boot: _Boot) -> Word:
        """A row from a backup can show a boot too. It is then old, or a port is much newer."""
        word = _abandoned(boot.row, boot.owner)
        if boot.row is None or boot.owner.overruled or boot.seconds < SILENT_SECONDS:
            return word
        since = boot.row.changed_at + datetime.timedelta(seconds=SILENT_SECONDS)
        newer = self._cleaner.used_since(boot.server, since)
        old = boot.seconds >= OLD_SECONDS
        return replace(word, outdated_by=newer[0].id if newer else "", old=old)

    def _stop(self, boot: _Boot) -> None:
        """A server that has a row is then in ERROR, and is freed as any failed build is."""
        if boot.row and not self._take(boot):
            return
        if stopping.stop_build(self._tasks, boot.server, boot.cell) and not boot.row:
            self._cleaner.drop_allocation(boot.server, Word(life=Life.NEVER_RAN), [])

    def _overrule(self, boot: _Boot) -> None:
        """The conductor may only be stalled. If it wakes, it takes stock Nova's path."""
        if boot.row and self._take(boot):
            row = census.in_cell(boot.cell, lambda c: rows.read(c, [boot.server]))[boot.server]
            if owner := marks.Owner.of(row.metadata):
                self._cleaner.free(boot.cell, row, _abandoned(row, owner), None)

    def _take(self, boot: _Boot) -> bool:
        """After this, the boot's conductor cannot send the build with these ports."""
        with nova_context.target_cell(nova_context.get_admin_context(), boot.cell) as context:
            overruled = replace(boot.owner, overruled=True)
            return marks.replace_owner(context, boot.server, boot.owner, overruled)


def _abandoned(row: rows.Row | None, owner: marks.Owner) -> Word:
    return replace(row.word if row else Word(), life=Life.ABANDONED, overruled=owner.overruled)
