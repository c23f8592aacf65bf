"""Checks that a server's ports are still its own, and what has changed about them."""

from collections.abc import Sequence
from dataclasses import replace

from flows.model import Candidate, Stage, markers
from flows.model.errors import Code, PortError
from flows.model.record import PortKeys, PortRecord
from flows.model.resources import Port
from flows.runtime.context import Run


def require_providers(entries: Sequence[PortRecord], candidate: Candidate) -> None:
    for entry in entries:
        groups = entry.seen.resource_request.groups if entry.seen else ()
        if any(group.id not in candidate.mappings for group in groups):
            raise PortError(
                Code.INVALID_REQUEST,
                f"The candidate names no provider for the resource request of {entry.label}. "
                "Add the provider to the candidate's mappings.",
            )


def still_ours(run: Run, entry: PortRecord, port: Port | None) -> Port:
    if port is None:
        raise PortError(Code.PORT_NOT_FOUND, f"Port {entry.port.id} has been deleted.")
    if port.device_id not in ("", run.server):
        raise PortError(Code.PORT_IN_USE, f"Port {port.id} has been taken by another device.")
    return port


def observed(run: Run, entry: PortRecord, port: Port) -> PortRecord:
    """Update the entry from the port. An address is ours only if our own write returned it."""
    new = set(port.fixed_ips) - set(entry.port.fixed_ips) - run.writes.addresses
    chosen = bool(new) and not _is_from_unanswered_bind(run, entry, port)
    return replace(entry, seen=port, pinned=entry.pinned or chosen)


def _is_from_unanswered_bind(run: Run, entry: PortRecord, port: Port) -> bool:
    """The first read after a bind whose reply we lack stands in for it, if it looks like that."""
    before, record = entry.port, run.record
    unanswered = (
        run.writes.may_arrive_late
        or any(debt.key == entry.key for debt in record.debts)
        or record.stage is not Stage.BIND  # The compute has made the bind.
        or port.needs_pci
    )
    moved = port.host != before.host or not markers.is_given(before, run.server)
    given = markers.is_given(port, run.server)
    return unanswered and moved and given and not port.has_added_address


def with_floating_ips(run: Run, entries: Sequence[PortRecord]) -> list[PortRecord]:
    found = run.retry.until_deadline(
        run.network.floating_ips, [entry.port.id for entry in entries if entry.port.fixed_ips]
    )
    return [
        replace(entry, floating_ips=tuple(ip for ip in found if ip.port_id == entry.port.id))
        for entry in entries
    ]


def read_again(run: Run, ports: PortKeys) -> None:
    """Read the ports from Neutron again. Raise if one was deleted, or another device has it.

    A deleted port that can be made again is left as it is, for the bind to find.
    """
    entries = run.unit.entries(ports)
    found = run.retry.until_deadline(run.network.ports, [entry.port.id for entry in entries])
    entries = [
        observed(run, entry, still_ours(run, entry, found.get(entry.port.id)))
        for entry in entries
        if entry.port.id in found or not entry.is_reserved(entry.port, run.server)
    ]
    run.unit.store_later(run.record.with_ports(*with_floating_ips(run, entries)))
