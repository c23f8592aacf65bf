"""Nova's servers, hosts and migrations, for an administrator. Only the microversion is cached."""

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import parse_qs, urlsplit

from oslo_utils import timeutils

from flows.model import keepers
from flows.model.errors import Code, PortError
from flows.model.resources import Resources
from flows.reconcile.facts import Claim
from orchestrator.clients.http import Json, Query, Reply, addressable, path
from orchestrator.clients.nova import NovaTransport

PAGE = "1000"
# Before microversion 2.69, Nova silently leaves out a cell that is down.
VERSION = {"OpenStack-API-Version": "compute 2.69"}
# The first shows the image's properties, and both show whether the user chose the zone.
RICHER_VERSIONS = [{"OpenStack-API-Version": f"compute {each}"} for each in ("2.98", "2.96")]

ENDED = frozenset({"completed", "confirmed", "reverted", "done", "error", "failed", "cancelled"})
QUIET_ACTIONS = frozenset({"attach_interface", "detach_interface", "delete"})
"""These actions change ports and allocations while the server has no task state, or is gone."""
RUNNING = 1  # A power state.
LONGEST_ACTION = 600
ABANDONED_SECONDS = 3600
"""A migration that is idle for this long is abandoned. Nova never ends one whose service died."""
BEYOND_THE_FLAVOR = re.compile(
    r"resources[^:]|resources:(?!(VCPU|MEMORY_MB|DISK_GB)$)|pci_passthrough:|accel:"
    r"|hw:(cpu_policy|emulator_threads_policy|mem_encryption|pmem)"
)
"""With one of these extra specs, what Nova claims depends on devices or on the host."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Flavor:
    resources: Resources = field(default_factory=dict)
    traits: tuple[str, ...] = ()  # A forbidden trait starts with "!".


@dataclass(frozen=True, kw_only=True, slots=True)
class Server:
    id: str
    name: str = ""
    project_id: str = ""
    zone: str = ""
    host: str = ""
    node: str = ""  # The name of the host's root provider.
    state: str = "active"  # Nova's vm_state.
    task: str | None = None
    powered_on: bool = False
    launched_at: str = ""  # To the second, in UTC; empty if it never ran.
    updated: str = ""
    has_fault: bool = False  # Nova shows a fault only for a server in ERROR.
    macs: frozenset[str] = frozenset()  # The MACs of the NICs for which Nova reports an address.
    pinned_zone: str | None = None
    consents: bool = False  # Its owner allows a move to change its addresses.
    config_drive: bool = False
    extra_specs: Mapping[str, str] = field(default_factory=dict, hash=False)
    image_properties: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def traits(self) -> tuple[str, ...]:
        return _traits(self.extra_specs)


@dataclass(frozen=True, kw_only=True, slots=True)
class Group:
    """A server group whose policy the scheduler must obey."""

    id: str
    policy: str
    members: tuple[str, ...]
    most_per_host: int  # This applies only to anti-affinity.


@dataclass(frozen=True, kw_only=True, slots=True)
class Compute:
    host: str
    zone: str
    up: bool
    enabled: bool
    forced_down: bool = False


@dataclass(frozen=True, kw_only=True, slots=True)
class Migration:
    id: str
    server: str
    kind: str
    status: str
    source_node: str
    target_host: str
    idle_seconds: float = field(compare=False)

    @property
    def ended(self) -> bool:
        return self.status in ENDED

    @property
    def under_way(self) -> bool:
        """One that is `finished` waits for its confirmation, which can take any time."""
        return self.status == "finished" or not (
            self.ended or self.idle_seconds > ABANDONED_SECONDS
        )


class Servers:
    """Every method raises UNAVAILABLE if Nova's reply shows that a cell is down."""

    def __init__(self, transport: NovaTransport) -> None:
        self._transport = transport

    def computes(self) -> dict[str, Compute] | None:
        """Return the computes by host, or None if the cloud has no Nova.

        Nova's other lists can silently leave out a cell that is down. This list always shows it.
        """
        if self._transport.endpoint.url() is None:
            return None
        reply = self._get("/os-services", {"binary": "nova-compute"}, 404)
        if not reply.ok:
            return None
        if lost := [each["host"] for each in reply["services"] if each["status"] == "UNKNOWN"]:
            raise _cell_down(f"host {lost[0]}")
        return {
            each["host"]: Compute(
                host=each["host"],
                zone=each["zone"],
                up=each["state"] == "up",
                enabled=each["status"] == "enabled",
                forced_down=each.get("forced_down", False),
            )
            for each in reply["services"]
        }

    def nodes(self) -> dict[str, str]:
        """The host of each root provider, by the provider's name."""
        found: dict[str, Json] = {}
        query = {"limit": PAGE}
        # Nova drops nodes that have no service. The page is then short, and has no "next" link.
        while new := {
            each["id"]: each
            for each in self._get("/os-hypervisors/detail", query)["hypervisors"]
            if each["id"] not in found
        }:
            found |= new
            query["marker"] = next(reversed(new))
        return {each["hypervisor_hostname"]: each["service"]["host"] for each in found.values()}

    def every(self) -> Iterator[Server]:
        """Return all servers, except soft-deleted ones."""
        return self._servers({})

    def on(self, host: str) -> list[Server]:
        return [server for server in self.matching(host=host) if server.host == host]

    def matching(self, **filters: str) -> list[Server]:
        return list(self._servers(filters, self._richest_version))

    @cached_property
    def _richest_version(self) -> Mapping[str, str]:
        def is_known(version: Mapping[str, str]) -> bool:
            query = {"limit": "1"}
            call = self._transport.call
            return call("GET", "/servers", query=query, headers=version, expect=(406,)).ok

        return next(filter(is_known, RICHER_VERSIONS), VERSION)

    def named(self, name: str, **filters: str) -> list[Server]:
        # The filter is a regular expression, in the dialect of Nova's database.
        found = self._servers({"name": "^" + re.sub(r"[^\w-]", ".", name), **filters})
        return [server for server in found if server.name == name]

    def get(self, server_id: str) -> Server | None:
        return _server(body) if (body := self._shown(server_id)) else None

    def is_deleted(self, server_id: str) -> bool:
        """Whether Nova has a deleted row for the server. A 404 means only that it has no row."""
        body = self._listed(server_id, deleted="true")
        return body is not None and _server(body).state == "deleted"

    def claim(self, server_id: str) -> Claim | None:
        """Return the server's claim. None if it is gone, or the flavor does not determine it."""
        if (body := self._shown(server_id)) is None:
            return None
        flavor = body["flavor"]
        if any(map(BEYOND_THE_FLAVOR.match, flavor.get("extra_specs", {}))):
            return None
        root = {} if body["image"] else {"disk": 0}  # It boots from a volume.
        size = _flavor(flavor | root | {"OS-FLV-EXT-DATA:ephemeral": flavor["ephemeral"]})
        return Claim(
            resources=size.resources, project_id=body["tenant_id"], user_id=body["user_id"]
        )

    def attach(self, server_id: str, port_id: str) -> None:
        where = path("servers", server_id, "os-interface")
        body = {"interfaceAttachment": {"port_id": port_id}}
        self._transport.call("POST", where, body=body, headers=VERSION)

    def act(self, server_id: str, action: str, arguments: Json | None = None) -> None:
        where = path("servers", server_id, "action")
        reply = self._transport.call(
            "POST", where, body={action: arguments}, headers=VERSION, expect=(400, 409)
        )
        if not reply.ok:
            raise reply.error(Code.REJECTED, f"Nova refused: {reply.words}")

    def disable(self, host: str, reason: str) -> None:
        body = {"status": "disabled", "disabled_reason": reason}
        for each in self._get("/os-services", {"binary": "nova-compute", "host": host})["services"]:
            self._transport.call("PUT", path("os-services", each["id"]), body=body, headers=VERSION)

    def groups(self) -> list[Group]:
        """Return the server groups. The list has no links, and Nova may shorten any page."""
        found: dict[str, Json] = {}
        while True:
            query = {"all_projects": "True", "limit": PAGE, "offset": str(len(found))}
            page = {
                each["id"]: each for each in self._get("/os-server-groups", query)["server_groups"]
            }
            if page.keys() <= found.keys():
                break
            found |= page
        return [
            Group(
                id=each["id"],
                policy=each["policy"],
                members=tuple(each["members"]),
                most_per_host=int(each["rules"].get("max_server_per_host", 1)),
            )
            for each in found.values()
            if each["policy"] in ("affinity", "anti-affinity")
        ]

    def migrations(self, server_id: str | None = None, **filters: str) -> Iterator[Migration]:
        """Yield the migrations, newest first. They are read one page at a time."""
        query = {"instance_uuid": server_id} if server_id else {}
        for each in self._pages("/os-migrations", "migrations", query | filters):
            yield Migration(
                id=each["uuid"],
                server=each["instance_uuid"],
                kind=each["migration_type"],
                status=each["status"],
                source_node=each["source_node"] or "",
                target_host=each["dest_compute"] or "",
                idle_seconds=age(each["updated_at"] or each["created_at"]),
            )

    def quiet_action(self, server_id: str) -> str | None:
        """Return one of `QUIET_ACTIONS` if a compute is still working on it."""
        where = path("servers", server_id, "os-instance-actions")
        listed = self._get(where, {"limit": "10"}, 404)
        for action in listed["instanceActions"] if listed.ok else ():
            if action["action"] in QUIET_ACTIONS and age(action["start_time"]) < LONGEST_ACTION:
                shown = self._get(where + path(action["request_id"]), {}, 404)
                events = shown["instanceAction"].get("events", ()) if shown.ok else ()
                if any(not event["finish_time"] for event in events):
                    return str(action["action"])
        return None

    def has_attached(self, server_id: str) -> bool:
        """Whether Nova was ever asked to attach a NIC to it."""
        return any(each["action"] == "attach_interface" for each in self._actions(server_id))

    def times_of(self, action: str, server_id: str) -> list[float]:
        """Return the start time of each such action that did not fail."""
        return [
            _seconds(each["start_time"])
            for each in self._actions(server_id)
            if each["action"] == action and not each.get("message")
        ]

    def _actions(self, server_id: str) -> Iterator[Json]:
        where = path("servers", server_id, "os-instance-actions")
        return self._pages(where, "instanceActions", {})

    def flavor(self, name_or_id: str) -> Flavor | None:
        if addressable(name_or_id):
            reply = self._get(path("flavors", name_or_id), {}, 404)
            if "flavor" in reply.body:
                return _flavor(reply["flavor"])
        listed = self._pages("/flavors/detail", "flavors", {"is_public": "None"})
        return next((_flavor(each) for each in listed if each["name"] == name_or_id), None)

    def _shown(self, server_id: str) -> Json | None:
        """Whatever its policy, Nova hides other projects' servers from all but an administrator."""
        if (reply := self._get(path("servers", server_id), {}, 404)).ok:
            return dict(reply["server"])
        if self._listed(server_id):
            raise PortError(
                Code.CREDENTIALS_REFUSED,
                f"Nova lists server {server_id}, but does not show it to this account. "
                "Use an administrator's account.",
            )
        return None

    def _listed(self, server_id: str, **filters: str) -> Json | None:
        query = {"all_tenants": "1", "uuid": server_id, **filters}
        listed = self._pages("/servers/detail", "servers", query)
        return next((each for each in listed if each["id"] == server_id), None)

    def _servers(self, filters: Query, version: Mapping[str, str] = VERSION) -> Iterator[Server]:
        query = {"all_tenants": "1", **filters}
        return map(_server, self._pages("/servers/detail", "servers", query, version))

    def _get(self, where: str, query: Query, *expect: int) -> Reply:
        return self._transport.call("GET", where, query=query, headers=VERSION, expect=expect)

    def _pages(
        self, where: str, key: str, filters: Query, version: Mapping[str, str] = VERSION
    ) -> Iterator[Json]:
        query, markers = {**filters, "limit": PAGE}, set()
        while True:
            reply = self._transport.call("GET", where, query=query, headers=version)
            yield from reply[key]
            listed = reply.body.get(f"{key}_links") or reply.body.get("links", ())
            links = {link["rel"]: link["href"] for link in listed}
            [marker] = parse_qs(urlsplit(links.get("next", "")).query).get("marker", [""])
            if not marker:
                return
            if marker in markers:
                raise PortError(Code.UNAVAILABLE, "Nova sent a list that does not end.", where)
            markers.add(marker)
            query["marker"] = marker


def _cell_down(subject: str) -> PortError:
    return PortError(
        Code.UNAVAILABLE,
        "A Nova cell does not answer. Try again when it is back.",
        f"that cell has {subject}",
    )


def age(timestamp: str) -> float:
    return time.time() - _seconds(timestamp)


def _seconds(timestamp: str) -> float:
    return timeutils.parse_isotime(timestamp).timestamp()


def _server(body: Json) -> Server:
    if body["status"] == "UNKNOWN" and "OS-EXT-STS:vm_state" not in body:
        raise _cell_down(f"server {body['id']}")
    if "OS-EXT-SRV-ATTR:host" not in body:
        raise PortError(
            Code.CREDENTIALS_REFUSED,
            "Nova hides the hosts of servers from this account. Use an administrator's account.",
        )
    return Server(
        id=body["id"],
        name=body["name"],
        project_id=body["tenant_id"],
        zone=body["OS-EXT-AZ:availability_zone"] or "",
        host=body["OS-EXT-SRV-ATTR:host"] or "",
        node=body["OS-EXT-SRV-ATTR:hypervisor_hostname"] or "",
        state=body["OS-EXT-STS:vm_state"],
        task=body["OS-EXT-STS:task_state"],
        powered_on=body["OS-EXT-STS:power_state"] == RUNNING,
        launched_at=(body["OS-SRV-USG:launched_at"] or "").partition(".")[0],
        updated=body["updated"],
        has_fault="fault" in body,
        macs=frozenset(
            address["OS-EXT-IPS-MAC:mac_addr"].lower()
            for addresses in body["addresses"].values()
            for address in addresses
        ),
        # Older Nova releases do not say whether the user chose the zone. Assume that the user did.
        pinned_zone=body.get("pinned_availability_zone", body["OS-EXT-AZ:availability_zone"]),
        consents=keepers.consents(body.get("metadata", {})),
        config_drive=bool(body.get("config_drive")),
        extra_specs=body["flavor"].get("extra_specs", {}),
        image_properties=(body["image"] or {}).get("properties", {}),
    )


def _traits(specs: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(
        ("!" if value == "forbidden" else "") + key.removeprefix("trait:")
        for key, value in sorted(specs.items())
        if key.startswith("trait:")
    )


def _flavor(body: Json) -> Flavor:
    specs = body.get("extra_specs", {})
    swap_gb = -(-int(body["swap"] or 0) // 1024)
    resources = {
        "PCPU" if specs.get("hw:cpu_policy") == "dedicated" else "VCPU": body["vcpus"],
        "MEMORY_MB": body["ram"],
        "DISK_GB": body["disk"] + body["OS-FLV-EXT-DATA:ephemeral"] + swap_gb,
    }
    overrides = {
        key.removeprefix("resources:"): int(value)
        for key, value in specs.items()
        if key.startswith("resources:") and value.isdecimal()
    }
    if "PCPU" in overrides:
        resources.pop("VCPU", None)
    return Flavor(
        resources={name: amount for name, amount in (resources | overrides).items() if amount},
        traits=_traits(specs),
    )
