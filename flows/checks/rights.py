"""Check the user's rights. Neutron cannot do so, because we write with the service's account."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from flows.model import Nic, Request, Rights, markers
from flows.model.errors import Code, PortError
from flows.model.resources import Net, Port
from flows.runtime.context import Run
from flows.runtime.reads import no_such_network

MEMBER = ("member", "reader")
"""The roles that a user is taken to have, at least, if the caller names none."""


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
            f"which differs from the server's hostname {request.hostname}. "
            "Change or clear the port's DNS name.",
        )
    return port


def check_networks(
    run: Run, request: Request, wanted: Sequence[tuple[Nic, Net]], *, cached: bool = False
) -> None:
    """With `cached`, the answer holds only for as long as the networks keep their revisions."""
    rights, project = request.rights, request.project_id
    needs_sharing = {
        network.id
        for nic, network in wanted
        if (network.external and not rights.external_network)
        or not (nic.port_id or rights.any_network or network.project_id == project)
    }
    # Who owns a network never changes, but who it is shared with does. So that is read
    # in one call, and only for the networks where the answer depends on it.
    unsure = needs_sharing | {
        network.id for nic, network in wanted if _refusing_rule(run, request, nic, network, None)
    }
    if cached:
        networks = [network for _, network in wanted if network.id in unsure]
        shared = run.retry.until_deadline(run.network.shared_as_of, project, networks)
    else:
        shared = run.retry.until_deadline(
            run.network.shared_with, "network", project, sorted(unsure)
        )
    for nic, network in wanted:
        if network.id in needs_sharing - shared:
            if not network.external:
                raise _hidden(run, no_such_network(network.id))
            if not rights.external_network:
                raise PortError(
                    Code.NETWORK_FORBIDDEN,
                    "It is not allowed to create an interface "
                    f"on external network {network.label}.",
                )
        may_choose = rights.any_address or rights.roles is not None or network.project_id == project
        if nic.fixed_ips and not may_choose:
            raise PortError(
                Code.NETWORK_FORBIDDEN,
                f"Only the owner of network {network.label} "
                f"may choose the address {nic.fixed_ips[0]}.",
            )
        if network.id in unsure and (
            rule := _refusing_rule(run, request, nic, network, network.id in shared)
        ):
            what = f"port {nic.port_id}" if nic.port_id else "a new port"
            address = f" with the address {nic.fixed_ips[0]}" if nic.fixed_ips else ""
            raise _forbidden(rule, f"{what}{address} on network {network.label}")


def check_auto_allocation(run: Run, request: Request) -> None:
    check_project(run, request, ())
    if not _allows(run, request, "get_auto_allocated_topology", _owned_by(request.project_id)):
        raise _forbidden("get_auto_allocated_topology", "an auto-allocated network")


def for_attach(request: Request) -> Request:
    """Return the boot's request without its rights, which were for one user and those NICs."""
    any_address = request.rights.any_address and request.rights.roles is None
    return replace(request, user_id=None, rights=Rights(any_address=any_address))


def _refusing_rule(
    run: Run, request: Request, nic: Nic, network: Net, shared: bool | None
) -> str | None:
    """The first of Neutron's rules that is not known to allow this NIC."""
    target: dict[str, object] = {
        **_owned_by(request.project_id),
        **_owned_by(network.project_id, "network:"),
        "network_id": network.id,
    }
    if shared is not None:
        target["networks:shared"] = shared
    new = {"device_id": request.server, "device_owner": ""}  # As stock Nova creates it.
    for rule in _rules(run, request, nic, network):
        if not _allows(run, request, rule, target if rule == "update_port" else target | new):
            return rule
    return None


def _rules(run: Run, request: Request, nic: Nic, network: Net) -> Iterator[str]:
    """Yield the rules that Neutron would check, except those that the caller vouches for."""
    rights = request.rights
    vouches = rights.roles is None and run.policy.vouches_for_rights
    if nic.port_id or (network.dns_domain and request.hostname):
        yield "update_port"
    if nic.port_id or (
        vouches and (rights.any_network or (network.external and rights.external_network))
    ):
        return
    yield from ("create_port", "create_port:device_id")
    if nic.subnet_id:
        yield from ("create_port:fixed_ips", "create_port:fixed_ips:subnet_id")
    if nic.fixed_ips and not (vouches and rights.any_address):
        yield from ("create_port:fixed_ips", "create_port:fixed_ips:ip_address")


def _allows(run: Run, request: Request, rule: str, target: Mapping[str, object]) -> bool:
    rights = request.rights
    possible = [MEMBER if rights.roles is None else rights.roles]
    if rights.roles is None and not run.policy.vouches_for_rights and rights.any_address:
        # Release 0.1 of the drop-ins says in this way that the user has one of these two roles.
        possible = [(*MEMBER, "admin"), (*MEMBER, "service")]
    user: dict[str, object] = {
        "project_id": request.project_id,
        "has_more_roles": rights.roles is None,
    }
    if request.user_id:
        user["user_id"] = request.user_id
    return all(run.site.allows(rule, user | {"roles": roles}, target) for roles in possible)


def _owned_by(project_id: str, prefix: str = "") -> dict[str, str]:
    return {f"{prefix}project_id": project_id, f"{prefix}tenant_id": project_id}


def _forbidden(rule: str, what: str) -> PortError:
    return PortError(
        Code.NETWORK_FORBIDDEN,
        f"Neutron's policy rule {rule} does not allow you to use {what}. "
        "Ask the cloud's operator for the right.",
    )


def _hidden(run: Run, error: PortError) -> PortError:
    """Return the error for something that the user may not see.

    Nova gets NETWORK_FORBIDDEN, which makes it fall back to its own code.
    """
    return PortError(Code.NETWORK_FORBIDDEN, error.message) if run.policy.has_own_path else error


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
    project, rule = request.project_id, "get_security_group"
    groups: dict[str, str] = {}
    if _allows(run, request, rule, _owned_by(project)):
        groups = run.retry.until_deadline(run.network.security_groups, project_id=project)
    missing = any(name not in groups and name not in groups.values() for name in names)
    if missing and _allows(run, request, rule, {"security_groups:shared": True}):
        shared = run.retry.until_deadline(run.network.shared_with, "security_group", project)
        groups |= run.retry.until_deadline(run.network.security_groups, ids=sorted(shared))
    return tuple(dict.fromkeys(_group_id(run, name, groups) for name in names))


def _group_id(run: Run, name: str, groups: dict[str, str]) -> str:
    matches = [name] if name in groups else [key for key, each in groups.items() if each == name]
    if not matches:
        message = f"Security group {name} could not be found."
        raise _hidden(run, PortError(Code.SECURITY_GROUP_NOT_FOUND, message))
    if len(matches) > 1:
        raise PortError(
            Code.INVALID_REQUEST,
            f"Several security groups are named {name}. "
            f"Give one of these ids: {', '.join(sorted(matches)[:10])}.",
        )
    return matches[0]
