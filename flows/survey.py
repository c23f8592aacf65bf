"""Read what the segment logic needs, no more than once in a run unless it may have changed."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from flows import segments
from flows.errors import Code, PortError
from flows.facts import Net, Port
from flows.job import Job
from flows.record import PortRecord
from flows.segments import Need


def networks(job: Job, ids: Collection[str], *, fresh: bool = False) -> dict[str, Net]:
    if wanted := sorted(set(ids) if fresh else set(ids) - job.networks.keys()):
        found = job.insist(job.network.networks, wanted, fresh=fresh)
        for network_id in wanted:
            if network_id not in found:
                raise no_such_network(network_id)
        job.networks.update(found)
    return job.networks


def no_such_network(network_id: str) -> PortError:
    return PortError(Code.NETWORK_NOT_FOUND, f"Network {network_id} could not be found.")


def networks_of(job: Job, entries: Sequence[PortRecord]) -> dict[str, Net]:
    """These ports' networks, read again if a port shows that the cached one is out of date."""
    found = networks(job, [entry.network_id for entry in entries])

    def outdated(port: Port) -> bool:
        network = found[port.network_id]
        return any(network.subnet(ip.subnet_id) is None for ip in port.fixed_ips) or (
            port.ip_allocation == "deferred" and not network.routed
        )

    return networks(
        job,
        [entry.network_id for entry in entries if entry.seen and outdated(entry.seen)],
        fresh=True,
    )


def needs(job: Job, entries: Sequence[PortRecord]) -> list[Need]:
    found = networks_of(job, entries)
    moving = job.ledger.record is not None and job.record.move is not None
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
            )
        )
    return result


def free(job: Job, wanted: Sequence[Need]) -> segments.Free:
    if job.free is None:
        ids = sorted({need.network.id for need in wanted if need.flexible})
        if not ids:
            return {}
        job.free = job.insist(job.network.free_addresses, ids)
    return job.free


def forget(job: Job) -> None:
    """Caches only advise: read networks and free addresses again before refusing."""
    job.free = None
    networks(job, [key for key, network in job.networks.items() if network.routed], fresh=True)


def usable(job: Job, entries: Sequence[PortRecord]) -> tuple[list[Need], list[set[str] | None]]:
    """Each port's need, and the segments that can serve it."""

    def ask() -> tuple[list[Need], list[set[str] | None]]:
        wanted = needs(job, entries)
        return wanted, segments.usable(wanted, free(job, wanted))

    try:
        return ask()
    except PortError as error:
        if error.code is not Code.NO_FREE_ADDRESS:
            raise
    forget(job)
    return ask()


def still_ours(job: Job, entry: PortRecord, port: Port | None) -> Port:
    if port is None:
        raise PortError(Code.PORT_NOT_FOUND, f"Port {entry.port.id} has been deleted.")
    if port.device_id not in ("", job.server):
        raise PortError(Code.PORT_IN_USE, f"Port {port.id} has been taken by another device.")
    return port


def observed(job: Job, entry: PortRecord, port: Port) -> PortRecord:
    """The entry with a newer reading. An address that we did not put there is the user's choice."""
    before = entry.port
    changed = bool(port.fixed_ips) and set(port.fixed_ips) != set(before.fixed_ips)
    # Each write of ours that gives an address sets device_id too.
    ours = port.device_id == job.server and (
        port.host != before.host
        or job.doubt
        or any(debt.key == entry.key for debt in job.record.debts)
    )
    return replace(entry, seen=port, pinned=entry.pinned or (changed and not ours))


def with_floating_ips(job: Job, entries: Sequence[PortRecord]) -> list[PortRecord]:
    found = job.insist(
        job.network.floating_ips, [entry.port.id for entry in entries if entry.port.fixed_ips]
    )
    return [
        replace(entry, floating_ips=tuple(ip for ip in found if ip.port_id == entry.port.id))
        for entry in entries
    ]


def reread_ports(job: Job) -> None:
    """Fails if one has been deleted or taken."""
    entries = job.ports
    found = job.insist(job.network.ports, [entry.port.id for entry in entries])
    entries = [
        observed(job, entry, still_ours(job, entry, found.get(entry.port.id))) for entry in entries
    ]
    job.keep(job.record.with_ports(*with_floating_ips(job, entries)))
