"""Build what belongs to one case alone: the user's ports and groups, the quota and the request."""

import time
from unittest import mock

import layouts
from harness import Api

from .topology import POOL_SIZES, address


class Scene:
    def __init__(self, lab, topology, case):
        self.lab, self.topology, self.case = lab, topology, case
        self.networks, self.places = topology.networks, topology.places
        self.names = {lab.project: "demo", lab.admin.session.get_project_id(): "admin"}
        self.groups, self.chosen, self.servers = {}, [], []
        self.nics = [self._nic(nic, index) for index, nic in enumerate(case["nics"])]
        if case.get("meanwhile", {}).get("what") == "floating-ip":
            self.floating = layouts.floating_ip(lab, self.places[0][0].subnets[0])
        if "spare_ports" in case:
            self._limit_ports(case["spare_ports"])

    def request(self):
        case, fields = self.case, {}
        if "groups" in case:
            ids = [self.group(name) for name in case["groups"].split()]
            fields["security_groups"] = [{"name": each} for each in ids]
        if "zone" in case:
            fields["availability_zone"] = case["zone"]
        if "hostname" in case:
            fields["hostname"] = case["hostname"]
        if "server_group" in case:
            fields["hints"] = {"group": self._server_group(case["server_group"])}
        if "node" in case:
            fields["hypervisor_hostname"] = case["node"]
        requests = case["count"] if "apart" in case else 1
        if case["count"] > requests:
            fields |= {"min_count": case["count"], "return_reservation_id": True}
        api = self._admin_in_project() if "node" in case else self.lab.user
        with mock.patch.object(self.lab, "user", api):
            for number in range(requests):
                time.sleep(case["apart"] if number else 0)
                made = self.lab.request(*self.nics, **fields)
                self.servers += made if isinstance(made, list) else [made]

    def _server_group(self, policy):
        lab = self.lab
        made = lab.user.create("nova", "/os-server-groups", "server_group", name="g", policy=policy)
        lab.last.callback(lab.remove, "nova", f"/os-server-groups/{made['id']}")
        return made["id"]

    def _admin_in_project(self):
        """Only an administrator may name a node."""
        lab, api = self.lab, Api("admin")
        (role,) = lab.admin("GET", "keystone", "/roles?name=admin")["roles"]
        user = lab.admin.session.get_user_id()
        path = f"/projects/{lab.project}/users/{user}/roles/{role['id']}"
        lab.admin("PUT", "keystone", path)
        lab.last.callback(lab.remove, "keystone", path)
        auth = api.session.auth
        auth.project_id, auth.project_name = lab.project, None
        auth.invalidate()
        return api

    def group(self, name):
        """What a request calls the group: `default`, or the id of a group that is made for it."""
        if name not in ("default", *self.groups):
            made = self.lab.user.create("neutron", "/security-groups", "security_group", name=name)
            self.lab.last.callback(self.lab.remove, "neutron", f"/security-groups/{made['id']}")
            self.groups[name] = made["id"]
        return self.groups.get(name, name)

    def _nic(self, nic, position):
        network, places = self.networks[nic["network"]], self.places[nic["network"]]
        entry = {"tag": f"tag{position}"} if nic.get("tag") else {}
        place = next((each for each in places if each.name == nic.get("rack")), places[0])
        usable = place.untyped_ipv4() or [s for s in place.subnets if s["kind"] == "stateful"]
        # An ordinary port could not be made on a network that is full.
        is_tight = not place.segment_id and place.subnets[0]["kind"] in POOL_SIZES
        chosen = None
        if usable and ("address" in nic["how"] or (nic["how"] == "port" and is_tight)):
            chosen = address(usable[-1], 50 + position)
            self.chosen.append(chosen)
        if "port" not in nic["how"]:
            return {"uuid": network["id"], **entry, **({"fixed_ip": chosen} if chosen else {})}
        fields = self._port_extra(nic.get("extra"), self.case["networks"][nic["network"]])
        if chosen:
            fields["fixed_ips"] = [{"ip_address": chosen}]
        api = Api("service") if "binding:profile" in fields else self.lab.admin
        port = self.lab.make(
            "port", api, network_id=network["id"], project_id=self.lab.project, **fields
        )
        self.lab.user_ports.add(port["id"])
        self.names[port["id"]] = f"brought{position}"
        return {**port, **entry}

    def _port_extra(self, extra, network):
        match extra:
            case "no-security":
                return {"port_security_enabled": False}
            case "guarantee" if network["kind"] != "overlay":
                return {"qos_policy_id": self.topology.guarantee()}
            case "dns-name":
                return {"dns_name": self.case.get("hostname", self.lab.name).partition(".")[0]}
            case "group":
                return {"port_security_enabled": True, "security_groups": [self.group("own")]}
            case "profile":
                return {"binding:profile": {"colour": "green"}, "description": "mine"}
        return {}

    def _limit_ports(self, spare):
        lab, path = self.lab, f"/quotas/{self.lab.project}"
        needed = self.case["count"] * sum("uuid" in nic for nic in self.nics)
        used = len(lab.find("ports", project_id=lab.project))
        lab.undo.callback(lab.remove, "neutron", path)
        limit = used + max(needed + spare, 0)  # Neutron refuses a quota below what is used.
        lab.admin("PUT", "neutron", path, {"quota": {"port": limit}})
