"""The writes that put one port where its record says. Each function is one attempt."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from flows.checks import ports as port_checks
from flows.model import Candidate, Stage, State, markers
from flows.model.errors import Code, PortError
from flows.model.record import PortRecord
from flows.model.resources import FixedIp, Net, Port, PortChange, Subnet
from flows.runtime.context import Run
from flows.scheduling import segments
from flows.scheduling.segments import SegmentChoice

LOG = logging.getLogger(__name__)

ALLOCATION_KEY = "allocation"
NOWHERE = "no-host.invalid"
PCI_KEYS = frozenset(
    {
        "pci_slot",
        "pci_vendor_info",
        "physical_network",
        "card_serial_number",
        "vf_num",
        "pf_mac_address",
        "device_mac_address",
    }
)


def read(run: Run, entry: PortRecord) -> Port | None:
    """Raise if a guest has begun to use the port since this run decided what to do."""
    port, known = run.network.ports([entry.port.id]).get(entry.port.id), run.writes.known_active
    used = port and port.status == "ACTIVE" and port.device_id == run.server
    if port and used and known is not None and (port.id, port.host) not in known:
        record = run.record
        stays = record.state is State.COMMITTED and record.entry(entry.key) and record.active
        if not (stays and stays.host == port.host):
            raise PortError(
                Code.UNDECIDED,
                f"Port {port.id} was not changed, because a guest may use it.",
                f"it is ACTIVE on {port.host}",
            )
    return port


def put(
    run: Run, entry: PortRecord, port: Port, change: PortChange, *, as_user: bool = False
) -> Port:
    """Send one PUT. If Neutron reports the port as missing because it has no binding, add one.

    The bindings API takes no If-Match, so a late delete can remove a binding that has since become
    the active one. Only a new binding, even one that fails, makes such a port writable again.
    """
    try:
        changed = run.writes.send(run.network.update_port, port, change, as_user=as_user)
        if not as_user:  # The reply to a user's write is a later read.
            run.writes.addresses.update(set(changed.fixed_ips) - set(port.fixed_ips))
        return changed
    except PortError as error:
        if error.code is not Code.PORT_NOT_FOUND:
            raise
        found = run.network.ports([port.id]).get(port.id)
        if found is None:
            raise
    if found.device_id == run.server and not (found.host or entry.is_reserved(found, run.server)):
        drop_inactive_bindings(run, found)
        profile = profile_for(entry.port, None)  # The user's keys were lost with the binding.
        try:
            run.writes.send(run.network.create_binding, found, change.host or NOWHERE, profile)
        except PortError as refusal:
            if refusal.code is not Code.BINDING_FAILED:
                raise
        run.unit.note("mend-binding", port=port.id)
    raise PortError(Code.CONCURRENT_UPDATE, f"Port {port.id} had lost its binding.")


def can_bind(port: Port, target: Candidate) -> bool:
    return not port.needs_pci or port.id in target.profiles


def profile_for(port: Port, target: Candidate | None) -> dict[str, Any]:
    """Neutron replaces binding:profile whole, so carry over every key that is not the host's."""
    stays = target is not None and target.host == port.host
    hosts_keys = {ALLOCATION_KEY, "migrating_to", *(PCI_KEYS if port.needs_pci else ())}
    profile = {key: value for key, value in port.profile.items() if stays or key not in hosts_keys}
    if target:
        profile.update(target.profiles.get(port.id, {}))
        if providers := {
            group.id: target.mappings[group.id]
            for group in port.resource_request.groups
            if group.id in target.mappings
        }:
            # An older Neutron has one group, which has the port's id, and takes only its provider.
            unnamed = port.id in providers and not port.resource_request.same_subtree
            profile[ALLOCATION_KEY] = providers[port.id] if unnamed else providers
    return profile


def with_addresses(
    change: PortChange, subnets: Iterable[Subnet], new: tuple[str, ...] = ()
) -> PortChange:
    """Replace the port's addresses. A SLAAC address is dropped only if it is in `subnets`."""
    return replace(
        change,
        fixed_ips=tuple(FixedIp(subnet_id=each) for each in new),
        drop_subnets=tuple(each.id for each in subnets if each.automatic),
    )


def give(
    run: Run,
    entry: PortRecord,
    target: Candidate | None,
    choice: SegmentChoice | None,
    *,
    bind: bool,
) -> PortChange:
    """The one PUT that gives the port to the server and, if `bind`, binds it on the target."""
    port, network = entry.port, run.reads.networks[entry.network_id]
    hostname = run.record.request.hostname
    marker = markers.description(run.server)
    description = port.description
    if description in (markers.RESERVED, marker):  # `repair` attaches a port that is RESTORED.
        description = marker if entry.owned else ""
    profile = profile_for(port, target)
    change = PortChange(
        device_id=run.server,
        device_owner=markers.device_owner(run.caller, target.zone if target else None),
        host=target.host if target and bind else "",
        profile=profile if profile != port.profile else None,
        description=description if description != port.description else None,
        dns_name=hostname if port.dns_name is not None and not network.dns_domain else None,
    )
    held = network.subnets_of(port.fixed_ips)
    new = target and entry.owned and not run.record.move
    owner = markers.known_owner(run.caller, target.zone) if target and new else None
    if wrong := segments.misplaced(held, choice.reached if choice else None, owner):
        if entry.pinned:
            raise PortError(Code.SEGMENT_PINNED, "")
        if choice is None:
            return with_addresses(change, wrong, _subnets_for(run, port, owner))
        if not bind:
            return with_addresses(change, held)
        return with_addresses(change, wrong, choice.subnet_ids)
    if choice and not port.fixed_ips and port.ip_allocation == "deferred" and port.host and bind:
        # Neutron picks an address by itself only for a port that has no host yet.
        return with_addresses(change, (), choice.subnet_ids)
    return change


def _subnets_for(run: Run, port: Port, owner: str | None) -> tuple[str, ...]:
    """The subnets that serve this owner, on the segment that the port is on, if any."""
    network = run.reads.networks[port.network_id]
    sets = segments.pools(network, owner).get(network.segment_of(port.fixed_ips) or network.id)
    if sets is None:
        raise PortError(Code.SEGMENT_UNREACHABLE, "")
    picks = segments.pick(sets, run.network.free_addresses([network.id]), Counter())
    if picks is None:
        raise PortError(Code.SEGMENT_EXHAUSTED, "")
    return picks


def put_given(run: Run, entry: PortRecord, port: Port, change: PortChange) -> Port:
    """Send the change from `give`, after the writes that must come before new addresses."""
    network = run.reads.networks[port.network_id]
    readdressed = change.fixed_ips is not None or (
        change.host and port.ip_allocation == "deferred" and not port.fixed_ips
    )
    if readdressed and port.dns_name and network.dns_domain and run.record.request.hostname:
        # Only the user's token can change the records in external DNS. So remove them now. The
        # bind sets the name again, which publishes the new addresses.
        port = put(run, entry, port, PortChange(device_id=run.server, dns_name=""), as_user=True)
    if (
        change.fixed_ips
        and port.device_owner != change.device_owner
        and any(subnet.service_types for subnet in network.subnets)
    ):
        # Neutron checks the service types against the owner that the port had before the PUT.
        owner = PortChange(device_id=run.server, device_owner=change.device_owner)
        port = put(run, entry, port, owner)
    return put(run, entry, port, change)


def applied(port: Port, change: PortChange) -> bool:
    return (
        change.fixed_ips is None
        and change.profile is None
        and change.description is None
        and (port.device_id, port.device_owner, port.host)
        == (change.device_id, change.device_owner, change.host)
        and change.dns_name in (None, port.dns_name)
        and (port.bound or not change.host)
    )


def verify(
    port: Port, host: str, network: Net | None = None, choice: SegmentChoice | None = None
) -> None:
    """Check the port's host, vif_type and addresses.

    Neutron answers 200 even if the bind failed.
    """
    if port.host != host or not port.bound:
        raise PortError(
            Code.BINDING_FAILED,
            f"Port {port.id} could not be bound.",
            f"vif_type is {port.vif_type} on {port.host or 'no host'}",
        )
    if port.ip_allocation == "deferred" and not port.fixed_ips:
        raise PortError(
            Code.BINDING_FAILED, f"Port {port.id} got no address.", "bound, but with no address"
        )
    if (
        network
        and choice
        and segments.misplaced(network.subnets_of(port.fixed_ips), choice.reached, None)
    ):
        raise PortError(
            Code.BINDING_FAILED,
            f"Port {port.id} kept an address that it cannot use.",
            "has an address on a segment that the host does not reach",
        )


def drop_inactive_bindings(run: Run, port: Port, *, but: str | None = None) -> None:
    if not port.device_owner.startswith("compute:"):
        return
    for binding in run.network.bindings(port.id):
        if not binding.active and binding.host != but:
            run.writes.send(run.network.delete_binding, port.id, binding.host)
            run.unit.note("delete-binding", port=port.id, host=binding.host)


def restore(run: Run, entry: PortRecord) -> PortRecord:
    """Bind a port of the server where the record says, or nowhere, and on no other host."""
    record, port = run.record, read(run, entry)
    if port is None or port.device_id != run.server or entry.is_reserved(port, run.server):
        return entry
    entry = port_checks.observed(run, entry, port)
    target, standby = record.active, record.standby
    # Neutron cannot activate a binding of a port that has lost its active one: see `put`.
    if target and port.host not in ("", target.host) and _activate(run, port, target.host):
        port = port_checks.still_ours(run, entry, read(run, entry))
        entry = port_checks.observed(run, entry, port)
    drop_inactive_bindings(run, port, but=standby.host if standby else None)
    host = ""
    if target and (
        port.host == target.host
        or (
            can_bind(port, target)
            and (record.stage is Stage.BIND or record.state is State.COMMITTED)
        )
    ):
        host = target.host
    profile = profile_for(port, target)
    change = PortChange(device_id=run.server, host=host, profile=profile)
    if strip := (entry.bare and target is None and _may_remove_address(run, entry, port)):
        network = run.reads.networks_of([replace(entry, seen=port)])[port.network_id]
        change = with_addresses(change, network.subnets_of(port.fixed_ips))
    if strip or (port.host, port.profile) != (host, profile) or (host and not port.bound):
        port = put(run, entry, port, change)
        run.unit.note("bind" if host else "unbind", port=port.id, host=host or None)
        if host:
            verify(port, host)
    return replace(entry, seen=port, bare=entry.bare and record.move is not None)


def _may_remove_address(run: Run, entry: PortRecord, port: Port) -> bool:
    """Whether to remove an address that only our bind gave the port.

    It would tie the port to a segment that nobody chose.
    """
    return bool(
        port.fixed_ips
        and port.ip_allocation == "deferred"
        and not entry.pinned
        and not run.network.floating_ips([port.id])
    )


def _activate(run: Run, port: Port, host: str) -> bool:
    # A binding that was deactivated is unbound, so it is better to create it again.
    ready = any(
        binding.host == host and not binding.active and binding.vif_type != "unbound"
        for binding in run.network.bindings(port.id)
    )
    if ready:
        run.writes.send(run.network.activate_binding, port.id, host)
        run.unit.note("activate-binding", port=port.id, host=host)
    return ready


def delete(run: Run, entry: PortRecord, *, may_have_twin: bool) -> None:
    """Delete a port that we created, unless somebody has taken it since."""
    port = read(run, entry) if entry.seen else None
    given = bool(entry.seen and markers.is_given(entry.seen, run.server))
    if port and (_is_still_servers(run, entry, port) or not (port.device_id or given)):
        delete_port(run, port)
    # A reserved port that is gone may have been made again.
    if may_have_twin or not (port or given):
        delete_unseen(run, entry)


def _is_still_servers(run: Run, entry: PortRecord, port: Port) -> bool:
    """Another service can have a device with the server's id, but it has its own device_owner."""
    owner = port.device_owner
    return port.device_id == run.server and (
        owner in ("", entry.port.device_owner)
        or owner.startswith("compute:" if run.in_nova else markers.OWNER_PREFIX)
    )


def spare_ports(run: Run, entries: Iterable[PortRecord] = ()) -> list[Port]:
    """The server's reserved ports that the record does not list. Unanswered creates made them.

    An entry of ledger format 0003 or earlier has a MAC, by which its port is found too.
    """
    record = run.record
    found = [
        port
        for port in run.network.ports_of(run.server)
        if markers.is_reserved(port, run.server) and markers.belongs_to(port, run.caller)
    ]
    if macs := {(each.network_id, each.mac_address) for each in entries if each.chose_mac}:
        found += [
            port
            for port in run.network.ports_marked(markers.description(run.server))
            if (port.network_id, port.mac_address) in macs
            and port.device_id in ("", run.server)
            and not port.host
        ]
    known = {entry.seen.id for entry in (*record.ports, *record.owed_ports) if entry.seen}
    project = record.request.project_id
    return [port for port in found if port.project_id == project and port.id not in known]


def delete_unseen(run: Run, entry: PortRecord | None = None) -> None:
    """Delete each port that an unanswered create has made for this entry, or for any entry."""
    for port in spare_ports(run, [entry] if entry else ()):
        if entry is None or port.network_id == entry.network_id:
            delete_port(run, port)


def delete_port(run: Run, port: Port) -> None:
    try:
        run.writes.send(run.network.delete_port, port)
    except PortError as error:
        if error.code is Code.PORT_BLOCKED and port.host and port.device_id == run.server:
            # No guest has it any more, and Open vSwitch will not delete a trunk that is bound.
            drop_inactive_bindings(run, port)
            change = PortChange(device_id=run.server, host="", profile=profile_for(port, None))
            run.writes.send(run.network.update_port, port, change)
            run.unit.note("unbind", port=port.id)
        raise
    run.unit.note("delete", port=port.id, network=port.network_id)


def hand_back(run: Run, entry: PortRecord, *, bind_may_arrive: bool) -> None:
    """Return the user's port as it came, unless it is no longer this server's."""
    port = read(run, entry) if entry.touched else None
    if port and _is_still_servers(run, entry, port):
        # The entry keeps the port as it was, because a lost binding takes the user's profile.
        unassign(run, replace(entry, pinned=port_checks.observed(run, entry, port).pinned), port)
    elif port and bind_may_arrive and markers.is_free(port):
        refuse_late_binds(run, port)


def refuse_late_binds(run: Run, port: Port) -> None:
    """Give a free port a new revision, so that a bind that is still on its way fails its If-Match.

    Otherwise the port could come to a server whose info cache no longer says that it is the user's.
    Nova would delete it with that server. Only a real change moves the revision. A device_owner
    alone does not keep the user from booting with the port meanwhile.
    If we fail between the two writes, the sweep finds the port by that device_owner.
    """
    if not port.device_owner:
        change = PortChange(device_owner=markers.PASSING_OWNER)
        port = run.writes.send(run.network.update_port, port, change)
    run.writes.send(run.network.update_port, port, PortChange(device_owner=""))


def unassign(run: Run, entry: PortRecord, port: Port) -> None:
    """Take the port from the server, if it is still as it was read."""
    network = run.network.networks([port.network_id], fresh=bool(port.dns_name)).get(
        port.network_id
    ) or Net(id="")
    drop_inactive_bindings(run, port)
    profile = profile_for(port, None)
    change = PortChange(
        device_id="", device_owner="", host="", profile=profile if profile != port.profile else None
    )
    name = port.dns_name if entry.named else ""
    if entry.named and port.ip_allocation == "deferred":
        # The user's name was the hostname. It is missing if a bind failed after `put_given`.
        name = name or run.record.request.hostname or ""
    if port.dns_name not in (None, name):
        if network.dns_domain:
            put(run, entry, port, PortChange(device_id=run.server, dns_name=name), as_user=True)
            now = read(run, entry)
            if now is None or now.device_id != run.server:
                return
            entry, port = port_checks.observed(run, entry, now), now
        elif not name:
            change = replace(change, dns_name="")
    if _may_remove_address(run, entry, port):
        change = with_addresses(change, network.subnets_of(port.fixed_ips))
    put(run, entry, port, change)
    run.unit.note("hand-back", port=port.id, network=port.network_id)
    if entry.guessed:
        LOG.warning("Nothing shows who created port %s. Delete it if nobody needs it.", port.id)
