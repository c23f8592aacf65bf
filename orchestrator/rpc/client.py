"""The typed client. It repeats a lost call with the same key, until the call's deadline."""

import random
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

from typing_extensions import Self

from flows.model import (
    HAND_OFF_VERSION,
    Candidate,
    Constraints,
    HandOff,
    MoveRequest,
    Nic,
    Request,
    Sighting,
    Sign,
)
from flows.model.clouds import CloudName
from flows.model.errors import Code, PortError
from flows.model.record import Record
from flows.model.resources import Resources
from orchestrator.conductor.calls import Arguments, DryRun, GateStatus, Recovered
from orchestrator.monitoring.observing.messages import Observation
from orchestrator.monitoring.status.messages import Status
from orchestrator.rpc import wire
from orchestrator.store.rows import CleanupStatus, Operation, PortUse
from orchestrator.tools.planning.rows import SegmentCapacity

T = TypeVar("T")
Row = TypeVar("Row", HandOff, Record, Observation)

Send = Callable[[str, Mapping[str, Any], Mapping[str, Any], float], Mapping[str, Any]]
"""A function that takes the method, the context, the arguments and the seconds to wait.

It returns the reply, or raises UNAVAILABLE if none comes.
"""

ATTEMPT_SECONDS = 5.0
GRACE_SECONDS = 15.0  # Time after the deadline for an operation to revert and reply.
FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 1.0


@dataclass(frozen=True)
class Client:
    """A client of the port service. Threads can share it. Every method can raise `PortError`.

    `caller` names the service that owns the servers; only it can change them. `timeout` is each
    call's deadline. If `wait_if_overloaded` is false, OVERLOADED is raised at once.
    """

    send: Send
    caller: str
    timeout: float = 60.0
    wait_if_overloaded: bool = False
    request_id: str | None = None
    user_token: str | None = field(default=None, repr=False)

    @classmethod
    def over(
        cls, transport: Any, caller: str, *, timeout: float = 60.0, wait_if_overloaded: bool = False
    ) -> Self:
        """A client on a transport from `oslo_messaging.get_rpc_transport`."""
        from orchestrator.rpc.sender import Sender  # oslo.messaging is slow to import.

        return cls(Sender(transport), caller, timeout, wait_if_overloaded)

    def for_request(self, request_id: str | None = None, user_token: str | None = None) -> Self:
        """Return a client for one request.

        The id appears in the logs of Neutron and Placement. Ports are created with the token,
        so that Neutron's policy decides. Without one, the service's account creates them.
        """
        return replace(self, request_id=request_id, user_token=user_token)

    # Boot

    def prepare(self, request: Request, *, key: str | None = None) -> HandOff:
        """Get or create the ports, and return the constraints for your scheduler.

        With `max_stage=COMPUTE` it only starts the hold. A later call with a higher stage continues
        the work.
        """
        return self._operate("prepare", request.server, key, request=request)

    def bind(
        self, server: str, candidates: Sequence[Candidate], *, key: str | None = None
    ) -> HandOff:
        """Bind on the first of your candidates that works. The ports stay if none does.

        Copy each candidate's allocations and mappings from Placement's, and set `claimed` if you
        have already claimed it.
        """
        return self._operate("bind", server, key, candidates=tuple(candidates))

    def renew(self, servers: Sequence[str]) -> None:
        """Renew the hold on these servers.

        Call this every 10 seconds from `prepare` to `commit`.
        """
        self._ask("renew", type(None), caller=self.caller, servers=servers)

    def commit(self, server: str, *, key: str | None = None) -> HandOff:
        """Take the ports over. Start the guest only once this has returned."""
        return self._operate("commit", server, key)

    def allocate(self, request: Request, *, key: str | None = None) -> HandOff:
        """Prepare, pick a host from Placement, bind and commit.

        With no `resources`, it picks a host that has a free VCPU, and claims only what the ports
        request.
        """
        return self._operate("allocate", request.server, key, request=request)

    def dry_run(self, request: Request) -> DryRun:
        """Return the host and ports that `allocate` would choose. Nothing is written."""
        return self._ask("dry_run", DryRun, slow=True, caller=self.caller, request=request)

    def reschedule(self, server: str, *, key: str | None = None) -> HandOff:
        """Take the same ports to another host. No guest may be running.

        If every host has failed, the server is released. It keeps its ports if some hosts are only
        temporarily unable to serve them.
        """
        return self._operate("reschedule", server, key)

    def release(
        self, server: str, sighting: Sighting | None = None, *, key: str | None = None
    ) -> HandOff:
        """Free the server's ports and claim. The reply's `debts` list the clean-up that is left."""
        return self._operate("release", server, key, sighting=sighting)

    def abandon(self, server: str, *, key: str | None = None) -> HandOff:
        """Release the server only if it has not been committed."""
        return self._operate("abandon", server, key)

    # Moves, attach and detach

    def prepare_move(
        self,
        server: str,
        move: MoveRequest,
        sighting: Sighting | None = None,
        *,
        key: str | None = None,
    ) -> HandOff:
        """Read the ports again, and return the constraints for your scheduler."""
        return self._operate("prepare_move", server, key, move=move, sighting=sighting)

    def bind_move(
        self, server: str, candidates: Sequence[Candidate] | None = None, *, key: str | None = None
    ) -> HandOff:
        """Claim and bind a target: one of your candidates, or else of Placement's."""
        return self._operate(
            "bind_move", server, key, candidates=None if candidates is None else tuple(candidates)
        )

    def finish_move(self, server: str, *, key: str | None = None) -> HandOff:
        """Cut over, or confirm: the target stays and the source is freed."""
        return self._operate("finish_move", server, key)

    def abort_move(self, server: str, *, key: str | None = None) -> HandOff:
        """Revert: the source stays and the target is freed."""
        return self._operate("abort_move", server, key)

    def move(
        self, server: str, move: MoveRequest, *, finish: bool = True, key: str | None = None
    ) -> HandOff:
        """Prepare, bind and, unless told otherwise, finish a move."""
        return self._operate("move", server, key, move=move, finish=finish)

    def attach(
        self, server: str, nic: Nic, security_groups: Sequence[str] = (), *, key: str | None = None
    ) -> HandOff:
        """Add one NIC after the server's other NICs."""
        return self._operate("attach", server, key, nic=nic, security_groups=tuple(security_groups))

    def detach(self, server: str, port_id: str, *, key: str | None = None) -> HandOff:
        """Remove one NIC. A port that the server does not have is left alone."""
        return self._operate("detach", server, key, port_id=port_id)

    def follow(self, server: str, sighting: Sighting, *, key: str | None = None) -> HandOff:
        """Say where the server is and which ports it has, after changing that by yourself."""
        return self._operate("follow", server, key, sighting=sighting)

    # Clean-up, and recovery from a restored ledger

    def adopt(
        self, server: str, sighting: Sighting | None = None, *, key: str | None = None
    ) -> HandOff:
        """Record a server that is building or running as committed. Writes only to the ledger."""
        return self._operate("adopt", server, key, sighting=sighting)

    def question(self, server: str, reason: str, *, key: str | None = None) -> HandOff:
        """Say why you cannot tell whether the server exists. It is kept, and shown as undecided."""
        return self._operate("question", server, key, reason=reason)

    def permit_cleanup(self, server: str, sign: Sign) -> None:
        """Ask before your own background work destroys anything. Raises if it must not."""
        self._ask("permit_cleanup", type(None), server=server, sign=sign)

    def cleanup_status(self) -> CleanupStatus:
        return self._ask("cleanup_status", CleanupStatus)

    def pause_cleanup(self, reason: str = "") -> CleanupStatus:
        """Stop all background clean-up, on every worker. Callers' own calls go on."""
        return self._ask("pause_cleanup", CleanupStatus, reason=reason)

    def resume_cleanup(self) -> CleanupStatus:
        return self._ask("resume_cleanup", CleanupStatus)

    # Queries and upkeep

    def show(self, server: str) -> HandOff:
        """The server, with its ports as Neutron has them now."""
        return self._ask("show", HandOff, server=server)

    def check_constraints(self, server: str, move_id: str | None = None) -> Constraints:
        """Return the constraints of a prepared boot or move, with no aggregate and no cached fact.

        Call this if your scheduler finds no host, because a segment's aggregate can lack hosts.
        For a move, give its id.
        """
        return self._ask(
            "check_constraints", Constraints, slow=True, server=server, move_id=move_id
        )

    def list_servers(self) -> Iterator[HandOff]:
        """Every caller's servers, as the ledger has them. Of Nova's it has only history."""
        return self._pages("list_servers", list[HandOff])

    def list_operations(
        self,
        server: str | None = None,
        *,
        running: bool = False,
        limit: int = 100,
        error: str | None = None,
    ) -> list[Operation]:
        """Return the newest operations (at most 500) with their steps, from oldest to newest.

        `error` selects those that failed with this code. An empty one selects all that failed.
        """
        wanted: dict[str, Any] = {"server": server, "running": running, "error": error}
        return self._ask("list_operations", list[Operation], limit=limit, **wanted)

    def get_operation(self, operation_id: str) -> Operation:
        return self._ask("get_operation", Operation, operation_id=operation_id)

    def cancel_operation(self, operation_id: str) -> Operation:
        """Ask the operation to revert. One that cannot revert, such as a release, continues."""
        return self._ask("cancel_operation", Operation, operation_id=operation_id)

    def port_uses(self, port_ids: Sequence[str]) -> list[PortUse]:
        """The servers that have had these ports, also after deletion."""
        return self._ask("port_uses", list[PortUse], port_ids=port_ids)

    def report(
        self,
        name: str,
        version: int = HAND_OFF_VERSION,
        seconds: float = 60.0,
        *,
        paced: bool = False,
    ) -> float | None:
        """Report the hand-off version that a compute accepts. The report lasts for `seconds`.

        Set `paced` if something else calls `extend_reports` for this compute. The reply is then
        the seconds to wait before its next report, which grow with the number of your computes.
        """
        pause: float | None = self._ask(
            "report",
            cast(Any, float | None),
            caller=self.caller,
            name=name,
            version=version,
            seconds=seconds,
            paced=paced,
        )
        return pause

    def extend_reports(self, names: Sequence[str], seconds: float) -> None:
        """Make these computes' last reports count for `seconds`, unless they were for 0 seconds."""
        self._ask("extend_reports", type(None), caller=self.caller, names=names, seconds=seconds)

    def capacity(
        self,
        network: str | None = None,
        *,
        flavor: str | None = None,
        resources: Resources | None = None,
    ) -> list[SegmentCapacity]:
        """Free addresses by segment, and how many servers of a flavor, or this size, would fit."""
        return self._ask(
            "capacity",
            list[SegmentCapacity],
            slow=True,
            network=network,
            flavor=flavor,
            resources=resources,
        )

    def gate(self, caller: str | None = None) -> GateStatus:
        """The stage in force for a caller, and what holds it back."""
        return self._ask("gate", GateStatus, caller=caller or self.caller)

    def recover(self) -> Recovered:
        """Run one pass of recovery now: take over operations, release expired holds, pay debts."""
        return self._ask("recover", Recovered, slow=True)

    def ping(self, *, neutron: bool = False) -> str:
        """The name of a worker that can write to its ledger and, if asked, reach Neutron."""
        return self._ask("ping", str, neutron=neutron)

    # For portctl. These calls and their replies may change in any release.

    def status(self) -> Status:
        return self._ask("status", Status, slow=True)

    def cloud_name(self) -> CloudName | None:
        name: CloudName | None = self._ask("cloud_name", cast(Any, CloudName | None))
        return name

    def list_records(self) -> Iterator[Record]:
        return self._pages("list_records", list[Record])

    def get_record(self, server: str) -> Record | None:
        record: Record | None = self._ask("get_record", cast(Any, Record | None), server=server)
        return record

    def report_audit(self, findings: Mapping[str, int]) -> None:
        self._ask("report_audit", type(None), findings=findings)

    def observations(self, since: float) -> Iterator[Observation]:
        return self._pages("observations", list[Observation], since=since)

    def _pages(self, method: str, kind: type[list[Row]], **arguments: Any) -> Iterator[Row]:
        after = ""
        while page := self._ask(method, kind, after=after, **arguments):
            yield from page
            after = page[-1].server

    def _operate(self, method: str, server: str, key: str | None, **arguments: Any) -> HandOff:
        deadline = time.time() + self.timeout
        call = {
            "server": server,
            "caller": self.caller,
            "key": key or str(uuid.uuid4()),
            "deadline": deadline,
            "arguments": wire.encode(Arguments(**arguments)),
        }
        return wire.decode(self._call(method, call, deadline), HandOff, "result")

    def _ask(self, method: str, kind: type[T], *, slow: bool = False, **arguments: Any) -> T:
        deadline, patience = time.time() + self.timeout, self.timeout if slow else ATTEMPT_SECONDS
        result = self._call(method, wire.encode(arguments), deadline, patience)
        return wire.decode(result, kind, "result")

    def _call(
        self, method: str, call: dict[str, Any], deadline: float, patience: float = ATTEMPT_SECONDS
    ) -> Any:
        """Send the call again and again, until it has a result, a final error, or no time left."""
        context = {
            "request_id": self.request_id or f"req-{uuid.uuid4()}",
            "auth_token": self.user_token,
        }
        until, pause, may_wait = deadline, FIRST_PAUSE_SECONDS, self.wait_if_overloaded
        while True:
            seconds = max(0.5, min(patience, until - time.time()))
            try:
                reply = wire.decode(self.send(method, context, call, seconds), wire.Reply, "reply")
            except PortError as no_reply:
                if not no_reply.retryable:
                    raise
                error = no_reply
            else:
                if reply.error is None:
                    return reply.result
                error = PortError.from_fault(reply.error)
                if reply.repeat_with:
                    call = {**call, "key": reply.repeat_with}
                    if error.code is Code.IN_PROGRESS:
                        until, pause = deadline + GRACE_SECONDS, FIRST_PAUSE_SECONDS
                elif not (error.code is Code.OVERLOADED and may_wait):
                    raise error
            if pause > until - time.time():
                raise error
            time.sleep(pause * random.uniform(0.5, 1))
            # A worker may be running the operation by now, so another's refusal is not its result.
            pause, may_wait = min(2 * pause, LONGEST_PAUSE_SECONDS), True
