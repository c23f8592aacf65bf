"""Run the reconciler for the sweep. Each write goes out only while Nova's row is as it was read."""

import contextlib
import datetime
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from nova import context as nova_context
from nova import exception, objects

from flows.model import NOVA, Stage, keepers, markers
from flows.model.errors import Code, LeaseLost, raise_worst
from flows.model.resources import Port
from flows.reconcile.apply import Nova
from flows.reconcile.facts import Word
from flows.reconcile.findings import Finding, Kind
from orchestrator.nova import census, marks, vifs
from orchestrator.nova.ports import Ports
from orchestrator.nova.sweep import rows
from orchestrator.nova.sweep.rows import Row
from orchestrator.system import RealSystem

PARALLEL = 16
AFTER_A_MOVE = (Kind.STALE_BINDING, Kind.WRONG_HOST, Kind.BINDING_FAILED)
WITH_KEEPERS = (Kind.KEPT_ADDRESS, *AFTER_A_MOVE)


class Cleaner:
    """Most methods return the findings that are kept, and raise if a write has failed."""

    def __init__(self, tasks: Any) -> None:
        self._tasks = tasks

    def ports_of(self, servers: Collection[str]) -> dict[str, list[Port]]:
        found = self._tasks.services.cloud.network().find_ports({"device_id": sorted(servers)})
        return {server: [] for server in servers} | _by_server(found)

    def used_since(self, server: str, moment: datetime.datetime) -> list[Port]:
        """The ports that the server was given, and that have changed since that moment."""
        found = self._tasks.services.cloud.network().changed_since(server, moment)
        return [port for port in _by_server(found)[server] if markers.is_given(port, server)]

    def spare_ports(self) -> tuple[dict[str, list[Port]], set[str]]:
        """The ports that say that no guest has them, and the servers that have keepers.

        The ports that name no server come under "".
        """
        marked = {"description": [markers.RESERVED, markers.RESTORED, keepers.DESCRIPTION]}
        network = self._tasks.services.cloud.network()
        found = network.find_ports(marked)
        spare = _by_server([port for port in found if markers.is_spare(port)])
        for port in network.find_ports({"device_owner": [markers.PASSING_OWNER]}):
            if markers.is_free(port):
                spare.setdefault("", []).append(port)
        return spare, {each.note.server for each in keepers.among(found) if self._is_due(each.note)}

    def _is_due(self, note: keepers.Note) -> bool:
        """If its probe goes, `portctl drain` trusts every conductor with new addresses."""
        if note.port_id or time.time() > note.made_at + keepers.UNUSED_SECONDS:
            return True
        return self._tasks.gate.stage(NOVA, resource_request=False)[0] is not Stage.COMPUTE

    def delete_spare(self, ports: Mapping[str, Sequence[Port]], known: Mapping[str, Row]) -> None:
        """If a boot still needs a reserved port, it makes it again."""

        def delete(server: str) -> None:
            row = known.get(server)
            word = row.word if row else Word()
            spare = [p for p in ports[server] if markers.is_spare(p) or not server]
            spare = [p for p in spare if not (row and row.waits_for(p.id))]
            kinds = Kind.ORPHAN_PORT, Kind.DUPLICATE_PORT
            if not spare:
                return
            left = self._ports(server).reconcile(word, kinds, spare, rounds=1)
            raise_worst(e for e in left.failed.values() if e.code is not Code.CONCURRENT_UPDATE)

        RealSystem(PARALLEL).map(delete, list(ports))

    def free(self, cell: Any, row: Row, word: Word, named: Sequence[Port] | None) -> list[Finding]:
        """Delete the ports that were created for the server, and hand the user's back."""
        ports = self._ports(row.server, cell, row)
        left = ports.reconcile(word, [Kind.ORPHAN_PORT], named)
        ports.note_outcome("release", word, left)
        if not row.deleted and row.ports.keys() - left.ports:
            with contextlib.suppress(exception.NotFound):
                instance = self.instance(cell, row.server)
                _require_unchanged(cell, row)
                vifs.keep_only(instance.obj_context, instance, left.ports)
        raise_worst(left.failed.values())
        return left.kept

    def drop_allocation(self, server: str, word: Word, named: Sequence[Port]) -> list[Finding]:
        left = self._ports(server).reconcile(word, [Kind.LEAKED_ALLOCATION], named)
        raise_worst(left.failed.values())
        return left.kept

    def end_move(self, cell: Any, row: Row, *, kept: bool = False) -> list[Finding]:
        """Leave each port with one binding, on the server's host."""
        ports = self._ports(row.server, cell, row)
        kinds = WITH_KEEPERS if kept or marks.KEEPERS in row.metadata else AFTER_A_MOVE
        nova = Nova(refresh_cache=partial(self._refresh_cache, cell, row.server))
        left = ports.reconcile(row.word, kinds, nova=nova)
        ports.note_outcome("follow", row.word, left)
        # Neutron cannot bind on a source host that is down, but the port belongs there anyway.
        raise_worst(e for e in left.failed.values() if e.code is not Code.BINDING_FAILED)
        return left.kept

    def end_keepers(self, server: str, cell: Any, row: Row | None) -> list[Finding]:
        if row and not row.deleted:
            return self.end_move(cell, row, kept=True)
        word = row.word if row else Word()
        left = self._ports(server, cell, row).reconcile(word, [Kind.KEPT_ADDRESS])
        raise_worst(left.failed.values())
        return left.kept

    def _refresh_cache(self, cell: Any, server: str) -> None:
        instance = self.instance(cell, server)
        self._tasks.network_api.get_instance_nw_info(instance.obj_context, instance)

    def end_boot(self, server: str, word: Word, named: Sequence[Port], nova: Nova) -> list[Finding]:
        left = self._ports(server).reconcile(word, [Kind.LOST_BOOT], named, nova, rounds=1)
        raise_worst(left.failed.values())
        return left.kept

    def _ports(self, server: str, cell: Any = None, row: Row | None = None) -> Ports:
        guard = partial(_require_unchanged, cell, row) if row else lambda: None
        return Ports(self._tasks.services, nova_context.get_admin_context(), server, guard=guard)

    def instance(self, cell: Any, server: str) -> Any:
        with nova_context.target_cell(nova_context.get_admin_context(), cell) as context:
            return objects.Instance.get_by_uuid(context, server, ["info_cache"])


def _by_server(ports: Sequence[Port]) -> dict[str, list[Port]]:
    found = defaultdict(list)
    for port in ports:
        if markers.belongs_to(port, NOVA):
            found[port.device_id].append(port)
    return found


def _require_unchanged(cell: Any, row: Row) -> None:
    """A deleted row may be archived meanwhile."""
    now = census.in_cell(cell, lambda context: rows.read(context, [row.server]))
    if now.get(row.server, row if row.deleted else None) != row:
        raise LeaseLost(row.server)
