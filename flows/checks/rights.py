"""Check what Neutron cannot: it judges only a port that is created with the user's token."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from flows.model import Nic, Request, Rights
from flows.model.errors import Code, LeaseLost, PortError
from flows.model.resources import Net, Port
from flows.runtime.context import Run
from flows.runtime.reads import no_such_network


def wait_for_caller(run: Run) -> None:
    """Leave an operation that recovery has taken over for its caller's repeat, or its deadline.

    The caller may have sent a token, which is never stored. The service must not act in its place.
    """
    if run.writes.unattended:
        raise LeaseLost(run.id)


def check_project(run: Run, request: Request, owners: Collection[str]) -> None:
    """Check that the project exists, because Neutron accepts any string as a project id.

    Keystone is not asked about a project that owns one of the networks or ports.
    """
    if request.project_id in owners or request.rights.any_network:
        return
    if not run.retry.until_deadline(run.site.project_exists, request.project_id):
        raise PortError(Code.PROJECT_NOT_FOUND, f"Project {request.project_id} could not be found.")


def check_port(request: Request, port_id: str, port: Port | None) -> Port:
    if port is None:
        raise PortError(Code.PORT_NOT_FOUND, f"Port {port_id} could not be found.")
    if port.project_id != request.project_id:
        raise PortError(
            Code.PORT_NOT_USABLE, f"Port {port_id} does not belong to project {request.project_id}."
        )
    if port.device_id or port.device_owner.startswith(("network:", "trunk:")):
        raise PortError(Code.PORT_IN_USE, f"Port {port_id} is in use.")
    if port.dns_name and request.hostname and port.dns_name != request.hostname.lower():
        raise PortError(
            Code.PORT_NOT_USABLE,
            f"Port {port_id} has the DNS name {port.dns_name}, "
            f"which differs from the server's hostname {request.hostname}. "
            "Change or clear the port's DNS name.",
        )
    return port


def check_networks(run: Run, request: Request, wanted: Sequence[tuple[Nic, Net]]) -> None:
    """With no token, the user has a member's rights, and those that the caller vouches for."""
    rights, project = request.rights, request.project_id
    roles = None if rights.roles is None else {role.lower() for role in rights.roles}
    as_user = run.network.acts_as_user
    vouched = as_user or roles is None or not roles.isdisjoint({"admin", "service"})
    any_address = vouched and (as_user or roles is not None or rights.any_address)
    visible: set[str] = set()
    if as_user and not rights.any_network:  # Later errors would tell of a hidden network.
        others = {network.id for _, network in wanted if network.project_id != project}
        visible = run.retry.until_deadline(run.network.visible_networks, sorted(others))

    def refusal(nic: Nic, network: Net) -> PortError | None:
        """The error if the network is not shared with the project."""
        if network.external and not rights.external_network:
            return _forbidden(f"create an interface on external network {network.label}")
        if nic.port_id or network.project_id == project:
            return None
        if not (rights.any_network or network.external or network.id in visible):
            return no_such_network(network.id)
        return None if vouched else _forbidden(f"create a port on network {network.label}")

    refusals = {network.id: error for nic, network in wanted if (error := refusal(nic, network))}
    shared = run.retry.until_deadline(run.network.shared_with, "network", project, sorted(refusals))
    for nic, network in wanted:
        if network.id in refusals.keys() - shared:
            raise refusals[network.id]
        if nic.fixed_ips and not (any_address or network.project_id == project):
            raise PortError(
                Code.NETWORK_FORBIDDEN,
                f"Only the owner of network {network.label} "
                f"may choose the address {nic.fixed_ips[0]}.",
            )


def _forbidden(what: str) -> PortError:
    return PortError(Code.NETWORK_FORBIDDEN, f"It is not allowed to {what}.")


def for_attach(request: Request) -> Request:
    """Return the boot's request without its rights, which were for one user and those NICs."""
    any_address = request.rights.any_address and request.rights.roles is None
    return replace(request, user_id=None, rights=Rights(any_address=any_address))


def security_groups(run: Run, request: Request, networks: Collection[Net]) -> tuple[str, ...]:
    """Return the ids of the groups.

    If only `default` is named, Neutron adds it where it applies.
    """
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
    project = request.project_id
    groups = run.retry.until_deadline(run.network.security_groups, project_id=project)
    if any(name not in groups and name not in groups.values() for name in names):
        shared = run.retry.until_deadline(run.network.shared_with, "security_group", project)
        groups |= run.retry.until_deadline(run.network.security_groups, ids=sorted(shared))
    return tuple(dict.fromkeys(_group_id(run, name, groups) for name in names))


def _group_id(run: Run, name: str, groups: dict[str, str]) -> str:
    matches = [name] if name in groups else [key for key, each in groups.items() if each == name]
    if not matches:
        # The user's token may show more groups, so Nova then takes stock's path.
        code = Code.NETWORK_FORBIDDEN if run.in_nova else Code.SECURITY_GROUP_NOT_FOUND
        raise PortError(code, f"Security group {name} could not be found.")
    if len(matches) > 1:
        raise PortError(
            Code.INVALID_REQUEST,
            f"Several security groups are named {name}. "
            f"Give one of these ids: {', '.join(sorted(matches)[:10])}.",
        )
    return matches[0]
