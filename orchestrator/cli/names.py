"""Turn the names on a command line into ids. An id costs no request, and needs no account."""

import contextlib
from dataclasses import replace
from typing import TYPE_CHECKING

from flows.checks import validation
from flows.model import Nic
from flows.model.errors import Code, PortError
from orchestrator.cli import exits
from orchestrator.tools.planning import names

if TYPE_CHECKING:
    from orchestrator.cli.base import Command
    from orchestrator.clients.server_details import ServerDetails


def could_be_in_ledger(server: str) -> bool:
    try:
        return bool(validation.server(server))
    except PortError:
        return False


def nova(command: "Command") -> "ServerDetails | None":
    """Return None if there is no account, or the cloud has no Nova."""
    from orchestrator.clients.server_details import ServerDetails

    if command.conf.conductor.backend != "neutron" or not command.has_account:
        return None
    found = command.cloud().nova()
    return ServerDetails(found.transport) if found.present() else None


def nova_server(command: "Command", name: str) -> str | None:
    """Return the id of Nova's server with this name. A live one comes before a deleted one."""
    if validation.is_uuid(name) or not 0 < len(name) <= 255:
        return None
    try:
        if not (servers := nova(command)):
            return None
        found = servers.named(name) or servers.deleted_named(name)
    except PortError as error:  # The ledger's answer is still right for its other callers.
        command.warn(f"Nova could not be asked for that name. {exits.describe(error)}")
        return None
    from orchestrator.tools.planning.lookup import only_server

    return only_server(name, found)


def of_novas(command: "Command", name: str) -> str | None:
    """Return the id of Nova's server with this name or id, if Nova can tell."""
    with contextlib.suppress(PortError):
        if not validation.is_uuid(name):
            return nova_server(command, name)
        if (servers := nova(command)) and servers.name_of(key := validation.server(name)):
            return key
    return None


def server_with_history(command: "Command", name: str) -> str | None:
    """Other callers use a name as the server's id, so ask the ledger before Nova."""
    if validation.is_uuid(name) or (
        could_be_in_ledger(name) and command.client().list_operations(name, limit=1)
    ):
        return validation.server(name)
    return nova_server(command, name)


def no_history(command: "Command", what: str, name: str) -> PortError:
    message = f"The ledger has no history of {what} {names.shown(name)}."
    if not (validation.is_uuid(name) or command.has_account):
        message += " To find one of Nova's servers by its name, give an account."
    return PortError(Code.SERVER_NOT_FOUND, message)


def project(command: "Command", name: str) -> str | None:
    """Return None if Keystone has no such name, or cannot be asked. The name may then be an id."""
    if validation.is_uuid(name):
        return name.strip().lower()
    if not command.has_account:
        return None
    return names.only("project", name, command.cloud().identity().projects_named(name))


def port(command: "Command", name: str, project_id: str | None = None) -> str:
    if validation.is_uuid(name):
        return validation.resource_id("port", name)
    return _in_neutron(command, "port", name, Code.PORT_NOT_FOUND, project_id)


def nic(command: "Command", given: Nic, project_id: str | None) -> Nic:
    if given.port_id:
        return replace(given, port_id=port(command, given.port_id, project_id))
    network, subnet = given.network_id or "", given.subnet_id
    if not validation.is_uuid(network):
        network = _in_neutron(command, "network", network, Code.NETWORK_NOT_FOUND, project_id)
    if subnet and not validation.is_uuid(subnet):
        key = validation.resource_id("network", network)
        subnet = _in_neutron(command, "subnet", subnet, Code.ADDRESS_INVALID, None, network_id=key)
    return replace(given, network_id=network, subnet_id=subnet)


def has_names(given: Nic) -> bool:
    keys = filter(None, (given.network_id, given.subnet_id, given.port_id))
    return not all(map(validation.is_uuid, keys))


def _in_neutron(
    command: "Command", what: str, name: str, code: Code, project_id: str | None, **filters: str
) -> str:
    """Many projects use the same names, so the project's own and shared things come first."""
    from orchestrator.clients.neutron.inventory import NeutronInventory

    if command.conf.conductor.backend != "neutron" or not command.has_account:
        raise PortError(
            Code.INVALID_REQUEST,
            f"The {what} {names.shown(name)!r} is not a UUID. To look up a name, give an account "
            "for Neutron.",
        )
    found = NeutronInventory(command.cloud().network().transport).named(what, name, filters)
    usable = [each for each in found if project_id and (each.shared or each.project == project_id)]
    key = names.only(what, name, {each.id: f"project {each.project}" for each in usable or found})
    if key is None:
        where = " on that network" if filters else ""
        raise PortError(code, f"There is no {what} named {names.shown(name)}{where}.")
    return key
