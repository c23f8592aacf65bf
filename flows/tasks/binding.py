"""One attempt on one host: claim it, then bind the ports there."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from flows import claims, debts, segments, survey, wiring
from flows.errors import Action, Code, Fault, PortError
from flows.facts import PortChange
from flows.job import Job
from flows.model import Candidate, Stage, State
from flows.record import PortRecord
from flows.segments import Spot
from flows.shortlist import Choice, lacks_resources
from flows.tasks.base import PortTask, raise_worst


class ClaimHost(PortTask):
    """Write the host into the ledger, then claim it in place of whatever the server held.

    Its revert ends the whole attempt: the host is marked as failed, the claim is dropped and the
    ports are unbound, or in a move put back on the source. The ports themselves stay.
    """

    takes = ("choice",)

    def run(self, choice: Choice) -> None:
        job, candidate = self.job, choice.candidate
        _check_mappings(job, candidate)
        if candidate.allocations and (job.record.move or job.record).failed_hosts:
            candidate = replace(candidate, claimed=False)  # An earlier attempt has replaced it.
        first = not (job.record.placed or job.record.failed_hosts or job.continuing)
        held = debts.our_consumers(job.record)
        job.save(
            replace(job.record.aiming_at(candidate), alternates=choice.alternates).with_ports(
                *(replace(entry, touched=True) for entry in job.ports)
            )
        )
        if not candidate.claimed and (held or any(job.record.claims.values())):
            claim(job, assume_none=first)

    def undo(self, failure: Fault) -> None:
        if self.job.wrote and self.job.record.aim:
            leave_host(self.job)


def _check_mappings(job: Job, candidate: Candidate) -> None:
    for entry in job.ports:
        groups = entry.seen.resource_request.groups if entry.seen else ()
        if any(group.id not in candidate.mappings for group in groups):
            raise PortError(
                Code.INVALID_REQUEST,
                f"The candidate names no provider for the resource request of {entry.label}.",
            )


def claim(job: Job, *, assume_none: bool = False) -> None:
    guesses = iter([assume_none])
    try:
        job.insist(lambda: claims.claim(job, assume_none=next(guesses, False)))
    except PortError as error:
        if error.code is not Code.CLAIM_REFUSED:
            raise
        raise PortError(
            error.code, lacks_resources(job.constraints).message, error.detail or error.message
        ) from error


def leave_host(job: Job) -> None:
    record = job.record
    debts.undo(job, record.giving_up_aim(), record.ports, debts.our_consumers(record))


class BindPorts(PortTask):
    """Bind them in parallel, with new addresses where the segment changes, and verify each.

    For a live migration the bindings are inactive. Ports that the compute side must bind only
    get their device_id here. `ClaimHost` reverts this.
    """

    takes = ("choice",)

    def run(self, choice: Choice) -> None:
        job = self.job
        survey.networks_of(job, job.ports)
        bind_all(job, job.ports, choice.candidate, choice.spots)
        record = job.record
        if record.move:
            job.keep(replace(record, move=replace(record.move, bound=True)))
        elif record.state is State.PREPARED:
            job.keep(replace(record, state=State.BOUND))


class _Chosen(PortError):
    """The user has just given the port an address, which must be in the ledger before a bind."""

    def __init__(self, entry: PortRecord) -> None:
        super().__init__(Code.SEGMENT_PINNED, "")
        self.entry = entry


def bind_all(
    job: Job,
    entries: Sequence[PortRecord],
    target: Candidate | None,
    spots: Mapping[str, Spot | None],
) -> None:
    """In parallel. The record keeps those that were bound, even if another fails."""
    while entries:
        outcomes = job.each(lambda entry: _bind(job, entry, target, spots[entry.key]), entries)
        entries = [each.entry for each in outcomes if isinstance(each, _Chosen)]
        bound = (each for each in outcomes if isinstance(each, PortRecord))
        (job.save if entries else job.keep)(job.record.with_ports(*bound, *entries))
        raise_worst(each for each in outcomes if not isinstance(each, _Chosen))


def _bind(job: Job, entry: PortRecord, target: Candidate | None, spot: Spot | None) -> PortRecord:
    network = job.networks[entry.network_id]
    host, segment = (target.host if target else None), (spot.segment_id if spot else None)
    try:
        if target and job.record.standby:
            job.insist(_stand_by, job, entry, target)
        else:
            # If-Match makes it safe to write the first time on what we last saw, with no read.
            first = iter([True])
            entry = job.insist(lambda: _give(job, entry, target, spot, read=not next(first, False)))
            entry = job.insist(_name, job, entry)
    except _Chosen:
        raise
    except PortError as error:
        job.note(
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
        raise PortError(
            error.code,
            segments.cause(error.code, network, entry.port.id),
            error.detail or error.message,
        ) from error
    job.note(
        "bind",
        host=host,
        port=entry.port.id,
        network=network.id,
        segment=segment,
        addresses=tuple(ip.ip_address for ip in entry.port.fixed_ips),
    )
    return entry


def _reread(job: Job, entry: PortRecord) -> PortRecord:
    return survey.observed(job, entry, survey.still_ours(job, entry, wiring.read(job, entry)))


def _give(
    job: Job, entry: PortRecord, target: Candidate | None, spot: Spot | None, *, read: bool
) -> PortRecord:
    record = job.record
    if read:
        pinned, entry = entry.pinned, _reread(job, entry)
        if entry.pinned and not pinned:
            raise _Chosen(entry)
    port = entry.port
    binds = (
        target is not None
        and wiring.can_bind(port, target)
        and (record.stage is Stage.BIND or record.move is not None or job.only_added)
    )
    change = wiring.give(job, entry, target, spot, bind=binds)
    if port.fixed_ips and change.fixed_ips is not None and job.network.floating_ips([port.id]):
        raise PortError(Code.SEGMENT_PINNED, "")  # It has come since the host was chosen.
    if not (read and wiring.applied(port, change)):
        if port.host != change.host:
            # A PUT to a host that has an inactive binding stalls Neutron for minutes.
            wiring.drop_inactive_bindings(job, port)
        try:
            port = wiring.put(job, entry, port, change)
        except PortError as error:
            if error.code is Code.PORT_NOT_FOUND:
                survey.still_ours(job, entry, None)
            raise
    if change.host:
        wiring.verify(port, change.host, job.networks[port.network_id], spot)
    return replace(entry, seen=port)


def _name(job: Job, entry: PortRecord) -> PortRecord:
    """External DNS takes a name only from the user, so this is a write of its own."""
    hostname = job.record.request.hostname
    if (
        not hostname
        or not job.networks[entry.network_id].dns_domain
        or entry.port.dns_name in (None, hostname.lower())
    ):
        return entry
    entry = _reread(job, entry)
    change = PortChange(device_id=job.server, dns_name=hostname)
    return replace(entry, seen=wiring.put(job, entry, entry.port, change, as_user=True))


def _stand_by(job: Job, entry: PortRecord, target: Candidate) -> None:
    port = entry.port
    if not wiring.can_bind(port, target):
        raise PortError(
            Code.UNSUPPORTED,
            f"Port {port.id} is SR-IOV, and a live migration needs its PCI address on the target.",
        )
    if job.network.supports("binding-extended"):
        port = _reread(job, entry).port  # The bindings API takes no If-Match.
        wiring.drop_inactive_bindings(job, port)
        job.write(job.network.create_binding, port, target.host, wiring.profile_for(port, target))
