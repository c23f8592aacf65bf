"""Translate Neutron's errors for port writes. Tenants see these, so name no host or segment."""

from flows.model.errors import Code, PortError
from flows.model.resources import NewPort, Port, PortChange
from flows.runtime.gateways import FailedOnHost
from orchestrator.clients.http import Reply


def gone(reply: Reply, port_id: str) -> PortError:
    return reply.error(Code.PORT_NOT_FOUND, f"Port {port_id} does not exist.")


def changed(reply: Reply, port_id: str) -> PortError:
    return reply.error(Code.CONCURRENT_UPDATE, f"Port {port_id} was changed by someone else.")


def failed_on_host(reply: Reply, port_id: str) -> PortError:
    return FailedOnHost(Code.UNAVAILABLE, f"Neutron failed to bind port {port_id}.", reply.detail)


def of_create(reply: Reply, port: NewPort) -> PortError:
    network = f"network {port.network_id}"
    asked = ", ".join(each.ip_address or f"subnet {each.subnet_id}" for each in port.fixed_ips)
    match reply.kind:
        case "OverQuota":
            return reply.error(
                Code.OVER_QUOTA, f"Project {port.project_id} has used up its quota of ports."
            )
        case "IpAddressGenerationFailure" | "IpAddressGenerationFailureNoMatchingSubnet":
            return reply.error(Code.NO_FREE_ADDRESS, f"There is no free IP address on {network}.")
        case "IpAddressAlreadyAllocated" | "IpAddressInUse":
            return reply.error(Code.ADDRESS_IN_USE, f"Address {asked} is in use on {network}.")
        case "NetworkNotFound":
            return reply.error(Code.NETWORK_NOT_FOUND, f"There is no {network}.")
        case "SecurityGroupNotFound":
            return reply.error(
                Code.SECURITY_GROUP_NOT_FOUND,
                f"A security group does not exist: one of {', '.join(port.security_groups)}.",
            )
        case "PortSecurityAndIPRequiredForSecurityGroups":
            return reply.error(
                Code.SECURITY_GROUP_NOT_APPLICABLE,
                f"Security groups cannot be applied on {network}.",
            )
    if port.fixed_ips and (reply.status == 400 or reply.kind == "SubnetNotFound"):
        return reply.error(Code.ADDRESS_INVALID, f"A port on {network} cannot have {asked}.")
    return reply.refusal()


def of_update(reply: Reply, port: Port, change: PortChange) -> PortError:
    network = f"network {port.network_id}"
    unreachable = reply.error(
        Code.SEGMENT_UNREACHABLE,
        f"Port {port.id} on {network} cannot be reached from where this server can run.",
    )
    if reply.status == 412:
        return changed(reply, port.id)
    match reply.kind:
        case "PortNotFound":
            return gone(reply, port.id)
        case "IpAddressGenerationFailure":
            return reply.error(
                Code.SEGMENT_EXHAUSTED,
                f"There is no free IP address on {network} where this server can run.",
            )
        case (
            "HostNotConnectedToAnySegment"
            | "HostNotCompatibleWithFixedIps"
            | "SubnetNotFound"
            | "IpAddressGenerationFailureNoMatchingSubnet"
        ):
            return unreachable
        case "IpAddressAlreadyAllocated" | "IpAddressInUse":
            return reply.error(
                Code.ADDRESS_IN_USE, f"An address for port {port.id} is in use on {network}."
            )
    if reply.status == 400 and change.dns_name and "dns" in reply.words.lower():
        return reply.error(Code.INVALID_REQUEST, f"{change.dns_name!r} is not a valid DNS name.")
    if reply.status == 400 and change.fixed_ips:
        return unreachable
    if reply.status == 404 and reply.kind == "HTTPNotFound":
        return gone(reply, port.id)
    if reply.status == 500 and change.host:
        return failed_on_host(reply, port.id)
    return reply.refusal()
