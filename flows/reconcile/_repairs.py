"""The writes to the ports and allocations of Nova's servers. Only `apply` calls them."""

from collections.abc import Callable
from dataclasses import replace

from flows.actions import allocations, port_writes
from flows.model import NOVA, Candidate, Constraints, markers
from flows.model.errors import Code, PortError
from flows.model.record import PortRecord
from flows.model.resources import FixedIp, NewPort, Port, PortChange, Resources
from flows.reconcile import allocation_drift, shares
from flows.reconcile.facts import Facts, LostNic, amounts
from flows.reconcile.findings import Action, Finding
from flows.runtime.context import Run
from flows.scheduling.segments import Need, SegmentMatcher, Unfit


def _entry(port: Port) -> PortRecord:
    return PortRecord(network_id=port.network_id, owned=False, seen=port, touched=True, pinned=True)


def _delete_port(run: Run, facts: Facts, finding: Finding) -> None:
    port_writes.delete_port(run, facts.port(finding.port))


def _hand_back(run: Run, facts: Facts, finding: Finding) -> None:
    port = facts.port(finding.port)
    if markers.is_free(port):
        port_writes.refuse_late_binds(run, port)
    else:
        port_writes.unassign(run, _entry(port), port)


def _delete_binding(run: Run, facts: Facts, finding: Finding) -> None:
    _delete_inactive(run, facts.port(finding.port), finding.subject)


def _delete_inactive(run: Run, port: Port, host: str) -> None:
    # This API has no If-Match, and deleting a binding that has become active breaks the port.
    if not any(each.host == host and not each.active for each in run.network.bindings(port.id)):
        raise PortError(Code.CONCURRENT_UPDATE, f"The bindings of port {port.id} have changed.")
    run.writes.send(run.network.delete_binding, port.id, host)
    run.unit.note("delete-binding", port=port.id, host=host)


def _rebind(run: Run, facts: Facts, finding: Finding) -> None:
    _bind(run, facts, facts.port(finding.port), PortChange())


def _bind(run: Run, facts: Facts, port: Port, change: PortChange) -> None:
    host = facts.word.host
    if any(each.host == host for each in facts.inactive.get(port.id, ())):
        _delete_inactive(run, port, host)  # While it exists, the update would hang for minutes.
        return
    mappings = shares.match(facts).mappings(port) if host else {}
    target = Candidate(host=host, mappings=mappings) if host else None
    profile = port_writes.profile_for(port, target)
    if not mappings and (facts.traits or not port.resource_request.groups):
        profile.pop(port_writes.ALLOCATION_KEY, None)  # It may name a provider of another host.
    # Neutron ignores If-Match on a PUT that only repeats the host, so repeat the device_id too.
    change = replace(
        change,
        device_id=run.server,
        host=host,
        profile=None if profile == port.profile else profile,
    )
    port = port_writes.put(run, _entry(port), port, change)
    run.unit.note("bind" if host else "unbind", port=port.id, host=host or None)
    if host:
        port_writes.verify(port, host)


def _readdress(run: Run, facts: Facts, finding: Finding) -> None:
    port = facts.port(finding.port)
    network = run.network.networks([port.network_id], fresh=True)[port.network_id]
    free = run.network.free_addresses([network.id])
    verdict = SegmentMatcher([Need(network=network, port_id=port.id)], free).fit(
        facts.reached or frozenset()
    )
    if isinstance(verdict, Unfit):
        raise verdict
    subnets = tuple(each for choice in verdict if choice for each in choice.subnet_ids)
    old = network.subnets_of(port.fixed_ips)
    _bind(run, facts, port, port_writes.with_addresses(PortChange(), old, subnets))


def restore_port(run: Run, facts: Facts, finding: Finding, attach: Callable[[str], None]) -> None:
    nic = next(each for each in facts.lost if each.id == finding.port)
    if nic.now:  # Nova never detached it, and so would refuse to attach it.
        addresses = _addresses(nic.was) if nic.was and not nic.now.fixed_ips else None
        owner = markers.device_owner(NOVA, facts.word.zone)
        _bind(run, facts, nic.now, PortChange(device_owner=owner, fixed_ips=addresses))
        return
    port = _make_again(run, facts, nic)
    try:
        attach(port.id)
    except PortError as error:
        if run.network.ports([port.id]):
            raise
        # The sweep cannot tell a port that waits for its attach from one that was detached.
        raise PortError(Code.CONCURRENT_UPDATE, f"Port {port.id} has been deleted.") from error


def _make_again(run: Run, facts: Facts, nic: LostNic) -> Port:
    assert nic.was
    # Nova keeps a port that was attached by its id. If it has our marker, the sweep deletes it.
    was, marker = nic.was, markers.RESTORED if nic.owned else markers.RESTORED_FOR_USER
    for port in run.network.ports_marked(marker):  # An earlier repair may have made it.
        same = (port.network_id, port.mac_address) == (was.network_id, was.mac_address)
        if same and markers.is_free(port) and port.project_id == facts.word.project_id:
            return port
    new = NewPort(
        network_id=was.network_id,
        project_id=facts.word.project_id,
        description=marker,
        fixed_ips=_addresses(was),
        security_groups=nic.security_groups or (),
        mac_address=was.mac_address,
        name=was.name,
        vnic_type=was.vnic_type,
    )
    port = run.writes.send(run.network.create_port, new)
    run.unit.note("create", port=port.id, network=port.network_id)
    return port


def _addresses(port: Port) -> tuple[FixedIp, ...]:
    return tuple(
        FixedIp(subnet_id=each.subnet_id) if each.follows_mac else each for each in port.fixed_ips
    )


def _release(run: Run, facts: Facts, finding: Finding) -> None:
    leaked = allocation_drift.leaked(facts, finding.subject)
    _allocate(run, facts, allocations.subtracted(facts.allocation.providers, leaked))


def _allocate(run: Run, facts: Facts, providers: dict[str, Resources]) -> None:
    run.writes.send(run.placement.replace, [replace(facts.allocation, providers=providers)])


def _claim(run: Run, facts: Facts, finding: Finding) -> None:
    if finding.port:
        _claim_guarantee(run, facts, facts.port(finding.port))
        return
    claim, host, root = facts.word.claim, facts.word.host, facts.trees.roots[facts.word.node]
    assert claim
    found = run.placement.candidates(claim.resources, Constraints(), in_tree=root)
    if not found:
        raise PortError(
            Code.CLAIM_REFUSED,
            f"Host {host} has no room for {amounts(claim.resources)}. "
            "Free some resources there, or migrate the server.",
        )
    if found[0].allocations.keys() != {root}:  # It would be a guess at which device the guest has.
        raise PortError(Code.CLAIM_REFUSED, f"{allocation_drift.heal_advice(facts)}.")
    owned = replace(facts.allocation, project_id=claim.project_id, user_id=claim.user_id)
    whole = allocations.added(owned.providers, found[0].allocations)
    _allocate(run, replace(facts, allocation=owned), whole)


def _claim_guarantee(run: Run, facts: Facts, port: Port) -> None:
    lacking = [share for share in shares.match(facts).of(port) if not share.met]
    chosen = {share.group.id: shares.known_provider(facts, share) for share in lacking}
    if open_groups := tuple(share.group for share in lacking if not chosen[share.group.id]):
        wanted = Constraints(groups=open_groups, same_subtree=(port.resource_request.same_subtree,))
        found = run.placement.candidates({}, wanted, in_tree=facts.trees.roots[facts.word.node])
        if not found:
            raise PortError(
                Code.CLAIM_REFUSED,
                f"Host {facts.word.host} cannot give port {port.id} its guaranteed bandwidth or "
                "packet rate. Free some there, or migrate the server.",
            )
        chosen |= found[0].mappings
    held = facts.allocation.providers
    for share in lacking:
        if share.provider and share.held:
            held = allocations.subtracted(held, {share.provider: share.held})
        held = allocations.added(held, {chosen[share.group.id] or "": share.group.resources})
    _allocate(run, facts, held)


BY_ACTION: dict[Action, Callable[[Run, Facts, Finding], None]] = {
    Action.DELETE_BINDING: _delete_binding,
    Action.READDRESS: _readdress,
    Action.REBIND: _rebind,
    Action.SET_ALLOCATION_KEY: _rebind,
    Action.DELETE_PORT: _delete_port,
    Action.HAND_BACK: _hand_back,
    Action.RELEASE: _release,
    Action.CLAIM: _claim,
}
