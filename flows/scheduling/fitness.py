"""Which hosts cannot bind a server's ports, by Neutron's agents. Boots and moves share this check.

For a boot it only advises the scheduler, because the bind decides. Nothing binds the ports of a
move before the guest is on its target, so a move goes only to a host that is known to be fit.
"""

from dataclasses import replace

from flows.model import Constraints
from flows.model.errors import Code, PortError
from flows.model.record import PortKeys
from flows.runtime.context import Run
from flows.scheduling import needs
from flows.scheduling.segments import Need


def without_unfit_hosts(
    run: Run, ports: PortKeys, constraints: Constraints, *, fresh: bool
) -> Constraints:
    entries = [e for e in run.unit.entries(ports) if not (e.seen and e.seen.bound_by_ironic)]
    kinds = [bool(entry.seen and entry.seen.needs_pci) for entry in entries]
    record, excluded, reasons = run.record, set(constraints.excluded_hosts), []
    ask = run.retry.until_deadline if record.move else run.retry.a_few_times
    try:
        wirings = {pci: ask(run.network.wiring, pci=pci, fresh=fresh) for pci in set(kinds)}
    except PortError:
        if record.move:
            raise
        return constraints
    for pci, need in zip(kinds, needs.of_ports(run, entries), strict=True):
        wanted = _physical_networks(need, moving=record.move is not None)
        wiring = wirings[pci]
        unfit = {host for host, names in wiring.items() if names is None}
        # If no agent maps the network, a driver that has no agents binds it.
        if any(names and names & wanted for names in wiring.values()):
            unfit.update(host for host, names in wiring.items() if not (names and names & wanted))
        if unfit - excluded:
            excluded |= unfit
            reasons.append(f"network {need.network.label}")
    with_agents = set.intersection(*map(set, wirings.values())) if wirings else set()
    suitable = constraints.suitable_hosts
    # A server on a host with no agent shows that a driver can do without one.
    if record.move and with_agents and (not record.placed or record.placed.host in with_agents):
        suitable = tuple(sorted(set(with_agents if suitable is None else suitable) - excluded))
    reach = " and ".join(dict.fromkeys(reasons))
    return replace(
        constraints,
        excluded_hosts=tuple(sorted(excluded)),
        suitable_hosts=suitable,
        reason=constraints.reason
        or (reach and f"the server can only run where it can reach {reach}"),
    )


def _physical_networks(need: Need, *, moving: bool) -> set[str | None]:
    """A host must map one of these, if there are any.

    For a boot on a routed network, the aggregates say that in fewer words.
    """
    network = need.network
    if not network.routed:
        return {network.physical_network} if network.network_type in ("vlan", "flat") else set()
    stays_on = None if need.flexible else need.segment_id
    return {s.physical_network for s in network.segments if moving and stays_on in (None, s.id)}


def require_one_of(hosts: tuple[str, ...], constraints: Constraints) -> None:
    """The scheduler never sees a forced host, so it must be checked here."""
    suitable = constraints.suitable_hosts
    if all(
        h in constraints.excluded_hosts or (suitable is not None and h not in suitable)
        for h in hosts
    ):
        reason = constraints.reason or "the server can only run where Neutron has an agent"
        raise PortError(Code.NO_VALID_HOST, f"No valid host was found: {reason}.")
