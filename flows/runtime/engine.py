"""Run one graph on TaskFlow."""

from collections.abc import Iterable, Mapping
from typing import Any

from taskflow.engines.action_engine.engine import SerialActionEngine
from taskflow.flow import Flow
from taskflow.persistence.models import FlowDetail
from taskflow.types.failure import Failure
from typing_extensions import Self

from flows.model.errors import Action, PortError

GRAPH_VERSION = 1
"""Raise this when the record of an operation in flight would mean something else to its graph."""


class _NoBackend:
    """A TaskFlow backend that stores nothing, because the ledger is the durable store."""

    def get_connection(self) -> Self:
        return self

    def update_flow_details(self, details: Any, ignore_missing: bool = False) -> Any:
        return details

    update_atom_details = update_flow_details

    def close(self) -> None:
        """Nothing is open."""


def execute(flow: Flow, inputs: Mapping[str, Any], wanted: str) -> Any:
    """Returns the value that a task has provided under the name `wanted`, if one has.

    Raises the error that reverted the graph, or else a defect that a revert has hit.
    """
    details = FlowDetail(flow.name, uuid=flow.name)
    engine = SerialActionEngine(flow, details, _NoBackend(), {"gather_statistics": False})
    engine.storage.inject(inputs, transient=True)
    try:
        engine.run()
    except Exception:
        for failure in engine.storage.get_revert_failures().values():
            if not failure.check(PortError):
                failure.reraise()
        if failures := engine.storage.get_execute_failures():
            raise decisive(failures.values()) from None
        raise
    return engine.storage.fetch(wanted) if wanted in flow.provides else None


def decisive(failures: Iterable[Failure]) -> BaseException:
    """The error that ended the graph. TaskFlow also lists those of hosts that were tried before."""
    errors: list[BaseException] = [failure.exception for failure in failures]
    return min(errors, key=is_hosts_fault)


def is_hosts_fault(error: BaseException) -> bool:
    return isinstance(error, PortError) and error.code.action is Action.NEXT_HOST
