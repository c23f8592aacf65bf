"""Read a running server again, and bring its record in line with what its caller has changed."""

from dataclasses import replace

from flows.actions import adoption, allocations, cleanup, port_writes
from flows.model import Candidate, Sighting, State, markers
from flows.model.errors import Code, PortError
from flows.model.record import Record
from flows.model.states import Event, after
from flows.runtime.context import Run


def committed_record(run: Run, sighting: Sighting | None = None) -> Record:
    """The record of a running server, with its ports and what it holds as they now stand."""
    if run.unit.found is None or not run.unit.found.live:
        if not adoption.adopt_unknown(run, sighting):
            raise PortError(Code.SERVER_NOT_FOUND, f"Server {run.server} has no ports.")
    elif run.record.state is not State.COMMITTED:
        raise PortError(Code.SERVER_CONFLICT, f"Server {run.server} has not been committed yet.")
    else:
        cleanup.pay(run, everything=True)
        adoption.take_in(run, adoption.ports_of_server(run, sighting=sighting), sighting)
    record = run.record
    placed = record.placed
    if sighting and record.host != sighting.host:
        placed = Candidate(host=sighting.host, claimed=True) if sighting.host else None
    if placed and not (record.move and record.move.target):
        placed = _with_current_claim(run, placed)
    run.unit.store_later(
        freeing_lost_ports(run, after(Event.SIGHTED, record, placed=placed, failure=None))
    )
    return run.record


def freeing_lost_ports(run: Run, record: Record) -> Record:
    """Free the resources of ports that Neutron no longer lists, before the record forgets them."""
    placed = record.placed
    if not (run.unit.found and placed) or placed.claimed or run.in_nova or record.move:
        return record
    lost = [
        entry.port for entry in run.unit.found.ports if entry.seen and not record.entry(entry.key)
    ]
    less = allocations.without(placed, lost, [entry.port for entry in record.ports])
    if less == placed:
        return record
    return replace(record, placed=less).owing(run.system.now(), consumers=(record.consumer,))


def _with_current_claim(run: Run, placed: Candidate) -> Candidate:
    record = run.record
    there = [entry.port for entry in record.ports if entry.port.host == placed.host]
    mappings, profiles = dict(placed.mappings), dict(placed.profiles)
    for port in there:
        if isinstance(providers := port.profile.get(port_writes.ALLOCATION_KEY), dict):
            mappings.update((str(group), str(provider)) for group, provider in providers.items())
        elif providers:
            mappings[port.id] = str(providers)
        if port.needs_pci:
            profiles[port.id] = {
                key: value for key, value in port.profile.items() if key in port_writes.PCI_KEYS
            }
    placed = replace(placed, mappings=mappings, profiles=profiles)
    if run.in_nova:
        return placed
    if any(debt.port is None and not debt.paid for debt in record.debts):
        raise PortError(
            Code.UNAVAILABLE,
            f"The allocation of server {run.server} is still being corrected. "
            "Try again when Placement answers.",
        )
    # During a watch, a late write may have changed what Placement holds.
    watching = any(debt.consumers and debt.watch_until for debt in record.debts)
    if watching and placed.allocations:
        return placed
    held = run.retry.until_deadline(run.placement.allocation, record.consumer)
    if watching and not placed.claimed and held.consumer_type == markers.CONSUMER_TYPE:
        return placed
    return replace(placed, allocations=held.providers)


def with_claimed_providers(run: Run, record: Record) -> Candidate | None:
    """Find in Placement the providers of the ports' resource requests.

    Only Placement knows them after a move that stopped before its ports were rebound.
    """
    placed = record.placed
    groups = [group for entry in record.ports for group in entry.port.resource_request.groups]
    if not placed or all(group.id in placed.mappings for group in groups):
        return placed
    held = run.retry.until_deadline(run.placement.allocation, record.consumer).providers
    mappings = dict(placed.mappings)
    for group in groups:
        fitting = [key for key, each in held.items() if group.resources.keys() <= each.keys()]
        # If several fit, the audit reports the missing key and finds the provider.
        if len(fitting) == 1:
            mappings.setdefault(group.id, fitting[0])
    return replace(placed, mappings=mappings)
