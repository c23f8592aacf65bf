"""Neutron's API on a test's NeutronFixture, which itself imitates only Neutron's Python client."""

import ipaddress
from collections import Counter

EXTENSIONS = ("binding", "binding-extended", "agent", "network-ip-availability", "rbac-policies")
ADDRESSES = 200  # In each subnet. The fixture's own allocation pools are not all valid.


class Refusal(Exception):
    """Its arguments are an HTTP status and Neutron's name for the error."""


class Neutron:
    """Neutron's API on a NeutronFixture. Port calls use its methods, which tests may replace."""

    def __init__(self, fixture, front):
        self.fixture, self._front, self._revisions = fixture, front, {}

    def answer(self, method, parts, query, body, if_match):
        match method, *parts:
            case "GET", collection:
                key = collection.replace("-", "_")
                return {key: [each for each in getattr(self, key)() if _matches(each, query)]}
            case "GET", "quotas", project, "details":
                limit = self.fixture.show_quota(project)["quota"]["port"]
                used = sum(each["project_id"] == project for each in self.ports())
                return {"quota": {"port": {"limit": limit, "used": used}}}
            case "GET", "auto-allocated-topology", project:
                return self.fixture.get_auto_allocated_topology(project)
            case "POST", "ports":
                return {"port": self._create(body["port"])}
            case _, "ports", port_id, *rest:
                port = self._port(port_id)
                if if_match not in (None, f"revision_number={port['revision_number']}"):
                    raise Refusal(412, "RevisionNumberConstraintFailed")
                return self._about_port(method, port, rest, body)
        raise Refusal(404, "HTTPNotFound")

    def _about_port(self, method, port, rest, body):
        fixture, port_id = self.fixture, port["id"]
        bindings = {key: each for key, each in fixture._port_bindings[port_id].items() if key}
        match method, *rest:
            case ("PUT",):
                return {"port": self._update(port, body["port"])}
            case ("DELETE",):
                return fixture.delete_port(port_id)
            case "GET", "bindings":
                return {"bindings": list(bindings.values())}
            case "POST", "bindings":
                if body["binding"]["host"] in bindings:
                    raise Refusal(409, "PortBindingAlreadyExists")
                return fixture.create_port_binding(port_id, body)
            case _, "bindings", host, *_ if host not in bindings:
                raise Refusal(404, "PortBindingNotFound")
            case "PUT", "bindings", host, "activate":
                return fixture.activate_port_binding(port_id, host)
            case "DELETE", "bindings", host:
                return fixture.delete_port_binding(port_id, host)
        raise Refusal(404, "HTTPNotFound")

    def _port(self, port_id):
        if port_id not in self.fixture._ports:
            raise Refusal(404, "PortNotFound")
        return self._completed(self.fixture.show_port(port_id)["port"])

    def _completed(self, port):
        """The fixture has no revisions, and its ports have a VIF type even when unbound."""
        seen, revision = self._revisions.get(port["id"], (None, 0))
        self._revisions[port["id"]] = _, revision = port, revision + (port != seen)
        unbound = {} if port.get("binding:host_id") else {"binding:vif_type": "unbound"}
        defaults = {"project_id": port.get("tenant_id")}
        if any(each["alias"] == "dns-integration" for each in self.extensions()):
            defaults["dns_name"] = ""
        return defaults | port | unbound | {"revision_number": revision}

    def _create(self, asked):
        """The fixture overwrites the request with its default port, so put the request back."""
        port = self.fixture._ports[self.fixture.create_port({"port": asked})["port"]["id"]]
        given = port["fixed_ips"]
        port.update(asked, tenant_id=asked["project_id"], fixed_ips=[])
        subnets = [each for each in self.subnets() if each["network_id"] == asked["network_id"]]
        if "fixed_ips" in asked:
            port["fixed_ips"] = self._addresses(port, asked["fixed_ips"])
        elif any(each.get("segment_id") for each in subnets):
            port["ip_allocation"] = "deferred"
        elif subnets:
            fits = given[0]["subnet_id"] in {each["id"] for each in subnets}
            first = [{"subnet_id": subnets[0]["id"]}]
            port["fixed_ips"] = given if fits else self._addresses(port, first)
        return self._port(port["id"])

    def _update(self, port, change):
        host = change.get("binding:host_id")
        if "fixed_ips" in change:
            change["fixed_ips"] = self._addresses(port, change["fixed_ips"])
        elif host and port.get("ip_allocation") == "deferred" and not port["fixed_ips"]:
            reached = (
                {"subnet_id": each["id"]}
                for each in self.subnets()
                if each["network_id"] == port["network_id"]
                and host in self._front.hosts_of_segment(each.get("segment_id"))
            )
            change["fixed_ips"] = self._addresses(port, list(reached)[:1])
        if host == "":  # The fixture unbinds on None, and only once.
            change["binding:host_id"] = None
            if not self.fixture._get_active_binding(port["id"])[1]:
                del change["binding:host_id"]
        self.fixture.update_port(port["id"], {"port": change})
        return self._port(port["id"])

    def _addresses(self, port, asked):
        used = {ip["ip_address"] for each in self.ports() for ip in each["fixed_ips"]}
        ranges = {
            each["id"]: ipaddress.ip_network(each["cidr"], strict=False)
            for each in self.subnets()
            if each["network_id"] == port["network_id"]
        }

        def complete(subnet_id=None, ip_address=None):
            if not ip_address:
                free = (str(ranges[subnet_id][number]) for number in range(4, ADDRESSES))
                ip_address = next(each for each in free if each not in used)
            address = ipaddress.ip_address(ip_address)
            subnet_id = subnet_id or next((key for key in ranges if address in ranges[key]), None)
            if not subnet_id:
                raise Refusal(400, "InvalidIpForNetwork")
            return {"subnet_id": subnet_id, "ip_address": ip_address}

        return [complete(**each) for each in asked if not each.get("delete_subnet")]

    def ports(self):
        return [self._completed(each) for each in self.fixture.list_ports(True)["ports"]]

    def networks(self):
        found = self.fixture.list_networks()["networks"]
        return [{"project_id": each.get("tenant_id"), **each} for each in found]

    def subnets(self):
        """The libvirt tests' fixture keeps some subnets only inside their networks."""
        inside = [each for network in self.networks() for each in network.get("subnets", ())]
        found = [*inside, *self.fixture.list_subnets()["subnets"]]
        return list({each["id"]: each for each in found if isinstance(each, dict)}.values())

    def segments(self):
        return getattr(self.fixture, "segments", [])

    def security_groups(self):
        return self.fixture.list_security_groups()["security_groups"]

    def floatingips(self):
        return self.fixture.list_floatingips()["floatingips"]

    def extensions(self):
        return self.fixture.list_extensions()["extensions"] + [{"alias": x} for x in EXTENSIONS]

    def rbac_policies(self):
        grant = {"object_type": "network", "action": "access_as_shared", "target_tenant": "*"}
        shared = [each["id"] for each in self.networks() if each.get("shared")]
        return [{"id": each, "object_id": each, **grant} for each in shared]

    def network_ip_availabilities(self):
        used = Counter(ip["subnet_id"] for each in self.ports() for ip in each["fixed_ips"])
        return [
            {
                "network_id": each["network_id"],
                "subnet_ip_availability": [
                    {
                        "subnet_id": each["id"],
                        "cidr": each["cidr"],
                        "total_ips": ADDRESSES,
                        "used_ips": used[each["id"]],
                    }
                ],
            }
            for each in self.subnets()
        ]

    def agents(self):
        """A host reaches every plain network, and the segments whose aggregates it is in."""
        plain = {each.get("provider:physical_network") for each in self.networks()} - {None}
        reach = {host: set(plain) for host in self._front.hosts}
        for segment in self.segments():
            for host in self._front.hosts_of_segment(segment["id"]) & reach.keys():
                reach[host].add(segment["physical_network"])
        agent = {"alive": True, "agent_type": "Open vSwitch agent"}
        return [
            {"id": host, "host": host, "configurations": {"bridge_mappings": sorted(names)}} | agent
            for host, names in reach.items()
        ]


def _matches(item, query):
    return all(str(item.get(key)) in values for key, values in query.items() if key != "fields")
