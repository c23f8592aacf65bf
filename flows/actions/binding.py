"""Claim a host and bind ports there, with their retries; and leave a host that has failed."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from flows.actions import allocations, cleanup, creation, port_writes
from flows.checks import ports as port_checks
from flows.model import Candidate, Constraints
from flows.model.errors import Action, Code, Fault, PortError, raise_worst
from flows.model.record import PortRecord
from flows.model.resources import PortChange
from flows.model.states import Event, after
from flows.runtime.context import Run
from flows.runtime.gateways import FailedOnHost
from flows.runtime.retries import FEW_ATTEMPTS, FEW_SECONDS
from flows.scheduling import segments
from flows.scheduling.constraints import lacks_resources
from flows.scheduling.segments import SegmentChoice

T = TypeVar("T")


def claim(run: Run, constraints: Constraints, *, assume_none: bool = False) -> None:
    guesses = iter([assume_none])
    try:
        run.retry.until_deadline(lambda: allocations.claim(run, assume_none=next(guesses, False)))
    except PortError as error:
        if error.code is not Code.CLAIM_REFUSED:
            raise
        raise PortError(
            error.code, lacks_resources(constraints).message, error.detail or error.message
        ) from error


def leave_host(run: Run) -> None:
    record = run.record
    cleanup.undo(
        run,
        after(Event.HOST_FAILED, record, **record.giving_up_aim()),
        record.ports,
        cleanup.our_consumers(record),
    )


def end_without_host(run: Run, failure: Fault) -> None:
    """End a failed bind. If it wrote nothing, the record stays as it was found."""
    if not run.unit.wrote:
        if run.unit.found:
            run.unit.store_later(run.unit.found)
        return
    if run.record.aim:
        leave_host(run)
    record = replace(run.record, failure=failure)
    run.unit.store_later(after(Event.KEEP_COMMITTED, record) if record.was_committed else record)


class _AddressChosen(PortError):
    """The user has just given the port an address, which must be in the ledger before a bind."""

    def __init__(self, entry: PortRecord) -> None:
        super().__init__(Code.SEGMENT_PINNED, "")
        self.entry = entry


def bind_all(
    run: Run,
    entries: Sequence[PortRecord],
    target: Candidate | None,
    chosen: Mapping[str, SegmentChoice | None],
    *,
    binds: bool,
) -> None:
    """Bind the ports in parallel. The record keeps those that were bound, even if one fails.

    If `binds` is false, the ports only get their device_id, and the compute binds them.
    A port of ours that was deleted before the server got it is created again.
    """
    remade: Counter[str] = Counter()
    while entries:
        outcomes = run.in_parallel(partial(_bind, run, target, chosen, binds), entries)
        lost = {
            entry.key: outcome
            for entry, outcome in zip(entries, outcomes, strict=True)
            if isinstance(outcome, PortError)
            and outcome.code is Code.PORT_NOT_FOUND
            and entry.is_reserved(entry.port, run.server)
            and remade[entry.key] < FEW_ATTEMPTS
        }
        entries = [each.entry for each in outcomes if isinstance(each, _AddressChosen)]
        bound = (each for each in outcomes if isinstance(each, PortRecord))
        (run.unit.store_now if entries else run.unit.store_later)(
            run.record.with_ports(*bound, *entries)
        )
        raise_worst(
            each
            for each in outcomes
            if not isinstance(each, _AddressChosen) and each not in lost.values()
        )
        if lost:
            remade.update(lost.keys())
            entries += creation.make_again(run, tuple(lost))
            target = run.record.placed


def _bind(
    run: Run,
    target: Candidate | None,
    chosen: Mapping[str, SegmentChoice | None],
    binds: bool,
    entry: PortRecord,
) -> PortRecord:
    network, choice = run.reads.networks[entry.network_id], chosen[entry.key]
    host, segment = (target.host if target else None), (choice.segment_id if choice else None)
    try:
        if target and run.record.standby:
            _until_host_fails(run, lambda: _bind_inactive(run, entry, target))
        else:
            # The first attempt needs no read, because If-Match refuses a write from a stale copy.
            first = iter([True])
            entry = _until_host_fails(
                run,
                lambda: _assign_port(
                    run, entry, target, choice, binds, read=not next(first, False)
                ),
            )
            entry = run.retry.until_deadline(_set_dns_name, run, entry)
    except _AddressChosen:
        raise
    except PortError as error:
        run.unit.note(
            "bind",
            result=error.code.value,
            host=host,
            port=entry.port.id,
            segment=segment,
            network=network.id,
            detail=error.detail or error.message,
        )
        if error.code.action is not Action.NEXT_HOST:
            raise
        cause = segments.cause(error.code, network, entry.port.id)
        if isinstance(error.__cause__, FailedOnHost):
            cause += ", because Neutron had an internal error"
        raise PortError(error.code, cause, error.detail or error.message) from error
    run.unit.note(
        "bind",
        host=host,
        port=entry.port.id,
        network=network.id,
        segment=segment,
        addresses=tuple(ip.ip_address for ip in entry.port.fixed_ips),
    )
    return entry


def _until_host_fails(run: Run, bind: Callable[[], T]) -> T:
    """Repeat a bind, but give up the host if Neutron keeps failing there.

    Each repeat reads the port first. So Neutron as a whole is working if the bind fails again.
    """
    failures: list[float] = []

    def attempt() -> T:
        began = run.system.now()
        try:
            return bind()
        except FailedOnHost as error:
            failures.append(began)
            enough = len(failures) >= FEW_ATTEMPTS or began > failures[0] + FEW_SECONDS
            if enough and run.kind != "attach":  # An attach has no other host to try.
                raise PortError(Code.BINDING_FAILED, error.message, error.detail) from error
            raise

    return run.retry.until_deadline(attempt)


def _reread(run: Run, entry: PortRecord) -> PortRecord:
    return port_checks.observed(
        run, entry, port_checks.still_ours(run, entry, port_writes.read(run, entry))
    )


def _assign_port(
    run: Run,
    entry: PortRecord,
    target: Candidate | None,
    choice: SegmentChoice | None,
    binds: bool,
    *,
    read: bool,
) -> PortRecord:
    if read:
        pinned, entry = entry.pinned, _reread(run, entry)
        if entry.pinned and not pinned:
            raise _AddressChosen(entry)
    port = entry.port
    binds = binds and target is not None and port_writes.can_bind(port, target)
    change = port_writes.give(run, entry, target, choice, bind=binds)
    if port.fixed_ips and change.fixed_ips is not None and run.network.floating_ips([port.id]):
        # The port has got a floating IP since the host was chosen.
        raise PortError(Code.SEGMENT_PINNED, "")
    if not (read and port_writes.applied(port, change)):
        if port.host != change.host and not entry.is_reserved(port, run.server):
            # A PUT to a host that has an inactive binding stalls Neutron for minutes.
            port_writes.drop_inactive_bindings(run, port)
        try:
            port = port_writes.put_given(run, entry, port, change)
        except PortError as error:
            if error.code is Code.PORT_NOT_FOUND:
                port_checks.still_ours(run, entry, None)
            raise
    if change.host:
        port_writes.verify(port, change.host, run.reads.networks[port.network_id], choice)
    return replace(entry, seen=port)


def _set_dns_name(run: Run, entry: PortRecord) -> PortRecord:
    """Set dns_name in a separate write, because external DNS needs the user's token."""
    hostname = run.record.request.hostname
    if (
        not hostname
        or not run.reads.networks[entry.network_id].dns_domain
        or entry.port.dns_name in (None, hostname.lower())
    ):
        return entry
    entry = _reread(run, entry)
    change = PortChange(device_id=run.server, dns_name=hostname)
    return replace(entry, seen=port_writes.put(run, entry, entry.port, change, as_user=True))


def _bind_inactive(run: Run, entry: PortRecord, target: Candidate) -> None:
    port = entry.port
    if not port_writes.can_bind(port, target):
        raise PortError(
            Code.UNSUPPORTED,
            f"Port {port.id} is SR-IOV, and a live migration needs its PCI address on the target.",
        )
    if run.network.supports("binding-extended"):
        port = _reread(run, entry).port  # The bindings API takes no If-Match.
        port_writes.drop_inactive_bindings(run, port)
        run.writes.send(
            run.network.create_binding, port, target.host, port_writes.profile_for(port, target)
        )
