"""Which of Nova's conductors and computes are upgraded, from Nova's own databases and bus.

A conductor says so in its reply to Nova's ping. A compute says so in its node's statistics, which
a stock compute writes anew when it starts. So a rollback leaves no mark behind.

Nova keeps one row for all conductors that have the same host name and database, so a stock one
among them may not be seen. A compute that is down does not count.
"""

import datetime
import functools
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from nova import context as nova_context
from nova import objects, servicegroup
from nova.db.main import api as db
from nova.db.main import models
from oslo_serialization import jsonutils

from flows.model.errors import Code, PortError
from orchestrator.monitoring.nova import KEY, Answer, Compute, Conductor, Question
from orchestrator.nova import services
from orchestrator.nova.databases import Databases
from orchestrator.system import RealSystem

T = TypeVar("T")

SECONDS = 15.0
MAX_PARALLEL_PINGS = 64
_COLUMNS = ("uuid", "host", "topic", "forced_down", "last_seen_up", "created_at")


def _name(cell: Any) -> str:
    return str(cell.name or cell.uuid)


def in_cell(cell: Any, query: Callable[[Any], T]) -> T:
    """Call the query with a context for that cell, and a session for reading in it."""
    with (
        nova_context.target_cell(nova_context.get_admin_context(), cell) as context,
        db.get_context_manager(context).reader.using(context),
    ):
        return query(context)


def timestamp(moment: datetime.datetime) -> float:
    return moment.replace(tzinfo=datetime.timezone.utc).timestamp()


class Census:
    """`answer` is this process's own reply to a ping, and `service` the id of its row."""

    def __init__(self, answer: Callable[[Question], Answer]) -> None:
        self._answer, self.service = answer, ""
        self.taken = threading.Event()
        self.cells: Mapping[str, Any] = {}
        self.conductors: Mapping[str, Conductor] = {}
        self.silent_cells: tuple[str, ...] = ()
        self._cell_of: dict[str, Any] = {}
        self._asked_at: dict[str, float] = {}
        self._databases = Databases()

    def refresh(self) -> None:
        """Ask the conductors in turn, and stop at the first one that has no news.

        So a cloud that does not change costs one ping, however many conductors it has. Upgraded
        conductors and the others take their turns separately.
        """
        try:
            self._list_conductors()
            sweepers = self._sweepers()
            watched = sweepers[:1] if sweepers[1:2] == [self.service] else []
            for key in watched:
                self._has_news(self.conductors[key])  # We are next, so we must know if it has gone.
            up = [each for each in self.conductors.values() if each.up and each.id not in watched]
            up.sort(key=lambda each: (each.id != self.service, self._asked_at.get(each.id, 0.0)))
            for upgraded in (False, True):
                for each in (each for each in up if bool(each.settings) is upgraded):
                    if not self._has_news(each) and each.id != self.service:
                        break
        finally:
            self.taken.set()

    def _has_news(self, old: Conductor) -> bool:
        self._asked_at[old.id], new = time.monotonic(), self._asked(old)
        self.conductors = {**self.conductors, old.id: new}
        return new != old

    def ask_everyone(self) -> list[Conductor]:
        self._list_conductors()
        listed = list(self.conductors.values())
        found = RealSystem(MAX_PARALLEL_PINGS).map(lambda c: self._asked(c) if c.up else c, listed)
        self.conductors = {each.id: each for each in found}
        return found

    def _asked(self, conductor: Conductor) -> Conductor:
        """One that does not answer stays what it was."""
        try:
            answer = self.ask(conductor.id, Question())
        except PortError:
            return conductor
        return replace(conductor, answered=True, settings=answer.settings if answer else None)

    def ask(self, service: str, question: Question) -> Answer | None:
        """None if the conductor is stock. Raises UNAVAILABLE if it does not answer."""
        if service == self.service:
            return self._answer(question)
        try:
            host, context = self.conductors[service].host, nova_context.get_admin_context()
            with nova_context.target_cell(context, self._cell_of[service]) as context:
                return services.ask_conductor(context, question, host)
        except Exception as error:  # kombu's and the sockets' own errors come through as well.
            raise PortError(Code.UNAVAILABLE, "A conductor does not answer.") from error

    def _list_conductors(self) -> None:
        def list_cells() -> list[Any]:
            return list(objects.CellMappingList.get_all(nova_context.get_admin_context()))

        if not (cells := self._databases.ask({"API": list_cells})["API"]):
            raise PortError(
                Code.UNAVAILABLE,
                "Nova's API database lists no cell. Check [api_database] connection.",
            )
        self.cells = {cell.uuid: cell for cell in cells}
        found = self.in_each_cell(self._databases, _conductors)
        # A cell that does not answer keeps the conductors that it had.
        listed = {
            key: each
            for key, each in self.conductors.items()
            if found.get(self._cell_of[key].uuid, ()) is None
        }
        for cell in cells:
            for row in found[cell.uuid] or ():
                known = self.conductors.get(row.id) if row.up else None
                listed[row.id] = replace(known or row, up=row.up, heartbeat_at=row.heartbeat_at)
                self._cell_of[row.id] = cell
        self.conductors = listed
        self.silent_cells = tuple(_name(cell) for cell in cells if found[cell.uuid] is None)

    def in_each_cell(
        self, databases: Databases, query: Callable[[Any, Any], T]
    ) -> dict[str, T | None]:
        """The query gets the cell and a context. The result is None if a cell does not answer."""
        return databases.ask(
            {
                key: functools.partial(in_cell, cell, functools.partial(query, cell))
                for key, cell in self.cells.items()
            }
        )

    def computes(self, *, only_stock: bool = False) -> list[Compute]:
        """The scheduler sends nothing to a cell that does not answer, so that is left out."""
        found = self.in_each_cell(self._databases, functools.partial(_computes, only_stock))
        return [each for computes in found.values() for each in computes or ()]

    @property
    def sweeper(self) -> str | None:
        """The conductor whose turn it is to sweep. Every conductor finds the same one."""
        return next(iter(self._sweepers()), None)

    def _sweepers(self) -> list[str]:
        """If conductors use cell0, the others may be on a cell's bus, and cannot ping everyone."""
        up = [each for each in self.conductors.values() if each.up]
        above_cells = [each for each in up if self._cell_of[each.id].is_cell0()]
        return sorted(
            each.id
            for each in above_cells or up
            if each.settings and each.settings.has_api_database and each.settings.has_credentials
        )


def _services(context: Any, binary: str) -> Any:
    row = models.Service
    columns = [getattr(row, name) for name in _COLUMNS]
    return context.session.query(*columns).filter(row.binary == binary, row.deleted == 0)


def _facts(cell: Any, row: Any, group: Any) -> dict[str, Any]:
    return {
        "host": row.host,
        "cell": _name(cell),
        "up": bool(group.service_is_up({name: getattr(row, name) for name in _COLUMNS})),
        "heartbeat_at": timestamp(row.last_seen_up or row.created_at),
    }


def _conductors(cell: Any, context: Any) -> list[Conductor]:
    rows, group = _services(context, "nova-conductor"), servicegroup.API()
    return [Conductor(id=row.uuid, **_facts(cell, row, group)) for row in rows]


def _computes(only_stock: bool, cell: Any, context: Any) -> list[Compute]:
    node, group = models.ComputeNode, servicegroup.API()
    query = _services(context, "nova-compute").add_columns(node.stats)
    query = query.join(node, node.host == models.Service.host).filter(node.deleted == 0)
    if only_stock:
        query = query.filter(node.stats.is_(None) | ~node.stats.contains(f'"{KEY}"'))
    return [
        Compute(release=jsonutils.loads(row.stats or "{}").get(KEY), **_facts(cell, row, group))
        for row in {row.host: row for row in query}.values()
    ]
