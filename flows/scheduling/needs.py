"""What a server's ports ask of a host, and the segments that can serve each of them."""

from collections.abc import Sequence

from flows.model.errors import Code, PortError
from flows.model.record import PortRecord
from flows.runtime.context import Run
from flows.scheduling import segments
from flows.scheduling.segments import Need


def of_ports(run: Run, entries: Sequence[PortRecord]) -> list[Need]:
    found = run.reads.networks_of(entries)
    moving = run.unit.current is not None and run.record.move is not None
    result = []
    for entry in entries:
        network, port = found[entry.network_id], entry.seen
        addresses = port.fixed_ips if port else entry.asked
        result.append(
            Need(
                network=network,
                segment_id=network.segment_of(addresses),
                pinned=entry.pinned or bool(entry.floating_ips) or moving,
                wants_address=not port or bool(addresses) or port.ip_allocation == "deferred",
                port_id=port.id if port else None,
                subnets=network.subnets_of(addresses),
                new=entry.owned and not moving,
            )
        )
    return result


def with_free_addresses(
    run: Run, entries: Sequence[PortRecord]
) -> tuple[list[Need], segments.Free]:
    flexible = [need.network.id for need in of_ports(run, entries) if need.flexible]
    most = len(entries) * run.record.request.batch_size
    free = run.reads.free_addresses(flexible, most)  # This may find a network's new subnet.
    return of_ports(run, entries), free


def usable_segments(
    run: Run, entries: Sequence[PortRecord]
) -> tuple[list[Need], list[set[str] | None]]:
    """Each port's need, and the segments that can serve it. Raises NO_FREE_ADDRESS."""

    def ask() -> tuple[list[Need], list[set[str] | None]]:
        wanted, free = with_free_addresses(run, entries)
        return wanted, segments.usable(wanted, free)

    try:
        return ask()
    except PortError as error:
        if error.code is not Code.NO_FREE_ADDRESS:
            raise
    run.reads.refresh()
    return ask()
