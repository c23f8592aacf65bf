"""List the conductors and computes of each cell, from Nova's databases."""

import functools
from typing import Any

from nova import context as nova_context
from nova import objects, servicegroup
from oslo_utils import timeutils

from orchestrator.conductor.fleet.messages import CellCensus, ServiceRow
from orchestrator.nova.cells import Cells

API = "API"
BINARY = "nova-conductor"


class Census:
    def __init__(self, host: str, *, has_api_database: bool) -> None:
        self._host, self._has_api_database = host, has_api_database
        self._databases = Cells()

    @functools.cached_property
    def service(self) -> str:
        context = nova_context.get_admin_context()
        return str(objects.Service.get_by_args(context, self._host, BINARY).uuid)

    def cells(self, *, with_computes: bool) -> tuple[CellCensus, ...] | None:
        if not self._has_api_database:
            return None
        listed = self._databases.ask(
            {API: lambda: (_cells(), _computes() if with_computes else None)}
        )
        cells, hosts = listed[API] or ((), None)
        if not cells:
            return None
        found = self._databases.ask({c.uuid: functools.partial(_conductors, c) for c in cells})
        return tuple(
            CellCensus(
                id=cell.uuid,
                name=cell.name or cell.uuid,
                conductors=found[cell.uuid],
                computes=None if hosts is None else tuple(hosts.get(cell.uuid, ())),
            )
            for cell in cells
        )


def _cells() -> list[Any]:
    return list(objects.CellMappingList.get_all(nova_context.get_admin_context()))


def _computes() -> dict[str, list[str]]:
    hosts: dict[str, list[str]] = {}
    for each in objects.HostMappingList.get_all(nova_context.get_admin_context()):
        hosts.setdefault(each.cell_mapping.uuid, []).append(each.host)
    return hosts


def _conductors(cell: Any) -> tuple[ServiceRow, ...]:
    """A row that has had no heartbeat yet is left out, because its process is still starting."""
    group = servicegroup.API()
    with nova_context.target_cell(nova_context.get_admin_context(), cell) as context:
        rows = objects.ServiceList.get_by_binary(context, BINARY, include_disabled=True)
    return tuple(
        ServiceRow(
            id=row.uuid,
            host=row.host,
            up=group.service_is_up(row),
            silent_seconds=(timeutils.utcnow() - timeutils.normalize_time(beat)).total_seconds(),
        )
        for row in rows
        if (beat := group.get_updated_time(row))
    )
