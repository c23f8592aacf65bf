"""The writes that put one port where its record says. Each function is one attempt."""

from dataclasses import replace
from typing import Any

from flows import markers, survey
from flows.errors import Code, PortError
from flows.facts import FixedIp, Net, Port, PortChange
from flows.job import Job
from flows.model import Candidate, Stage, State
from flows.record import PortRecord
from flows.segments import Spot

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


def read(job: Job, entry: PortRecord) -> Port | None:
    return job.network.ports([entry.port.id]).get(entry.port.id)


def put(
    job: Job, entry: PortRecord, port: Port, change: PortChange, *, as_user: bool = False
) -> Port:
    """One PUT. If Neutron calls the port missing because its binding is, that is mended.

    The bindings API takes no If-Match, so a late delete can remove a binding that has since become
    the active one. Only a new binding, even one that fails, makes such a port writable again.
    """
    try:
        return job.write(job.network.update_port, port, change, as_user=as_user)
    except PortError as error:
        if error.code is not Code.PORT_NOT_FOUND:
            raise
        found = job.network.ports([port.id]).get(port.id)
        if found is None:
            raise
    if found.device_id == job.server and not found.host:
        drop_inactive_bindings(job, found)
        profile = profile_for(entry.port, None)  # The user's keys went with the binding.
        try:
            job.write(job.network.create_binding, found, change.host or NOWHERE, profile)
        except PortError as refusal:
            if refusal.code is not Code.BINDING_FAILED:
                raise
        job.note("mend-binding", port=port.id)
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
            profile[ALLOCATION_KEY] = providers
    return profile


def _without_addresses(
    change: PortChange, port: Port, network: Net, new: tuple[str, ...] = ()
) -> PortChange:
    subnets = (network.subnet(ip.subnet_id) for ip in port.fixed_ips)
    return replace(
        change,
        fixed_ips=tuple(FixedIp(subnet_id=each) for each in new),
        drop_subnets=tuple(each.id for each in subnets if each and each.automatic),
    )


def give(
    job: Job, entry: PortRecord, target: Candidate | None, spot: Spot | None, *, bind: bool
) -> PortChange:
    """The one PUT that gives the port to the server and, if `bind`, binds it on the target."""
    port, network = entry.port, job.networks[entry.network_id]
    hostname = job.record.request.hostname
    # No ledger lists a port that a compute has made, so it keeps the marker.
    marked = port.description == markers.description(job.server)
    profile = profile_for(port, target)
    change = PortChange(
        device_id=job.server,
        device_owner=markers.device_owner(job.caller, target.zone if target else None),
        host=target.host if target and bind else "",
        profile=profile if profile != port.profile else None,
        description="" if marked and not job.on_compute else None,
        dns_name=hostname if port.dns_name is not None and not network.dns_domain else None,
    )
    if spot is None:
        return change
    current = network.segment_of(port.fixed_ips)
    if current and current != spot.segment_id:
        if entry.pinned:
            raise PortError(Code.SEGMENT_PINNED, "")
        return _without_addresses(change, port, network, spot.subnet_ids if bind else ())
    if not port.fixed_ips and port.ip_allocation == "deferred" and port.host and bind:
        # Neutron allocates unasked only to a port that has no host yet.
        return _without_addresses(change, port, network, spot.subnet_ids)
    return change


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


def verify(port: Port, host: str, network: Net | None = None, spot: Spot | None = None) -> None:
    """A 200 is not success."""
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
    if network and spot and len({network.segment_of([ip]) for ip in port.fixed_ips} - {None}) > 1:
        raise PortError(
            Code.BINDING_FAILED,
            f"Port {port.id} kept an address that it cannot use.",
            "has addresses on two segments",
        )


def drop_inactive_bindings(job: Job, port: Port, *, but: str | None = None) -> None:
    if not port.device_owner.startswith("compute:"):
        return
    for binding in job.network.bindings(port.id):
        if not binding.active and binding.host != but:
            job.write(job.network.delete_binding, port.id, binding.host)
            job.note("delete-binding", port=port.id, host=binding.host)


def restore(job: Job, entry: PortRecord) -> PortRecord:
    """Bind a port of the server where the record says, or nowhere, and on no other host."""
    record, port = job.record, read(job, entry)
    if port is None or port.device_id != job.server:
        return entry
    target, standby = record.active, record.standby
    # Neutron cannot activate a binding of a port that has lost its active one: see `put`.
    if target and port.host not in ("", target.host) and _activate(job, port, target.host):
        port = survey.still_ours(job, entry, read(job, entry))
    drop_inactive_bindings(job, port, but=standby.host if standby else None)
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
    change = PortChange(device_id=job.server, host=host, profile=profile)
    if strip := (entry.bare and target is None and _is_ours_to_strip(job, entry, port)):
        network = survey.networks_of(job, [replace(entry, seen=port)])[port.network_id]
        change = _without_addresses(change, port, network)
    if strip or (port.host, port.profile) != (host, profile) or (host and not port.bound):
        port = put(job, entry, port, change)
        job.note("bind" if host else "unbind", port=port.id, host=host or None)
        if host:
            verify(port, host)
    return replace(entry, seen=port, bare=entry.bare and record.move is not None)


def _is_ours_to_strip(job: Job, entry: PortRecord, port: Port) -> bool:
    """An address that only our bind gave it would tie the port to a rack that nobody chose."""
    return bool(
        port.fixed_ips
        and port.ip_allocation == "deferred"
        and not entry.pinned
        and not job.network.floating_ips([port.id])
    )


def _activate(job: Job, port: Port, host: str) -> bool:
    # A binding that was once deactivated has lost its wiring, and is better made anew.
    ready = any(
        binding.host == host and not binding.active and binding.vif_type != "unbound"
        for binding in job.network.bindings(port.id)
    )
    if ready:
        job.write(job.network.activate_binding, port.id, host)
        job.note("activate-binding", port=port.id, host=host)
    return ready


def delete(job: Job, entry: PortRecord, *, by_mac: bool) -> None:
    """Delete a port that we created, unless somebody has taken it since."""
    port = read(job, entry) if entry.seen else None
    if port and (port.device_id == job.server or not (port.device_id or entry.port.device_id)):
        _delete(job, port)
    elif not port and (by_mac or not entry.seen):
        delete_unseen(job, entry)


def delete_unseen(job: Job, entry: PortRecord) -> None:
    """Delete what an unanswered create has made: the port, or its twin once the port has gone."""
    port = job.network.port_with_mac(entry.network_id, entry.mac_address)
    if (
        port
        and not (entry.seen and entry.seen.id == port.id)
        and port.description == markers.description(job.server)
        and port.device_id in ("", job.server)
    ):
        _delete(job, port)


def _delete(job: Job, port: Port) -> None:
    try:
        job.write(job.network.delete_port, port)
    except PortError as error:
        if error.code is Code.PORT_BLOCKED and port.host and port.device_id == job.server:
            # No guest has it any more, and Open vSwitch will not delete a trunk that is bound.
            drop_inactive_bindings(job, port)
            change = PortChange(device_id=job.server, host="", profile=profile_for(port, None))
            job.write(job.network.update_port, port, change)
            job.note("unbind", port=port.id)
        raise
    job.note("delete", port=port.id, network=port.network_id)


def hand_back(job: Job, entry: PortRecord) -> None:
    """Return the user's port as it came, unless it is no longer this server's."""
    port = read(job, entry) if entry.touched else None
    if port is None or port.device_id != job.server:
        return
    network = job.network.networks([port.network_id]).get(port.network_id) or Net(id="")
    drop_inactive_bindings(job, port)
    profile = profile_for(port, None)
    change = PortChange(
        device_id="", device_owner="", host="", profile=profile if profile != port.profile else None
    )
    if port.dns_name and not entry.named:
        if network.dns_domain:
            put(job, entry, port, PortChange(device_id=job.server, dns_name=""), as_user=True)
            port = read(job, entry)
            if port is None or port.device_id != job.server:
                return
        else:
            change = replace(change, dns_name="")
    if _is_ours_to_strip(job, entry, port):
        change = _without_addresses(change, port, network)
    put(job, entry, port, change)
    job.note("hand-back", port=port.id, network=port.network_id)
