"""We write as the service, so these are the checks that the user would have met."""

from collections.abc import Collection, Sequence

from flows import markers, survey
from flows.errors import Code, PortError
from flows.facts import Net, Port
from flows.job import Job
from flows.model import Nic, Request


def check_project(job: Job, request: Request, owners: Collection[str]) -> None:
    """Neutron makes ports for any string. One that owns something is taken to be a project."""
    if request.project_id in owners or request.rights.any_network:
        return
    if not job.insist(job.site.project_exists, request.project_id):
        raise PortError(Code.PROJECT_NOT_FOUND, f"Project {request.project_id} could not be found.")


def check_port(request: Request, port_id: str, port: Port | None) -> Port:
    if port is None:
        raise PortError(Code.PORT_NOT_FOUND, f"Port {port_id} could not be found.")
    if port.project_id != request.project_id:
        raise PortError(
            Code.PORT_NOT_USABLE, f"Port {port_id} does not belong to project {request.project_id}."
        )
    if (
        port.device_id
        or port.description.startswith(markers.DESCRIPTION_PREFIX)
        or port.device_owner.startswith(("network:", "trunk:"))
    ):
        raise PortError(Code.PORT_IN_USE, f"Port {port_id} is in use.")
    if port.dns_name and request.hostname and port.dns_name != request.hostname.lower():
        raise PortError(
            Code.PORT_NOT_USABLE,
            f"Port {port_id} has the DNS name {port.dns_name}, "
            f"which is not the server's, {request.hostname}.",
        )
    return port


def check_networks(job: Job, request: Request, wanted: Sequence[tuple[Nic, Net]]) -> None:
    rights, project = request.rights, request.project_id
    # Who owns a network never changes, but who it is shared with does, so that is read each time.
    unsure = {
        network.id
        for nic, network in wanted
        if (network.external and not rights.external_network)
        or not (nic.port_id or rights.any_network or network.project_id == project)
    }
    shared = job.insist(job.network.shared_with, "network", project, sorted(unsure))
    for nic, network in wanted:
        if network.id in unsure - shared:
            if not network.external:
                raise survey.no_such_network(network.id)
            if not rights.external_network:
                raise PortError(
                    Code.NETWORK_FORBIDDEN,
                    "It is not allowed to create an interface "
                    f"on external network {network.label}.",
                )
        if nic.fixed_ips and not rights.any_address and network.project_id != project:
            raise PortError(
                Code.NETWORK_FORBIDDEN,
                f"Only the owner of network {network.label} "
                f"may choose the address {nic.fixed_ips[0]}.",
            )


def security_groups(job: Job, request: Request, networks: Collection[Net]) -> tuple[str, ...]:
    """Their ids. `default` alone is left to Neutron, which adds it where it can apply."""
    names = () if request.security_groups == ("default",) else request.security_groups
    for network in networks:
        if network.port_security_enabled and not network.subnets:
            raise PortError(
                Code.SECURITY_GROUP_NOT_APPLICABLE,
                f"Network {network.label} needs a subnet to apply security groups.",
            )
        if names and not network.port_security_enabled:
            raise PortError(
                Code.SECURITY_GROUP_NOT_APPLICABLE,
                f"Network {network.label} has port security off, so security group "
                f"{names[0]} cannot be applied.",
            )
    if not names:
        return ()
    groups = job.insist(job.network.security_groups, project_id=request.project_id)
    if any(name not in groups and name not in groups.values() for name in names):
        shared = job.insist(job.network.shared_with, "security_group", request.project_id)
        groups |= job.insist(job.network.security_groups, ids=sorted(shared))
    return tuple(dict.fromkeys(_group_id(name, groups) for name in names))


def _group_id(name: str, groups: dict[str, str]) -> str:
    matches = [name] if name in groups else [key for key, each in groups.items() if each == name]
    if not matches:
        raise PortError(Code.SECURITY_GROUP_NOT_FOUND, f"Security group {name} could not be found.")
    if len(matches) > 1:
        raise PortError(
            Code.INVALID_REQUEST, f"Several security groups are named {name}; give an id."
        )
    return matches[0]
