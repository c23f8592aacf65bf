"""A move that Nova runs: we give it constraints and clear its way, and its computes cut over."""

import contextlib
from collections.abc import Iterator
from typing import Any

from nova import exception
from oslo_log import log

from flows.model import HandOff, MoveKind, MoveRequest
from flows.model.errors import Code, PortError
from orchestrator.nova import translate, versions, vifs
from orchestrator.nova.link import OPTIONS, Link
from orchestrator.nova.scheduling import Select, schedule_within

LOG = log.getLogger(__name__)

_REFUSALS = {Code.NO_VALID_HOST, Code.NO_FREE_ADDRESS, Code.UNSUPPORTED}


class Move:
    """Prepares itself at Nova's first need of a host, where Nova already expects NoValidHost."""

    def __init__(self, tasks: Any, link: Link, context: Any, instance: Any, kind: MoveKind) -> None:
        self._tasks, self._link, self._context = tasks, link, context
        self._instance, self._kind = instance, kind
        self._prepared: HandOff | None = None
        self._asked = False
        self._too_old: set[str] = set()
        self.refusal: str | None = None

    def schedule(self, select: Select, spec: Any) -> list[list[Any]]:
        destination = spec.requested_destination if "requested_destination" in spec else None
        named = destination.host if destination and "host" in destination else None
        with self._remembering_refusal():
            prepared = self._prepare(named)
            if prepared is None:
                return select(spec)
            host_lists = schedule_within(select, spec, prepared.constraints, self._too_old)
        if self._kind is not MoveKind.COLD:
            self.head_for(translate.candidate(host_lists[0][0]).mappings)
        return host_lists

    def force(self, host: str) -> None:
        """Check a host that bypasses the scheduler."""
        if self._asked:
            return  # It is the scheduler's choice.
        with self._remembering_refusal():
            prepared = self._prepare(host)
            if prepared and (port := _guaranteed(prepared)):
                raise _no_host(
                    f"Port {port} has a resource request, which only the scheduler can "
                    "claim; name the host without forcing it."
                )

    def head_for(self, mappings: dict[str, str]) -> None:
        """Nova has claimed a host, with these providers for the request groups."""
        if prepared := self._prepare(None):
            vifs.steer_virtual_functions(
                self._context, self._tasks.report_client, self._instance, prepared, mappings
            )

    @contextlib.contextmanager
    def _remembering_refusal(self) -> Iterator[None]:
        try:
            yield
        except exception.NoValidHost as error:
            if self._prepared is None or self._prepared.constraints.reason or self._too_old:
                self.refusal = error.format_message()
            raise

    def _prepare(self, host: str | None) -> HandOff | None:
        if self._asked:
            return self._prepared
        self._asked, instance = True, self._instance
        named = (host,) if host and host != instance.host else ()
        try:
            if not self._link.answering():
                raise PortError(Code.UNAVAILABLE, "The port service does not answer.")
            prepared = self._link.client(self._context, OPTIONS.prepare_timeout).prepare_move(
                instance.uuid,
                MoveRequest(kind=self._kind, hosts=named),
                translate.sighting(instance),
            )
            if port := _guaranteed(prepared):
                # A dead source takes no part in an evacuation.
                source = None if self._kind is MoveKind.EVACUATE else instance.host
                self._too_old = versions.too_old_to_move_to(
                    self._context, self._tasks.compute_rpcapi, source, port
                )
                if host in self._too_old:
                    raise PortError(
                        Code.UNSUPPORTED,
                        f"Port {port} has a resource request, and "
                        "the target is too old to take it.",
                    )
            self._prepared = prepared
        except PortError as error:
            if error.code in _REFUSALS:
                raise _no_host(error.message) from error
            if error.code is not Code.SERVER_NOT_FOUND:  # That is a server with no ports.
                LOG.warning(
                    "Taking stock Nova's path for this move: %s", error.message, instance=instance
                )
        return self._prepared


def _guaranteed(prepared: HandOff) -> str | None:
    return next(
        (each.port.id for each in prepared.ports if each.port.resource_request.groups), None
    )


def _no_host(message: str) -> Exception:
    return exception.NoValidHost(message=message)  # type: ignore[no-any-return]
