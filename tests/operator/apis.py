"""The HTTP reads that the inventories make, answered from the doubles' state.

The real clients do the paging, batching and parsing. Each call passes through the tap, with the
method "GET" and the arguments (path, query).
"""

import bisect
import re
from collections import defaultdict
from types import SimpleNamespace

from flows.model import Constraints
from orchestrator.clients.http import MAX_QUERY, Reply, encode
from orchestrator.clients.identity import IdentityTransport
from orchestrator.clients.neutron import NeutronTransport
from orchestrator.clients.nova import NovaTransport
from orchestrator.clients.placement import PlacementTransport
from tests.doubles import Call
from tests.doubles.placement import Placement

NOT_FOUND = 404, {"itemNotFound": {}}


def page(key, ids, query, render, most):
    """`ids` is sorted."""
    limit = min(int(query.get("limit", [most])[0]), most)
    start = bisect.bisect_right(ids, query["marker"][0]) if "marker" in query else 0
    chosen = ids[start : start + limit]
    body = {key: [render(each) for each in chosen]}
    if len(chosen) == limit:
        link = f"http://elsewhere.invalid/?limit={limit}&marker={chosen[-1]}"
        body[f"{key}_links"] = [{"rel": "next", "href": link}]
    return 200, body


def matching(query, items):
    filters = {name: values for name, values in query.items() if name not in ("fields", "limit")}
    return [each for each in items if all(each[name] in filters[name] for name in filters)]


def port_ids(estate):
    return sorted(estate.state.ports)


def ports_by_description(estate):
    index = defaultdict(list)
    for key in port_ids(estate):
        index[estate.state.ports[key].port.description].append(key)
    return index


def consumers_by_provider(estate):
    index = defaultdict(dict)
    for consumer, allocation in estate.state.allocations.items():
        for provider, held in allocation.providers.items():
            index[provider][consumer] = {"resources": held}
    return index


def listed_servers(estate):
    """As Nova does, leave out the soft-deleted and those of a down cell."""
    return sorted(
        key
        for key, server in estate.servers.items()
        if server.host not in estate.lost_cell and server.state != "soft-delete"
    )


class Answering:
    def __init__(self, estate):
        self.estate, self.state = estate, estate.state
        self.endpoint = SimpleNamespace(url=lambda: "http://doubles.invalid")

    def call(self, method, path, *, query=None, headers=None, expect=(), body=None):
        if path.endswith("/action"):
            self.estate.act(path.split("/")[2], *body)
            return Reply(self.service, f"POST {path}", 202, {}, "")
        if method == "POST":
            attach = path.split("/")[2], body["interfaceAttachment"]["port_id"]
            return self.estate.dispatch(
                Call("nova", "attach", attach, {}, None, self.estate.attach)
            )
        assert method == "GET"
        assert len(encode(query or {})) <= MAX_QUERY + 100, "a proxy would refuse this URI"
        lists = {k: [v] if isinstance(v, str) else list(v) for k, v in (query or {}).items()}
        call = Call(self.service, method, (path, lists), {}, None, self._answer)
        status, body = self.estate.dispatch(call)
        reply = Reply(self.service, f"GET {path}", status, body, "NotFound" * (status == 404))
        return self._accepted(reply, expect)

    def _answer(self, path, query):
        name, *parts = path.strip("/").split("/")
        with self.state.lock:
            return getattr(self, "get_" + name.replace("-", "_"))(query, *parts)


class NeutronApi(Answering, NeutronTransport):
    def get_ports(self, query):
        ports = self.state.ports
        if "device_id" in query:
            by_device = self.state.by_device
            ids = sorted(key for each in query["device_id"] for key in by_device.get(each, ()))
        elif "id" in query:
            ids = sorted(key for key in query["id"] if key in ports)
        elif "description" in query:
            ids = self.estate.index(ports_by_description).get(query["description"][0], ())
        elif "fixed_ips" in query:
            ids = sorted(
                key
                for key, row in ports.items()
                if any(
                    f"subnet_id={ip.subnet_id}" in query["fixed_ips"] for ip in row.port.fixed_ips
                )
            )
        elif "name" in query:
            ids = sorted(key for key in ports if ports[key].port.name in query["name"])
        elif "binding:host_id" in query:
            ids = sorted(key for key in ports if ports[key].port.host in query["binding:host_id"])
        else:
            ids = self.estate.index(port_ids)
        return page("ports", ids, query, self._port, self.estate.page_size)

    def _port(self, key):
        port = self.state.ports[key].port
        plain = ("id", "network_id", "project_id", "mac_address", "name", "description", "status")
        more = ("admin_state_up", "ip_allocation", "device_id", "device_owner", "dns_name")
        bound = ("vif_type", "vif_details", "vnic_type", "profile")
        return {
            **{name: getattr(port, name) for name in plain + more},
            **{f"binding:{name}": getattr(port, name) for name in bound},
            "binding:host_id": port.host,
            "created_at": "2020-01-02T00:00:00Z"
            if key in self.estate.late
            else "2020-01-01T00:00:00Z",
            "revision_number": port.revision,
            "trunk_details": {
                "sub_ports": [{"port_id": p} for p in self.state.ports[key].subports]
            },
            "fixed_ips": [dict(vars(each)) for each in port.fixed_ips],
            "resource_request": {
                "request_groups": [dict(vars(each)) for each in port.resource_request.groups],
                "same_subtree": port.resource_request.same_subtree,
            },
        }

    def get_trunks(self, query):
        subports = [{"port_id": each} for each in self.estate.subports]
        return 200, {
            "trunks": [{"id": "trunk", "port_id": self.estate.parent, "sub_ports": subports}]
        }

    def get_agents(self, query):
        return 200, {
            "agents": [
                {
                    "host": host.name,
                    "alive": host.alive,
                    "configurations": {"bridge_mappings": dict.fromkeys(host.physnets)},
                }
                for host in map(self.state.hosts.get, query.get("host", self.state.hosts))
                if host and host.name not in self.estate.agentless
            ]
            + [
                {"host": host, "alive": True, "configurations": {"device_mappings": {"fabric": []}}}
                for host in self.estate.with_sriov
            ]
        }

    def get_networks(self, query):
        rows = self.state.networks.values()
        return 200, {
            "networks": matching(
                query, (vars(r.net) | {"shared": r.net.id in self.estate.shared} for r in rows)
            )
        }

    def get_subnets(self, query):
        subnets = (
            {
                "network_id": key,
                "project_id": row.net.project_id,
                "name": subnet.cidr,
                "allocation_pools": self.estate.pool_ranges.get(subnet.id, []),
                **vars(subnet),
            }
            for key, row in self.state.networks.items()
            for subnet in row.net.subnets
        )
        return 200, {"subnets": matching(query, subnets)}

    def get_segments(self, query):
        segments = (
            {"network_id": key, **vars(segment)}
            for key, row in self.state.networks.items()
            for segment in row.net.segments
        )
        return 200, {"segments": matching(query, segments)}

    def get_network_ip_availabilities(self, query):
        def subnets(key):
            for subnet, pool in self.state.networks[key].addresses.pools.items():
                total = self.estate.pool_sizes[subnet]
                yield {
                    "subnet_id": subnet,
                    "used_ips": total - pool.free,
                    "ip_availability_details": {
                        "total_ips_in_allocation_pool": total,
                        "used_ips_in_allocation_pool": total - pool.free,
                    },
                }

        found = [{"subnet_ip_availability": list(subnets(key))} for key in query["network_id"]]
        return 200, {"network_ip_availabilities": found}


class PlacementApi(Answering, PlacementTransport):
    def get_resource_providers(self, query, key=None, part=None):
        state = self.state
        if part == "inventories":
            total = self.estate.segment_totals.get(key)
            return (200, {part: {"IPV4_ADDRESS": {"total": total}}}) if total else NOT_FOUND
        if part == "traits":
            return 200, {part: list(state.providers[key].traits)}
        if part == "allocations":
            return 200, {part: self.estate.index(consumers_by_provider).get(key, {})}
        providers = state.providers.values()
        if "member_of" in query:
            hosts = state.hosts_on.get(state.aggregates[query["member_of"][0]], {}).values()
            providers = [h.providers[0] for h in hosts if h.name not in self.estate.unaggregated]
        listed = [
            {"uuid": each.id, "name": each.name, "root_provider_uuid": self._root_of(each)}
            for each in providers
        ]
        return 200, {"resource_providers": listed}

    def _root_of(self, provider):
        return self.state.hosts[provider.host].providers[0].id

    def get_allocation_candidates(self, query):
        asked = {name: int(n) for name, n in re.findall(r"(\w+):(\d+)", query["resources"][0])}
        required = query["required"][0].split(",") if "required" in query else ()
        found = [
            each
            for each in Placement(self.state).candidates(asked, Constraints())
            if self.state.hosts[each.host].providers[0].traits.issuperset(required)
        ]
        return 200, {
            "allocation_requests": [{"allocations": each.allocations} for each in found],
            "provider_summaries": {
                provider.id: {
                    "root_provider_uuid": self._root_of(provider),
                    "traits": list(provider.traits),
                    "resources": {
                        name: {"capacity": total, "used": provider.used[name]}
                        for name, total in provider.totals.items()
                    },
                }
                for each in found
                for provider in self.state.hosts[each.host].providers
            },
        }


class KeystoneApi(Answering, IdentityTransport):
    def get_projects(self, query, key=None):
        if key:
            return (200, {}) if key in self.state.projects else (404, {"error": {}})
        return 200, {"projects": matching(query, self.estate.named_projects)}


class NovaApi(Answering, NovaTransport):
    def get_os_services(self, query):
        estate = self.estate
        if not estate.has_nova:
            return NOT_FOUND
        return 200, {
            "services": [
                {"host": host, "binary": "nova-compute", "status": "UNKNOWN"}
                if host in estate.lost_cell
                else {
                    "host": host,
                    "binary": "nova-compute",
                    "zone": estate.zones.get(host, "nova"),
                    "state": "down" if host in estate.down else "up",
                    "status": "disabled" if host in estate.disabled else "enabled",
                    "forced_down": host in estate.forced_down,
                }
                for host in self.state.hosts
            ]
        }

    def get_os_hypervisors(self, query, _detail):
        def render(host):
            return {"id": host, "hypervisor_hostname": host, "service": {"host": host}}

        return page("hypervisors", sorted(self.state.hosts), query, render, self.estate.page_size)

    def get_servers(self, query, key="detail", actions=None, request=None):
        estate = self.estate
        if key in estate.hidden:
            return NOT_FOUND
        if actions:
            return self._actions(key, request)
        if key != "detail":
            return (200, {"server": self._server(key)}) if key in estate.servers else NOT_FOUND
        if "changes-since" in query:
            every = estate.servers | estate.deleted
            return 200, {"servers": [self._render(each) for each in every.values()]}
        if "deleted" in query:
            found = [
                each
                for key, each in estate.deleted.items()
                if key in query.get("uuid", [key])
                and re.search(query.get("name", [""])[0], each.name)
            ]
            return 200, {"servers": [self._render(each) for each in found]}
        ids = estate.index(listed_servers)
        if "uuid" in query:
            ids = [key for key in ids if key in query["uuid"]]
        if "status" in query:
            ids = [key for key in ids if estate.servers[key].state.upper() in query["status"]]
        if "host" in query:
            ids = [key for key in ids if estate.servers[key].host in query["host"]]
        if "name" in query:
            ids = [key for key in ids if re.search(query["name"][0], estate.servers[key].name)]
        return page("servers", ids, query, self._server, estate.page_size)

    def _server(self, key):
        return self._render(self.estate.servers[key])

    def _render(self, server):
        key = server.id
        if server.host in self.estate.lost_cell:
            return {"id": key, "status": "UNKNOWN"}
        usual = (
            {"message": "It failed.", "created": server.updated}
            if server.state == "error"
            else None
        )
        fault = self.estate.faults.get(key, usual)
        return {
            "id": key,
            "name": server.name,
            "status": server.state.upper(),
            "updated": server.updated,
            "addresses": {"net": [{"OS-EXT-IPS-MAC:mac_addr": mac} for mac in server.macs]},
            "tenant_id": self.estate.project,
            "user_id": "user",
            "image": ""
            if key in self.estate.on_volumes
            else {"id": "image", "properties": dict(server.image_properties)},
            "flavor": {"vcpus": 1, "ram": 512, "disk": 0, "ephemeral": 0, "swap": 0}
            | {"extra_specs": dict(server.extra_specs)}
            | self.estate.sizes.get(key, {}),
            "metadata": {"port-orchestrator:readdress": "True"} if server.consents else {},
            "config_drive": "True" if server.config_drive else "",
            "pinned_availability_zone": server.pinned_zone,
            "OS-EXT-AZ:availability_zone": "nova",
            "OS-EXT-SRV-ATTR:host": server.host or None,
            "OS-EXT-SRV-ATTR:hypervisor_hostname": server.host or None,
            "OS-EXT-STS:vm_state": server.state,
            "OS-EXT-STS:task_state": server.task,
            "OS-EXT-STS:power_state": 1 if server.powered_on else 4,
            "OS-SRV-USG:launched_at": server.launched_at or None,
        } | ({"fault": fault} if fault else {})

    def _actions(self, key, request):
        action = self.estate.unfinished.get(key)
        if (key, request) in self.estate.events:
            return 200, {"instanceAction": {"events": self.estate.events[key, request][::-1]}}
        if request:
            return 200, {"instanceAction": {"events": [{"finish_time": None}] if action else []}}
        return 200, {"instanceActions": [action] if action else self.estate.actions.get(key, [])}

    def get_os_server_groups(self, query):
        start = int(query["offset"][0])
        return 200, {"server_groups": self.estate.server_groups[start:][: self.estate.page_size]}

    def get_os_migrations(self, query):
        found = [
            each
            for each in reversed(self.estate.migrations)
            if each["instance_uuid"] in query.get("instance_uuid", [each["instance_uuid"]])
            if each["source_node"] in query.get("source_compute", [each["source_node"]])
            if "host" not in query
            or query["host"][0] in (each["source_node"], each["dest_compute"])
        ]
        return 200, {"migrations": found}

    def get_flavors(self, query, key):
        flavors = self.estate.flavors
        if key == "detail":
            return 200, {"flavors": list(flavors.values())}
        return (200, {"flavor": flavors[key]}) if key in flavors else NOT_FOUND
