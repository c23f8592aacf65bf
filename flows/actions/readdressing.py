"""Change a port's addresses with the help of a keeper. Each function can be run again.

Neutron cannot pass an address from one port to another in one write. So an address is free between
two calls, and if another port takes it just then, ours gets another one in the same subnet.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from flows.checks import new_addresses
from flows.model import keepers
from flows.model.errors import Code, PortError
from flows.model.keepers import Change, Keeper, Note
from flows.model.resources import FixedIp, Net, NewPort, Port, PortChange
from flows.runtime.context import Run
from flows.runtime.gateways import Network

LOG = logging.getLogger(__name__)


def find(neutron: Network, server: str | None = None) -> list[Keeper]:
    """The keepers of one server or of all, each with the port that it serves."""
    listed = keepers.among(neutron.ports_marked(keepers.DESCRIPTION))
    found = [each for each in listed if server in (None, each.note.server)]
    ports = neutron.ports({each.note.port_id for each in found} - {""})
    return [replace(each, port=ports.get(each.note.port_id)) for each in found]


def reserve(run: Run, changes: Sequence[Change], request: str, *, at_once: bool = False) -> None:
    """Make a keeper for each change. The sweep deletes those that no move accepts."""
    read = run.retry.a_few_times
    ports = read(run.network.ports, [each.port_id for each in changes])
    networks = run.reads.load_networks([each.network_id for each in changes], fresh=True)
    for change in changes:
        if (port := ports.get(change.port_id)) is None or port.device_id != run.server:
            raise PortError(Code.PORT_NOT_FOUND, f"The server has lost port {change.port_id}.")
        if lost := read(new_addresses.losses, run.network, port, networks[port.network_id], change):
            raise PortError(Code.UNSUPPORTED, f"The address cannot change: {'; '.join(lost)}.")
    for change in changes:
        create(run, change, request, at_once=at_once)


def create(run: Run, change: Change, request: str, *, at_once: bool = False) -> Port:
    now = run.system.now()
    note = Note(**asdict(change), server=run.server, request=request, made_at=now, at_once=at_once)
    new = NewPort(
        network_id=change.network_id,
        project_id="",
        name=f"keeper-for-{run.server}",
        description=keepers.DESCRIPTION,
        device_owner=change.owner,  # A subnet with service types serves only such an owner.
        fixed_ips=tuple(FixedIp(subnet_id=each) for each in change.take),
        profile=note.profile,
    )
    return run.writes.send(run.network.create_port, new)


def write(run: Run, keeper: Keeper, note: Note) -> Keeper:
    if note == keeper.note:
        return keeper
    # Neutron checks If-Match only if the PUT has more than a binding.
    change = PortChange(profile=note.profile, description=keepers.DESCRIPTION)
    run.writes.send(run.network.update_port, keeper.own, change)
    return replace(keeper, own=_read(run, keeper.own), note=note)


def swap(run: Run, keeper: Keeper, *, back: bool, migration: str = "") -> None:
    """Give the port its new addresses, or its old ones again. No guest may be using it.

    The port is left unbound, for Nova or the reconciler to bind.
    """
    port, note = keeper.port, keeper.note
    assert port
    network = run.reads.load_networks([port.network_id], fresh=True)[port.network_id]
    leave = note.take if back else note.leave
    if keeper.port_is_on(leave):
        leaving = {ip.subnet_id: ip.ip_address for ip in port.fixed_ips if ip.subnet_id in leave}
        if not back:
            old_owner = note.old_owner or port.device_owner
            note = replace(note, old=leaving, old_owner=old_owner, migration=migration)
        keeper = _take_names(run, keeper, note, network, leaving)
        owner = note.old_owner if back else note.owner
        wanted = note.old if back else dict.fromkeys(note.take, "")
        staying = [each for each in port.fixed_ips if each.subnet_id not in leave]
        port = _with_owner(run, _unchanged(run, port), network, owner)
        own = _with_owner(run, keeper.own, network, note.old_owner)
        keeper = replace(keeper, own=_set(run, own, network, {}))
        try:
            _set(run, port, network, wanted, staying)
        except PortError as error:
            if error.code is not Code.ADDRESS_IN_USE:
                raise
            LOG.warning("Another port has taken the old address of port %s.", port.id)
            _set(run, port, network, dict.fromkeys(wanted, ""), staying)
        run.unit.note("readdress", port=port.id, network=network.id)
    if not (back or keeper.own.fixed_ips):
        try:
            keeper = replace(keeper, own=_set(run, keeper.own, network, note.old))
        except PortError as error:
            if error.retryable:
                raise
            LOG.warning("The old address of port %s cannot be kept. %s", port.id, error.message)
    try:
        give_names_back(run, keeper)
    except PortError as error:  # The guest can start without them.
        LOG.warning("The sweep will give port %s its names back. %s", port.id, error.message)


def _take_names(
    run: Run, keeper: Keeper, note: Note, network: Net, leaving: Mapping[str, str]
) -> Keeper:
    """Neutron will not remove an address to which a floating IP points.

    And only the user's token can change the records in external DNS.
    """
    port = keeper.port
    assert port
    links = run.network.floating_links(port.id)
    floating = [each.id for each in links if each.fixed_ip_address in leaving.values()]
    name = port.dns_name if network.dns_domain else ""
    owed = sorted({*note.floating, *floating})
    keeper = write(run, keeper, replace(note, floating=owed, dns_name=name or note.dns_name))
    for each in floating:
        run.writes.send(run.network.link_floating_ip, each, port.id, linked=False)
    if name:
        change = PortChange(dns_name="")
        run.writes.send(run.network.update_port, _unchanged(run, port), change, as_user=True)
    return keeper


def give_names_back(run: Run, keeper: Keeper) -> Keeper:
    """Give the port its floating IPs and its DNS name, unless their user has changed them since."""
    note = keeper.note
    if keeper.port:
        for each in note.floating:
            run.writes.send(run.network.link_floating_ip, each, note.port_id, linked=True)
        if note.dns_name and not (port := _read(run, keeper.port)).dns_name:
            change = PortChange(dns_name=note.dns_name)
            run.writes.send(run.network.update_port, port, change, as_user=True)
    if note.floating or note.dns_name:
        keeper = replace(keeper, own=_read(run, keeper.own))
    return write(run, keeper, replace(note, floating=[], dns_name=""))


def _read(run: Run, port: Port) -> Port:
    """The revision in the reply to a PUT can be out of date."""
    if (found := run.network.ports([port.id]).get(port.id)) is None:
        raise PortError(Code.CONCURRENT_UPDATE, f"Port {port.id} has been deleted.")
    return found


def _unchanged(run: Run, port: Port) -> Port:
    """The port with its present revision, if all that the decision rested on is still true."""
    now = _read(run, port)
    same = (now.device_id, now.host, now.fixed_ips) == (port.device_id, port.host, port.fixed_ips)
    if not same or now.status == "ACTIVE" != port.status:
        raise PortError(Code.CONCURRENT_UPDATE, f"Port {port.id} was changed by someone else.")
    return now


def _with_owner(run: Run, port: Port, network: Net, owner: str) -> Port:
    """Neutron checks the service types against the owner that the port had before the PUT."""
    if port.device_owner == owner or not any(each.service_types for each in network.subnets):
        return port
    run.writes.send(run.network.update_port, port, PortChange(device_owner=owner))
    return _read(run, port)


def _set(
    run: Run, port: Port, network: Net, wanted: Mapping[str, str], staying: Sequence[FixedIp] = ()
) -> Port:
    """`wanted` has an address for each subnet, or "" for any address in it."""
    automatic = {each.id for each in network.subnets if each.automatic}
    new = [FixedIp(subnet_id=k, ip_address="" if k in automatic else v) for k, v in wanted.items()]
    gone = [each.subnet_id for each in port.fixed_ips if each not in staying]
    change = PortChange(
        device_id=port.device_id,
        host="",
        fixed_ips=(*staying, *new),
        drop_subnets=tuple(key for key in gone if key in automatic and key not in wanted),
    )
    return run.writes.send(run.network.update_port, port, change)
