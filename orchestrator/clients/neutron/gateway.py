"""Implements the `Network` gateway. It adds ports and bindings to what `Topology` reads."""

import datetime
import logging
from collections.abc import Collection
from typing import Any

from flows.model.errors import Code, PortError
from flows.model.resources import Binding, FloatingIp, NewPort, Port, PortChange
from orchestrator.clients.http import Query, Reply, path
from orchestrator.clients.neutron import parse, refusals
from orchestrator.clients.neutron.floating import FloatingIps

LOG = logging.getLogger(__name__)


class Neutron(FloatingIps):
    def floating_ips(self, port_ids: Collection[str]) -> list[FloatingIp]:
        if not (port_ids and self.supports("router")):
            return []
        return [
            parse.floating_ip(each)
            for each in self.transport.list(
                "/floatingips", parse.FLOATING_IP_FIELDS, {"port_id": list(port_ids)}
            )
        ]

    def find_ports(self, filters: Query) -> list[Port]:
        return [
            parse.port(each) for each in self.transport.list("/ports", parse.PORT_FIELDS, filters)
        ]

    def changed_since(self, device_id: str, moment: datetime.datetime) -> list[Port]:
        """Neutron's own filter of this name is refused where filters are validated."""
        fields, since = (*parse.PORT_FIELDS, "updated_at"), moment.isoformat(timespec="seconds")
        found = self.transport.list("/ports", fields, {"device_id": device_id})
        return [parse.port(each) for each in found if each.get("updated_at", "") >= since]

    def ports(self, ids: Collection[str]) -> dict[str, Port]:
        return {port.id: port for port in self.find_ports({"id": list(ids)})}

    def subports(self, parent_id: str) -> list[Port]:
        parents = self.transport.list("/ports", ("id", "trunk_details"), {"id": parent_id})
        return self.find_ports({"id": [key for each in parents for key in parse.subport_ids(each)]})

    def ports_of(self, device_id: str) -> list[Port]:
        # Neutron's filter ignores case on MySQL, so compare again.
        return [
            port
            for port in self.find_ports({"device_id": device_id})
            if port.device_id == device_id
        ]

    def ports_marked(self, description: str) -> list[Port]:
        # Without its extension for filter validation, Neutron ignores a filter that it cannot use.
        found = self.find_ports({"description": description})
        return [port for port in found if port.description == description]

    def security_groups_of(self, port_id: str) -> set[str]:
        found = self.transport.list("/ports", ("id", "security_groups"), {"id": port_id})
        return {group for each in found for group in each.get("security_groups") or ()}

    def create_port(self, port: NewPort) -> Port:
        chosen = " with the address that you chose" if port.fixed_ips else ""
        what = f"create a port{chosen} on network {port.network_id}"
        reply = self._call_for_user("POST", "/ports", what, body=parse.new_port_body(port))
        if not reply.ok:
            raise refusals.of_create(reply, port)
        made = parse.port(reply["port"])
        if reply["port"].get("qos_network_policy_id") and "resource_request" not in reply["port"]:
            if found := self.ports([made.id]):  # Neutron hides the guarantee from a member.
                return found[made.id]
            raise PortError(Code.CONCURRENT_UPDATE, f"The new port {made.id} has been deleted.")
        return made

    def update_port(self, port: Port, change: PortChange, *, as_user: bool = False) -> Port:
        def put(token: str | None, *expect: int) -> Reply:
            return self.transport.call(
                "PUT",
                path("ports", port.id),
                body=parse.change_body(change, port),
                headers=_if_match(port),
                token=token,
                expect=(400, 404, 409, 412, 500, *expect),
            )

        reply = put(self._user_token, 401, 403) if as_user and self._user_token else None
        if reply and reply.ok:  # The reply to a user has no binding, so read the port again.
            if (found := self.ports([port.id]).get(port.id)) is None:
                raise refusals.gone(reply, port.id)
            return found
        if reply and reply.status == 403:
            raise reply.error(Code.REJECTED, f"The user may not change port {port.id}.")
        if reply is None or reply.status in (401, 404):
            if as_user:
                LOG.warning(
                    "Updating port %s as the service, because there is no valid token for the "
                    "user. External DNS may not be updated; check the port's DNS records.",
                    port.id,
                )
            reply = put(None)
        if not reply.ok:
            raise refusals.of_update(reply, port, change)
        return parse.port(reply["port"])

    def delete_port(self, port: Port) -> None:
        reply = self.transport.call(
            "DELETE", path("ports", port.id), headers=_if_match(port), expect=(404, 409, 412)
        )
        if reply.status == 412:
            raise refusals.changed(reply, port.id)
        if reply.status == 409:
            trunk = reply.kind in ("PortInUseAsTrunkParent", "PortInUseAsSubPort")
            cause = "a trunk uses it" if trunk else "it is in use"
            raise reply.error(Code.PORT_BLOCKED, f"Port {port.id} cannot be deleted: {cause}.")

    def bindings(self, port_id: str) -> list[Binding]:
        reply = self.transport.call("GET", path("ports", port_id, "bindings"), expect=(400, 404))
        return [
            parse.binding(each) for each in (reply["bindings"] if reply.ok else ()) if each["host"]
        ]

    def create_binding(self, port: Port, host: str, profile: dict[str, Any]) -> Binding:
        body = {"binding": {"host": host, "vnic_type": port.vnic_type, "profile": profile}}
        reply = self.transport.call(
            "POST", path("ports", port.id, "bindings"), body=body, expect=(400, 404, 409, 500)
        )
        if reply.kind == "PortBindingAlreadyExists":
            raise refusals.changed(reply, port.id)
        if reply.status == 500 and reply.kind != "PortBindingError":
            if not self.ports([port.id]):
                raise refusals.gone(reply, port.id)  # Neutron answers 500 for a missing port.
            raise refusals.failed_on_host(reply, port.id)
        _require_bound(reply, port.id)
        made = parse.binding(reply["binding"])
        # If the new binding is the active one, Neutron keeps it and answers 201 even if it failed.
        if made.vif_type in ("unbound", "binding_failed"):
            raise reply.error(Code.BINDING_FAILED, f"Port {port.id} could not be bound.")
        return made

    def activate_binding(self, port_id: str, host: str) -> None:
        reply = self.transport.call(
            "PUT", path("ports", port_id, "bindings", host, "activate"), expect=(400, 404, 409, 500)
        )
        if reply.kind == "PortBindingNotFound":
            raise refusals.changed(reply, port_id)
        if reply.kind != "PortBindingAlreadyActive":
            _require_bound(reply, port_id)

    def delete_binding(self, port_id: str, host: str) -> None:
        reply = self.transport.call(
            "DELETE", path("ports", port_id, "bindings", host), expect=(400, 404)
        )
        if reply.status == 400:
            _require_bound(reply, port_id)


def _if_match(port: Port) -> dict[str, str]:
    return {"If-Match": f"revision_number={port.revision}"}


def _require_bound(reply: Reply, port_id: str) -> None:
    if reply.kind == "PortNotFound":
        raise refusals.gone(reply, port_id)
    if reply.status == 400 and "only valid on compute" in reply.words:
        raise refusals.changed(reply, port_id)  # Its device_owner is no longer compute:*.
    if reply.kind == "PortBindingError":
        raise reply.error(Code.BINDING_FAILED, f"Port {port_id} could not be bound.")
    if not reply.ok:
        raise reply.refusal()
