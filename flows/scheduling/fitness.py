"""Which hosts cannot bind a server's ports, by Neutron's agents. Boots and moves share this check.

For a boot it only advises the scheduler, because the bind decides. Nothing binds the ports of a
move before the guest is on its target, so a move goes only to a host that is known to be fit.
No bind checks a trunk's subports either.

A move reads the agents anew, and a boot uses a list that is up to five minutes old.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from flows.model import Constraints
from flows.model.errors import Code, PortError
from flows.model.record import PortKeys, PortRecord
from flows.runtime.context import Run
from flows.scheduling import needs
from flows.scheduling.segments import Need


def without_unfit_hosts(
    run: Run, ports: PortKeys, constraints: Constraints, *, fresh: bool
) -> Constraints:
    record, excluded, reasons = run.record, set(constraints.excluded_hosts), []
    entries = [e for e in run.unit.entries(ports) if not (e.seen and e.seen.bound_by_ironic)]
    subports = _subports(run, entries)
    entries += subports
    kinds = [bool(entry.seen and entry.seen.needs_pci) for entry in entries]
    no_bind_checks = bool(record.move or subports)
    ask = run.retry.until_deadline if no_bind_checks else run.retry.a_few_times
    try:
        wirings = {
            pci: ask(run.network.wiring, pci=pci, fresh=fresh or no_bind_checks)
            for pci in set(kinds)
        }
    except PortError:
        if no_bind_checks:
            raise
        return constraints
    for pci, need in zip(kinds, needs.of_ports(run, entries), strict=True):
        # For a boot on a routed network, the aggregates say the same in fewer words.
        wanted = _physical_networks(need) if no_bind_checks or not need.network.routed else set()
        if unfit := _unfit(run, wirings[pci], wanted) - excluded:
            excluded |= unfit
            reasons.append(f"it can reach network {need.network.label}")
    with_agents = set.intersection(*map(set, wirings.values())) if wirings else set()
    suitable = constraints.suitable_hosts
    # A server on a host with no agent shows that a driver can do without one.
    if record.move and with_agents and (not record.placed or record.placed.host in with_agents):
        suitable = tuple(sorted(set(with_agents if suitable is None else suitable) - excluded))
    reach = reasons and "the server can only run where " + " and ".join(dict.fromkeys(reasons))
    return replace(
        constraints,
        excluded_hosts=tuple(sorted(excluded)),
        suitable_hosts=suitable,
        reason=(constraints.reason if not subports else "") or reach or constraints.reason,
    )


def unfit_for_subports(run: Run, ports: PortKeys) -> Collection[str]:
    """Neutron binds a parent on any host, whatever its subports need."""
    if not any(entry.seen and entry.seen.has_subports for entry in run.unit.entries(ports)):
        return ()
    return without_unfit_hosts(run, ports, Constraints(), fresh=True).excluded_hosts


def _subports(run: Run, entries: Sequence[PortRecord]) -> list[PortRecord]:
    return [
        PortRecord(network_id=port.network_id, owned=False, seen=port, pinned=bool(port.fixed_ips))
        for parent in entries
        if parent.seen and parent.seen.has_subports
        for port in run.retry.until_deadline(run.network.subports, parent.seen.id)
    ]


def _physical_networks(need: Need) -> set[str | None]:
    """A host must map one of these, if there are any."""
    network = need.network
    if not network.routed:
        return {network.physical_network} if network.network_type in ("vlan", "flat") else set()
    stays_on = None if need.flexible else need.segment_id
    return {each.physical_network for each in network.segments if stays_on in (None, each.id)}


def _unfit(
    run: Run, wiring: Mapping[str, frozenset[str] | None], wanted: set[str | None]
) -> set[str]:
    dead = {host for host, names in wiring.items() if names is None}
    wired = {host for host, names in wiring.items() if names and names & wanted}
    if wanted and not wired:  # If not even a dead agent maps it, a driver with no agents binds it.
        mapped = run.retry.until_deadline(run.network.physical_networks, dead).values()
        return set(wiring) if any(names & wanted for names in mapped) else dead
    return wiring.keys() - wired if wanted else dead


def require_one_of(hosts: tuple[str, ...], constraints: Constraints) -> None:
    """The scheduler never sees a forced host, so it must be checked here."""
    suitable = constraints.suitable_hosts
    if all(
        h in constraints.excluded_hosts or (suitable is not None and h not in suitable)
        for h in hosts
    ):
        reason = constraints.reason or "the server can only run where Neutron has an agent"
        raise PortError(Code.NO_VALID_HOST, f"No valid host was found: {reason}.")
