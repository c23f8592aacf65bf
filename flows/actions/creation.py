"""Create the ports that the ledger already lists, and again if one is deleted too early."""

from dataclasses import replace

from flows.actions import cleanup
from flows.checks import nics, quota
from flows.checks import ports as port_checks
from flows.model import markers
from flows.model.errors import Code, PortError, raise_worst
from flows.model.record import PortKeys, PortRecord
from flows.model.resources import NewPort, Port
from flows.runtime.context import Run

# The errors that a repeated create can get because the first one succeeded. Neutron checks the
# quota before the MAC.
_MAY_BE_OUR_OWN = {Code.MAC_IN_USE, Code.OVER_QUOTA, Code.ADDRESS_IN_USE, Code.NO_FREE_ADDRESS}


def create_missing(run: Run, ports: PortKeys) -> PortKeys:
    """Returns the ports' keys, which change for a port that needs another MAC."""
    run.reads.networks_of(run.unit.entries(ports))
    at_once = len(ports)
    while missing := [entry for entry in run.unit.entries(ports) if not entry.seen][:at_once]:
        outcomes = run.in_parallel(
            lambda entry: run.retry.until_deadline(_create, run, entry), missing
        )
        pairs = list(zip(missing, outcomes, strict=True))
        made = (_with_created_port(entry, port) for entry, port in pairs if isinstance(port, Port))
        run.unit.store_later(run.record.with_ports(*made))
        # Neutron counts a create in flight twice, so ports that fit can refuse each other.
        crowded = [each for each in outcomes if len(missing) > 1 and _over_quota(each)]
        at_once = 1 if crowded else at_once
        raise_worst(each for each in outcomes if each not in crowded)
        if collided := [entry for entry, port in pairs if port is None]:
            new_keys = _choose_other_macs(run, collided)
            ports = tuple(new_keys.get(key, key) for key in ports)
        if any(entry.asked for entry in missing):
            run.reads.forget_free_addresses()
    return ports


def make_again(run: Run, ports: PortKeys) -> list[PortRecord]:
    """Replace ports that were deleted before their bind, as by a job that deletes unused ports.

    Each keeps its MAC, by which clean-up finds it after a crash. It gets the server's device_id at
    once, so that the same job leaves it alone.
    """
    for entry in run.unit.entries(ports):
        port = run.retry.until_deadline(_create, run, entry, for_server=True)
        if port is None:
            raise PortError(Code.PORT_NOT_FOUND, f"Port {entry.port.id} has been deleted.")
        record = run.record.with_ports(_replaced(entry, port))
        run.unit.store_now(
            replace(
                record,
                placed=record.placed and record.with_current_groups(record.placed),
                alternates=tuple(map(record.with_current_groups, record.alternates)),
            )
        )
    entries = run.unit.entries(ports)
    run.reads.networks_of(entries)
    if run.record.placed:
        port_checks.require_providers(entries, run.record.placed)
    return entries


def _replaced(entry: PortRecord, port: Port) -> PortRecord:
    """The ids of a port's request groups follow from its id, so note what they were called."""
    renamed = {
        old.id: new.id
        for old in entry.port.resource_request.groups
        for new in port.resource_request.groups
        if old.resources.keys() == new.resources.keys()
    }
    earlier = {old: renamed.get(new, new) for old, new in entry.former_groups.items()}
    return replace(
        entry, seen=port, pinned=bool(entry.asked), floating_ips=(), former_groups=earlier | renamed
    )


def _choose_other_macs(run: Run, collided: list[PortRecord]) -> dict[str, str]:
    entries, new_keys = list(run.record.ports), {}
    for entry in collided:
        index = entries.index(entry)
        entries[index] = replace(entry, mac_address=nics.new_mac(run, entries))
        new_keys[entry.key] = entries[index].key
    cleanup.undo(run, replace(run.record, ports=tuple(entries)), tuple(collided))
    return new_keys


def _with_created_port(entry: PortRecord, port: Port) -> PortRecord:
    """Record the new port. If it was found by its MAC, its user may have given it an address."""
    chosen = port.ip_allocation == "deferred" and bool(port.fixed_ips) and not port.host
    return replace(entry, seen=port, pinned=entry.pinned or chosen)


def _over_quota(outcome: object) -> bool:
    return isinstance(outcome, PortError) and outcome.code is Code.OVER_QUOTA


def _create(run: Run, entry: PortRecord, *, for_server: bool = False) -> Port | None:
    """Create the port and return it. Return None if someone else's port has its MAC."""
    marker = markers.description(run.server)
    try:
        port = run.writes.send(
            run.network.create_port,
            NewPort(
                network_id=entry.network_id,
                project_id=run.record.request.project_id,
                mac_address=entry.mac_address,
                description=marker,
                device_owner=nics.owner_at_creation(run, entry),
                fixed_ips=entry.asked,
                security_groups=entry.security_groups,
                device_id=run.server if for_server or run.on_compute else "",
            ),
        )
    except PortError as error:
        if error.code not in _MAY_BE_OUR_OWN:
            raise
        found = run.network.port_with_mac(entry.network_id, entry.mac_address)
        if not found or found.description != marker:
            if error.code is Code.MAC_IN_USE:
                return None
            raise _error_for_tenant(run, entry, error) from error
        port = port_checks.still_ours(run, replace(entry, seen=found), found)
    run.unit.note(
        "create",
        port=port.id,
        network=port.network_id,
        addresses=tuple(ip.ip_address for ip in port.fixed_ips),
    )
    return port


def _error_for_tenant(run: Run, entry: PortRecord, error: PortError) -> PortError:
    detail = error.detail or error.message
    if error.code is Code.OVER_QUOTA:
        return quota.refusal(run, run.reads.networks[entry.network_id], detail)
    network = run.reads.networks[entry.network_id].label
    addresses = " or ".join(ip.ip_address for ip in entry.asked if ip.ip_address)
    message = {
        Code.ADDRESS_IN_USE: f"Address {addresses} is already in use on network {network}.",
        Code.NO_FREE_ADDRESS: f"Network {network} has no free IP address.",
    }[error.code]
    return PortError(error.code, message, detail)
