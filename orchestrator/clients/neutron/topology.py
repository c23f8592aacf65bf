"""Read networks, their sharing, and the hosts that reach them. Most results are cached."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable
from functools import partial
from itertools import compress
from typing import Any, Literal

from flows.model.errors import Code, PortError
from flows.model.resources import Net, ResourceRequest, Subnet
from orchestrator.clients.cache import SLOW_SECONDS, Cache
from orchestrator.clients.http import Json, Reply, fit_for_header, path
from orchestrator.clients.neutron import addresses, agents, parse
from orchestrator.clients.neutron.transport import NeutronTransport
from orchestrator.system import RealSystem

MANY_HOSTS = 200
"""For more hosts than this, listing all agents once is cheaper than asking in batches."""

Wiring = dict[str, frozenset[str] | None]


class Caches:
    def __init__(self, seconds: float) -> None:
        self.extensions: Cache[str, bool] = Cache(SLOW_SECONDS)
        self.absent_extensions: Cache[str, bool] = Cache(seconds)
        self.networks: Cache[str, Net] = Cache(seconds)
        self.rules: Cache[str, list[Json]] = Cache(seconds)
        self.hosts: Cache[str, frozenset[str] | None] = Cache(seconds, size=50_000)
        self.all_hosts: Cache[None, dict[str, frozenset[str]]] = Cache(seconds)
        self.wiring: Cache[None, dict[bool, Wiring]] = Cache(seconds and SLOW_SECONDS)


class Topology:
    def __init__(
        self, transport: NeutronTransport, caches: Caches, user_token: str | None = None
    ) -> None:
        self.transport, self._caches = transport, caches
        self.acts_as_user = bool(user_token)
        self._user_token = user_token if fit_for_header(user_token) else None

    def _call_for_user(self, method: str, path: str, what: str, **request: Any) -> Reply:
        """Send the user's token, if there is one, so that Neutron's policy decides."""
        expired = "Neutron refused the user's token. Send the request again with a new token."
        if self.acts_as_user and self._user_token is None:
            raise PortError(Code.CREDENTIALS_REFUSED, expired, "It is not a valid header value.")
        refused = (401, 403) if self.acts_as_user else ()
        reply = self.transport.call(
            method, path, token=self._user_token, expect=(400, 404, 409, *refused), **request
        )
        if reply.status == 401:
            raise reply.error(Code.CREDENTIALS_REFUSED, expired)
        # Neutron answers 400 if a member names a project that is not the token's.
        if reply.status == 403 or (refused and "other than" in reply.words):
            raise reply.error(
                Code.NETWORK_FORBIDDEN,
                f"Neutron's policy does not allow you to {what}. "
                "Ask the cloud's operator for the right.",
            )
        return reply

    def supports(self, extension: str) -> bool:
        def read(_: list[str]) -> dict[str, bool]:
            return {each["alias"]: True for each in self.transport.list("/extensions")}

        def absent() -> bool | None:
            return None if self._caches.extensions.get_many([extension], read) else True

        return not self._caches.absent_extensions.get(extension, absent)

    def networks(self, ids: Collection[str], *, fresh: bool = False) -> dict[str, Net]:
        return self._caches.networks.get_many(ids, self._read_networks, fresh=fresh)

    @property
    def cached_networks(self) -> Container[str]:
        return self._caches.networks

    def revisions(self, ids: Collection[str]) -> dict[str, int | None]:
        found = self.transport.list("/networks", ("id", "revision_number"), {"id": list(ids)})
        return {each["id"]: each.get("revision_number") for each in found}

    def subnets(self, ids: Collection[str]) -> dict[str, Subnet]:
        found = self.transport.list("/subnets", parse.SUBNET_FIELDS, {"id": list(ids)})
        servers = _dhcp_servers(self._dhcp_ports(found))
        return {each["id"]: parse.subnet(each, servers) for each in found}

    def _dhcp_ports(self, subnets: list[Json]) -> list[Json]:
        served = [each["network_id"] for each in subnets if each.get("enable_dhcp")]
        return self.transport.list(
            "/ports",
            ("id", "fixed_ips"),
            {"network_id": served, "device_owner": "network:dhcp"},
        )

    def _read_networks(self, ids: list[str]) -> dict[str, Net]:
        listed = self.transport.list
        networks, subnets = _in_parallel(
            partial(listed, "/networks", parse.NETWORK_FIELDS, {"id": ids}),
            partial(listed, "/subnets", parse.SUBNET_FIELDS, {"network_id": ids}),
        )
        routed = [each["network_id"] for each in subnets if each.get("segment_id")]
        segments, dhcp_ports = _in_parallel(
            partial(listed, "/segments", parse.SEGMENT_FIELDS, {"network_id": routed}),
            partial(self._dhcp_ports, subnets),
        )
        servers = _dhcp_servers(dhcp_ports)
        subnets_of, segments_of = _by_network(subnets), _by_network(segments)
        return {
            body["id"]: parse.network(
                body,
                (parse.subnet(each, servers) for each in subnets_of[body["id"]]),
                map(parse.segment, segments_of[body["id"]]),
            )
            for body in networks
        }

    def usable_networks(self, project_id: str, *, enabled_only: bool) -> list[str]:
        filters = {"project_id": project_id} | ({"admin_state_up": "True"} if enabled_only else {})
        own, grants = _in_parallel(
            partial(self.transport.list, "/networks", ("id",), filters),
            partial(self._grants, "network", [project_id, "*"], None),
        )
        return sorted({each["id"] for each in own} | {each["object_id"] for each in grants})

    def shared_with(
        self,
        kind: Literal["network", "security_group"],
        project_id: str,
        ids: Collection[str] | None = None,
    ) -> set[str]:
        return {grant["object_id"] for grant in self._grants(kind, [project_id, "*"], ids)}

    def visible_networks(self, ids: Collection[str]) -> set[str]:
        def is_visible(network_id: str) -> bool:
            what, query = f"use network {network_id}", {"fields": "id"}
            return self._call_for_user("GET", path("networks", network_id), what, query=query).ok

        wanted = list(ids)
        return set(compress(wanted, RealSystem().map(is_visible, wanted)))

    def _grants(self, kind: str, targets: list[str], ids: Collection[str] | None) -> list[Json]:
        filters = {"object_type": [kind], "action": ["access_as_shared"], "target_tenant": targets}
        if ids is not None:
            filters["object_id"] = list(ids)
        return self.transport.list("/rbac-policies", ("id", "object_id"), filters)

    def ports_left(self, project_id: str) -> int | None:
        reply = self.transport.call("GET", path("quotas", project_id, "details"), expect=(403, 404))
        quota = reply["quota"].get("port") if reply.ok else None
        return int(quota["limit"] - quota["used"]) if quota and quota["limit"] >= 0 else None

    def check_auto_allocation(self, project_id: str) -> None:
        self._auto_topology(project_id, {"fields": "dry-run"})

    def auto_allocate(self, project_id: str) -> str:
        return str(self._auto_topology(project_id, {})["id"])

    def _auto_topology(self, project_id: str, query: dict[str, str]) -> Json:
        reply = self._call_for_user(
            "GET",
            path("auto-allocated-topology", project_id),
            "use an auto-allocated network",
            query=query,
        )
        if not reply.ok:
            raise reply.error(
                Code.NO_AUTO_NETWORK, f"No network can be allocated for project {project_id}."
            )
        return dict(reply["auto_allocated_topology"])

    def security_groups(
        self, *, project_id: str | None = None, ids: Collection[str] | None = None
    ) -> dict[str, str]:
        filters = {} if project_id is None else {"project_id": [project_id]}
        if ids is not None:
            filters["id"] = list(ids)
        return {
            group["id"]: group["name"]
            for group in self.transport.list("/security-groups", ("id", "name"), filters)
        }

    def free_addresses(self, network_ids: Collection[str], enough: int = 1) -> dict[str, int]:
        counts = addresses.count(self.transport, network_ids, enough)
        return {subnet: each.free for subnet, each in counts.items()}

    def physical_networks(
        self, hosts: Collection[str] | None, *, fresh: bool = False
    ) -> dict[str, frozenset[str]]:
        if hosts is None or len(hosts) > MANY_HOSTS:
            every = (
                self._caches.all_hosts.get(None, partial(self._read_agents, None), fresh=fresh)
                or {}
            )
            return (
                dict(every)
                if hosts is None
                else {host: every[host] for host in hosts if host in every}
            )
        found = self._caches.hosts.get_many(
            hosts, lambda missing: dict.fromkeys(missing) | self._read_agents(missing), fresh=fresh
        )
        return {host: names for host, names in found.items() if names is not None}

    def _read_agents(self, hosts: list[str] | None) -> dict[str, frozenset[str]]:
        return {host: each.mapped for host, each in agents.by_host(self.transport, hosts).items()}

    def wiring(self, *, pci: bool, fresh: bool = False) -> Wiring:
        cached = not fresh and None in self._caches.wiring
        both = self._caches.wiring.get(None, partial(self._read_wiring, None), fresh=fresh)
        found = both[pci] if both else {}
        if cached and (dead := [host for host, names in found.items() if names is None]):
            now = self._read_wiring(dead)[pci]
            found.update({host: now.get(host, frozenset()) for host in dead})
        return found

    def dead_hosts(self, hosts: Collection[str] | None, *, pci: bool) -> set[str]:
        return {host for host, names in self._read_wiring(hosts)[pci].items() if names is None}

    def _read_wiring(self, hosts: Collection[str] | None) -> dict[bool, Wiring]:
        found = agents.by_host(self.transport, hosts).items()
        return {
            True: {host: None if each.sriov_dead else each.live for host, each in found},
            False: {
                host: None if each.switch_dead else each.switched
                for host, each in found
                if each.switched is not None
            },
        }

    def expected_request(self, network: Net, *, fresh: bool = False) -> ResourceRequest:
        if not (policy := network.qos_policy_id):
            return ResourceRequest()

        def read() -> list[Json] | None:
            reply = self.transport.call("GET", path("qos", "policies", policy), expect=(404,))
            return list(reply["policy"]["rules"]) if reply.ok else None

        rules = self._caches.rules.get(policy, read, fresh=fresh) or []
        return parse.policy_request(rules, self._first_physical_network(network) if rules else None)

    def _first_physical_network(self, network: Net) -> str | None:
        """Neutron asks for bandwidth on a network's first segment, even if that is a tunnel."""
        if network.network_type or network.routed:
            return network.physical_network
        found = self.transport.list("/networks", ("id", "segments"), {"id": network.id})
        segments = [segment for each in found for segment in each.get("segments", ())]
        return segments[0]["provider:physical_network"] if segments else network.physical_network


def _in_parallel(*reads: Callable[[], list[Json]]) -> list[list[Json]]:
    return RealSystem().map(lambda call: call(), reads)


def _by_network(items: Iterable[Json]) -> dict[str, list[Json]]:
    grouped = defaultdict(list)
    for item in items:
        grouped[item["network_id"]].append(item)
    return grouped


def _dhcp_servers(ports: list[Json]) -> dict[str, str]:
    """Map each subnet to its DHCP agent's address. As in Nova, OVN's metadata port is not one."""
    return {
        address["subnet_id"]: address["ip_address"]
        for port in ports
        for address in port["fixed_ips"]
    }
