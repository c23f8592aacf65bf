"""MISSING_PORT: a server has lost a NIC that its user did not detach. Repair is manual."""

import ipaddress
import shlex
from collections.abc import Iterator

from flows.model import NOVA, markers
from flows.model.resources import Port
from orchestrator.clients.servers import Server
from orchestrator.tools.audit.case import Case, LostNic
from orchestrator.tools.audit.finding import Finding, Kind

ACTION = "restore-port"


def find(case: Case) -> Iterator[Finding]:
    if not (case.server and case.server.launched_at):
        return
    for nic in sorted(case.lost, key=lambda nic: _command_order(case, nic)):
        yield case.finding(
            Kind.MISSING_PORT,
            nic.id,
            expected=_describe(nic.was) if nic.was else "a NIC",
            actual="the port is not attached" if nic.now else "the port is deleted",
            action=ACTION,
            manual=_restore_command(case.server, nic),
        )
    known = [nic.was or nic.now for nic in case.lost]
    for mac in sorted(
        case.macs_without_port - {port.mac_address.lower() for port in known if port}
    ):
        yield case.finding(
            Kind.MISSING_PORT,
            subject=mac,
            expected=f"a NIC with MAC {mac}",
            actual="Nova lists it, but the server has no such port",
            action=ACTION,
            manual=f"openstack server show {case.id}  # the ledger has no history of this NIC; "
            "attach a port with its MAC and the addresses that Nova shows",
        )


def _command_order(case: Case, nic: LostNic) -> int:
    """Return the position of this NIC's command in the order in which the commands must run.

    An attach removes any detached port from Nova's cache. Nova then forgets that the user created
    that port, so ports that are still in the cache come first. For a port that is not in the cache,
    Nova notices `port set` only if the cache is not empty, so those ports come last.
    """
    if nic.now is None:
        return 1
    return 0 if case.lists(nic.now) else 2


def _describe(port: Port) -> str:
    addresses = ", ".join(each.ip_address for each in port.fixed_ips)
    return f"a NIC with MAC {port.mac_address}" + (f" and {addresses}" if addresses else "")


def _restore_command(server: Server, nic: LostNic) -> str:
    was, now = nic.was, nic.now
    if now and now.device_id:
        return f"{shlex.join(['openstack', 'port', 'show', now.id])}  # another device has it now"
    if now:
        # Nova never detached the port. It still has a record of it, and so refuses to attach it.
        words = ["openstack", "port", "set", "--device", server.id]
        words += ["--device-owner", markers.device_owner(NOVA, server.zone)]
        words += ["--host", server.host] if server.host else []
        words += _addresses(was) if was and not now.fixed_ips else []
        warning = "if Nova no longer lists this NIC, it will delete the port with the server"
        return f"{shlex.join([*words, now.id])}  # {warning}"
    if not was:
        history = shlex.join(["portctl", "history", "--port", nic.id])
        return f"{history}  # the ledger does not have its MAC; attach a new port on its network"
    words = ["openstack", "port", "create", "--project", server.project_id]
    words += ["--network", was.network_id, "--mac-address", was.mac_address, *_addresses(was)]
    words += ["--vnic-type", was.vnic_type] if was.vnic_type != "normal" else []
    words += [word for each in nic.security_groups for word in ("--security-group", each)]
    words += ["-f", "value", "-c", "id", "--", was.name or f"restored-{was.id}"]
    return f'port=$({shlex.join(words)}) && openstack server add port {server.id} "$port"'


def _addresses(port: Port) -> list[str]:
    words = []
    for each in port.fixed_ips:
        # Neutron derives a SLAAC address from the MAC, and refuses a request for one.
        derived = ipaddress.ip_address(each.ip_address).packed[11:13] == b"\xff\xfe"
        address = "" if derived else f",ip-address={each.ip_address}"
        words += ["--fixed-ip", f"subnet={each.subnet_id}{address}"]
    return words
