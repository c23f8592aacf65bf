"""List the conductors and computes of each cell, from Nova's databases.

Each read has a thread of its own, and is not begun again while it hangs. So a cell that is down
takes one thread, and none of those that Nova uses for its own queries.
"""

import functools
import threading
from collections.abc import Callable, Mapping
from concurrent import futures
from typing import Any

from nova import context as nova_context
from nova import objects, servicegroup
from oslo_log import log
from oslo_utils import timeutils

from orchestrator.conductor.fleet.messages import CellCensus, ServiceRow

LOG = log.getLogger(__name__)

BINARY = "nova-conductor"
WAIT_SECONDS = 5.0


class Census:
    def __init__(self, host: str, *, has_api_database: bool) -> None:
        self._host, self._has_api_database = host, has_api_database
        self._reads: dict[str, futures.Future[Any]] = {}
        self._failing: set[str] = set()

    @functools.cached_property
    def service(self) -> str:
        context = nova_context.get_admin_context()
        return str(objects.Service.get_by_args(context, self._host, BINARY).uuid)

    def cells(self, *, with_computes: bool) -> tuple[CellCensus, ...] | None:
        if not self._has_api_database:
            return None
        listed = self._read({"cells": _cells} | ({"computes": _computes} if with_computes else {}))
        if not listed["cells"]:
            return None
        hosts = listed.get("computes")
        found = self._read({c.uuid: functools.partial(_conductors, c) for c in listed["cells"]})
        return tuple(
            CellCensus(
                id=cell.uuid,
                name=cell.name or cell.uuid,
                conductors=found[cell.uuid],
                computes=None if hosts is None else tuple(hosts.get(cell.uuid, ())),
            )
            for cell in listed["cells"]
        )

    def _read(self, reads: Mapping[str, Callable[[], Any]]) -> dict[str, Any]:
        """The result of each read, or None if it fails or is late."""
        begun = []
        for key, read in reads.items():
            if key not in self._reads or self._reads[key].done():
                self._reads[key] = futures.Future()
                begun.append(self._reads[key])
                threading.Thread(target=self._run, args=(key, read), daemon=True).start()
        futures.wait(begun, WAIT_SECONDS)
        return {
            key: self._reads[key].result() if self._reads[key].done() else None for key in reads
        }

    def _run(self, key: str, read: Callable[[], Any]) -> None:
        result = None
        try:
            result = read()
            self._failing.discard(key)
        except Exception as error:
            if key not in self._failing:
                LOG.warning("Nova's services could not be listed (%s): %s", key, type(error))
            self._failing.add(key)
        self._reads[key].set_result(result)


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
