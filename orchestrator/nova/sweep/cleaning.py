"""The sweep's writes for one server. Each goes out only while Nova's row is as it was read."""

import contextlib
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from nova import context as nova_context
from nova import exception, objects

from flows.model import NOVA, markers
from flows.model.errors import Code, LeaseLost, PortError
from flows.model.resources import Port
from orchestrator.nova import build_failure, census
from orchestrator.nova.ports import Ports
from orchestrator.nova.sweep import rows
from orchestrator.nova.sweep.rows import Row
from orchestrator.system import RealSystem

PARALLEL = 16


class Cleaner:
    def __init__(self, tasks: Any) -> None:
        self._tasks = tasks

    def ports_of(self, servers: Collection[str]) -> list[Port]:
        found = self._tasks.services.cloud.network().find_ports({"device_id": sorted(servers)})
        return [port for port in found if markers.belongs_to(port, NOVA)]

    def reserved_ports(self) -> list[Port]:
        found = self._tasks.services.cloud.network().ports_marked(markers.RESERVED)
        return [port for port in found if port.device_id and markers.belongs_to(port, NOVA)]

    def delete_reserved(self, ports: Collection[Port]) -> None:
        """No guest has a reserved port. If a boot still needs one, it makes it again."""
        network = self._tasks.services.cloud.network()
        reserved = [port for port in ports if markers.is_reserved(port, port.device_id)]
        RealSystem(PARALLEL).map(network.delete_port, reserved)

    def release(self, cell: Any, row: Row, *, has_ports: bool = True) -> None:
        ports = self._ports(cell, row)
        try:
            ports.release(row.sighting if has_ports else None)
        finally:
            if not row.deleted and row.ports.keys() - (ports.not_released or set()):
                with contextlib.suppress(exception.InstanceNotFound):
                    instance = self.instance(cell, row.server)
                    _require_unchanged(cell, row)
                    build_failure.forget_released(ports, instance.obj_context, instance)

    def end_move(self, cell: Any, row: Row) -> None:
        self._ports(cell, row).end_move(replace(row.sighting, move_id="ended"))

    def _ports(self, cell: Any, row: Row) -> Ports:
        guard, context = partial(_require_unchanged, cell, row), nova_context.get_admin_context()
        return Ports(self._tasks.services, context, row.server, guard=guard)

    def instance(self, cell: Any, server: str) -> Any:
        with nova_context.target_cell(nova_context.get_admin_context(), cell) as context:
            return objects.Instance.get_by_uuid(context, server, ["info_cache"])

    def drop_allocation(self, server: str) -> None:
        context = nova_context.get_admin_context()
        if not build_failure.drop_claim(self._tasks.report_client, context, server):
            raise PortError(Code.UNAVAILABLE, "Placement does not answer.")


def _require_unchanged(cell: Any, row: Row) -> None:
    """A deleted row may be archived meanwhile."""
    now = census.in_cell(cell, lambda context: rows.read(context, [row.server]))
    if now.get(row.server, row if row.deleted else None) != row:
        raise LeaseLost(row.server)
