"""Drive the test cloud through its HTTP APIs, and check that its records agree."""

import json
import random
import re
import sys
import time
import uuid
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from keystoneauth1.exceptions import NotFound

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import cloud
import seed
from api import Api
from cloud import RACKS

GRACE = 45  # Seconds allowed for clean-up in the background.
RULES = cloud.ROOT / "faults/rules.json"
CALLS = cloud.ROOT / "log/calls.jsonl"
CREATE = r"^POST /v2.0/ports(\.json)? "
BIND = r'^(POST|PUT) /v2.0/ports.*"(binding:host_id|host)": ?"[ab][12]"'
WRITE = r"^(POST|PUT) /v2.0/ports"
DELETE = r"^DELETE /v2.0/ports/[^/]+ "
ENDED = {"completed", "confirmed", "reverted", "done", "error", "failed", "cancelled"}


def eventually(check, seconds=GRACE, every=0.3):
    """Repeat check until it neither fails an assertion nor returns False; return its result."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result is not False, f"still not so after {seconds} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(every)


def host_of(server):
    return server["OS-EXT-SRV-ATTR:host"]


def fault_of(server):
    return server.get("fault", {}).get("message", "")


def names(message, resource):
    return resource["id"] in message or resource["name"] in message


def addresses(port):
    return [ip["ip_address"] for ip in port["fixed_ips"]]


class Lab:
    """One scenario's resources and faults. Servers and ports belong to the member `demo`."""

    def __init__(self):
        self.admin, self.user = Api("admin"), Api("demo")
        self.project = self.user.session.get_project_id()
        self.image = self.user("GET", "glance", "/images?name=tiny")["images"][0]["id"]
        self.name = f"acceptance-{uuid.uuid4().hex[:8]}"
        self.faults, self.undo = ExitStack(), ExitStack()
        self.nics, self.user_ports, self.aggregates, self.rules = {}, set(), {}, []
        self.log_start = CALLS.stat().st_size if CALLS.exists() else 0
        self.older = {port["id"] for port in self.find("ports")} | set(self.allocations())

    # Neutron

    def find(self, collection, **filters):
        """OVN's metadata port, which is on every network, is left out."""
        found = self.admin("GET", "neutron", f"/{collection}", params=filters)[collection]
        return [each for each in found if each.get("device_owner") != "network:distributed"]

    def make(self, kind, api=None, **fields):
        path = f"/{kind.replace('_', '-')}s"
        made = (api or self.admin).create("neutron", path, kind, **fields)
        self.undo.callback(self.remove, "neutron", f"{path}/{made['id']}")
        return made

    def remove(self, service, path):
        with suppress(NotFound):
            self.admin("DELETE", service, path)

    def shared(self, name):
        return self.find("networks", name=name)[0]

    def network(self, physnet=None, **fields):
        """A network of the user's with one subnet: VXLAN, or a VLAN on physnet."""
        network = self._network(physnet, **fields)
        self._subnet(network, "198.19.8.0/24")
        return network

    def routed(self, a=None, b=None, versions=(4,)):
        """A routed network with `a` free addresses in rack-a and `b` in rack-b.

        None means no segment there. Addresses start at 198.19.10.10 and 198.19.11.10.
        """
        sizes = {rack: size for rack, size in (("rack-a", a), ("rack-b", b)) if size}
        first, *others = sizes
        network = self._network(first)
        for rack in others:
            self.admin.create("neutron", "/segments", "segment", network_id=network["id"],
                              network_type="vlan", physical_network=rack,
                              segmentation_id=network["provider:segmentation_id"])
        segments = self.find("segments", network_id=network["id"])
        for segment in segments:
            rack = segment["physical_network"]
            n = 10 if rack == "rack-a" else 11
            for version in versions:
                stem, tail = {4: (f"198.19.{n}.", "0/24"), 6: (f"2001:db8:{n}::", "/64")}[version]
                pool = {"start": f"{stem}10", "end": f"{stem}{9 + sizes[rack]}"}
                self._subnet(network, stem + tail, segment_id=segment["id"],
                             allocation_pools=[pool])
        for segment in segments if 4 in versions else ():
            self.await_aggregate(segment["id"], segment["physical_network"])
        return network

    def await_aggregate(self, segment, rack):
        """Wait until Placement has the rack's hosts in the segment's aggregate.

        Neutron does that in the background, and drops a whole batch of such work if one part
        fails, as the removal of an older segment often does. Then finish the work for it.
        """
        hosts = [each["uuid"] for each in seed.providers(self.admin)
                 if RACKS.get(each["name"]) == rack]

        def held(provider):
            return self.admin("GET", "placement", f"/resource_providers/{provider}/aggregates")

        def is_whole(finish=False):
            if not seed.providers(self.admin, f"?uuid={segment}"):
                if not finish:
                    return False
                self.admin("POST", "placement", "/resource_providers",
                           {"uuid": segment, "name": f"Neutron segment id {segment}"})
            (aggregate,) = held(segment)["aggregates"] or [segment]
            lacking = {each: now for each in (segment, *hosts)
                       if aggregate not in (now := held(each))["aggregates"]}
            for provider, now in lacking.items() if finish else ():
                self.admin("PUT", "placement", f"/resource_providers/{provider}/aggregates",
                           {**now, "aggregates": [*now["aggregates"], aggregate]}, raise_exc=False)
            return not lacking

        try:
            eventually(is_whole, 15, every=0.1)
        except AssertionError:
            eventually(lambda: is_whole(finish=True))

    def _network(self, physnet, **fields):
        if physnet:
            used = {segment["segmentation_id"] for segment in self.find("segments")}
            fields |= {"provider:network_type": "vlan", "provider:physical_network": physnet,
                       "provider:segmentation_id": random.choice([*set(range(200, 4000)) - used])}
        return self.make("network", name=f"net-{uuid.uuid4().hex[:8]}", project_id=self.project,
                         **fields)

    def _subnet(self, network, cidr, **fields):
        self.admin.create("neutron", "/subnets", "subnet", network_id=network["id"], cidr=cidr,
                          ip_version=6 if ":" in cidr else 4, enable_dhcp=False,
                          project_id=self.project, **fields)

    def port(self, network, **fields):
        port = self.make("port", self.user, network_id=network["id"], **fields)
        self.user_ports.add(port["id"])
        return port

    def min_bandwidth(self):
        return self.admin("GET", "neutron", "/qos/policies?name=min-bw")["policies"][0]["id"]

    def ports(self, server):
        return self.find("ports", device_id=server["id"])

    def made_ports(self):
        """The ports that the cloud, not the user, has made during this scenario."""
        known = self.older | self.user_ports
        return [port for port in self.find("ports") if port["id"] not in known]

    def bindings(self, port):
        """The port's (host, status) pairs. Neutron answers only for ports with a compute owner."""
        bindings = self.admin("GET", "neutron", f"/ports/{port['id']}/bindings")["bindings"]
        return sorted((each["host"], each["status"]) for each in bindings if each["host"])

    # Nova and Placement

    def prefer(self, *hosts, weigh_failures=False):
        """Rank hosts in this order, the rest last. Past build failures count only if asked."""
        for host in RACKS:
            if host not in self.aggregates:
                made = self.admin.create("nova", "/os-aggregates", "aggregate",
                                         name=f"{self.name}-{host}")
                path = self.aggregates[host] = f"/os-aggregates/{made['id']}"
                self.undo.callback(self.remove, "nova", path)
                self.admin("POST", "nova", f"{path}/action", {"add_host": {"host": host}})
                self.undo.callback(self.admin, "POST", "nova", f"{path}/action",
                                   {"remove_host": {"host": host}})
            weight = 100 * (len(RACKS) - hosts.index(host)) if host in hosts else 1
            metadata = {"ram_weight_multiplier": str(weight),
                        "build_failure_weight_multiplier": str(10**6 * weigh_failures)}
            self.admin("POST", "nova", f"{self.aggregates[host]}/action",
                       {"set_metadata": {"metadata": metadata}})

    def request(self, *nics, hints=None, **fields):
        """POST a server. A NIC is a network, a port, or an entry as Nova's API takes it.

        Each may have a `tag`.
        """
        entries = [{"port" if "network_id" in nic else "uuid": nic["id"],
                    **({"tag": nic["tag"]} if "tag" in nic else {})} if "id" in nic else nic
                   for nic in nics]
        body = {"name": self.name, "imageRef": self.image, "flavorRef": "small",
                "networks": entries or "none", **fields}
        hinted = {"os:scheduler_hints": hints} if hints else {}
        reply = self.user("POST", "nova", "/servers", {"server": body, **hinted})
        servers = [reply["server"]] if "server" in reply else self.servers(**reply)
        for server in servers:
            self.nics[server["id"]] = Counter(
                nic.get("network_id") or nic.get("id") or nic["uuid"] for nic in nics)
        return reply.get("server", servers)

    def boot(self, *nics, **fields):
        return self.active(self.request(*nics, **fields))

    def servers(self, **filters):
        """List this scenario's servers. Unlike showing one, this makes no call to Neutron."""
        query = {"name": self.name, **filters}
        return self.user("GET", "nova", "/servers", params=query)["servers"]

    def show(self, server):
        return self.admin("GET", "nova", f"/servers/{server['id']}")["server"]

    def settle(self, server, status="ACTIVE", seconds=60):
        """Wait for the status or for ERROR, with no task running; return the server."""
        wanted = [status, "ERROR"]

        def settled():
            if server["id"] not in [each["id"] for each in self.servers(status=wanted)]:
                raise AssertionError(f"neither {status} nor ERROR after {seconds} s")
            now = self.show(server)
            assert now["status"] in wanted and now["OS-EXT-STS:task_state"] is None
            # Nova clears the host last, even if an unshelve has set a new one by then.
            assert now["status"] != "SHELVED_OFFLOADED" or not host_of(now)
            return now
        return eventually(settled, seconds)

    def reach(self, server, status):
        server = self.settle(server, "ACTIVE" if status == "ERROR" else status)
        assert server["status"] == status, (
            f"{server['status']} after attempts on {self.attempts(server)}: {fault_of(server)}")
        return server

    def active(self, server):
        return self.reach(server, "ACTIVE")

    def act(self, server, action, arguments=None):
        self.admin("POST", "nova", f"/servers/{server['id']}/action", {action: arguments})

    def events(self, server, action):
        path = f"/servers/{server['id']}/os-instance-actions"
        request = next(each["request_id"] for each in self.admin("GET", "nova", path)[
            "instanceActions"] if each["action"] == action)
        return self.admin("GET", "nova", f"{path}/{request}")["instanceAction"]["events"][::-1]

    def attempts(self, server):
        """The hosts that started to build the server, from its action log, oldest first."""
        hosts = (event["host"] for event in self.events(server, "create"))
        return [host for host in dict.fromkeys(hosts) if host in RACKS]

    def migrations(self, server):
        query = f"/os-migrations?instance_uuid={server['id']}"
        return sorted(self.admin("GET", "nova", query)["migrations"], key=lambda each: each["id"])

    def migrate(self, server, action, arguments=None):
        """Start a move and return its migration record once it has ended or awaits confirmation."""
        before = len(self.migrations(server))
        self.act(server, action, arguments)

        def ended():
            new = self.migrations(server)[before:]
            assert new and new[0]["status"] in ENDED | {"finished"}, f"{action} hangs: {new}"
            return new[0]
        return eventually(ended, 60)

    def move(self, server, how, host=None):
        """Move a server by 'cold' or 'live' migration or by 'unshelve'; it must end ACTIVE."""
        if how == "unshelve":
            self.act(server, "shelve")
            self.reach(server, "SHELVED_OFFLOADED")
            self.act(server, "unshelve")
        elif how == "cold":
            status = self.migrate(server, "migrate")["status"]
            assert status == "finished", f"cold migration ended as {status}"
            self.reach(server, "VERIFY_RESIZE")
            self.act(server, "confirmResize")
        else:
            arguments = {"host": host, "block_migration": "auto"}
            status = self.migrate(server, "os-migrateLive", arguments)["status"]
            assert status == "completed", f"live migration ended as {status}"
        return self.active(server)

    def delete_servers(self):
        for server in self.servers():
            self.remove("nova", f"/servers/{server['id']}")
        eventually(lambda: not self.servers())

    def allocations(self):
        """Every consumer in Placement, as {consumer: {provider: resources}}."""
        found = {}
        for provider in seed.providers(self.admin):
            with suppress(NotFound):  # The provider of a deleted segment goes in the background.
                path = f"/resource_providers/{provider['uuid']}/allocations"
                for consumer, held in self.admin("GET", "placement", path)["allocations"].items():
                    found.setdefault(consumer, {})[provider["uuid"]] = held["resources"]
        return found

    def tree(self, host):
        (root,) = seed.providers(self.admin, f"?name={host}")
        return {each["uuid"] for each in seed.providers(self.admin, f"?in_tree={root['uuid']}")}

    # Faults

    def fail(self, step, *hosts):
        for host in hosts:
            path = cloud.ROOT / f"faults/{host}.{step}"
            self.faults.callback(path.unlink, missing_ok=True)
            path.touch()

    def silence_agents(self, *hosts):
        def all_are(alive):
            return all(agent["alive"] == alive for agent in self.find("agents", host=hosts))
        self.faults.callback(eventually, lambda: all_are(True))
        self.fail("agent", *hosts)
        eventually(lambda: all_are(False), every=1)

    def crash(self, *services):
        """SIGKILL services; `heal` starts them again."""
        def restart():
            since = time.time()
            cloud.start(*services)
            seed.wait_for_heartbeats(since)
        self.faults.callback(restart)
        cloud.kill(*services)

    def inject(self, *rules):
        """Give the proxy in front of Neutron these rules; `heal` withdraws them."""
        self.rules = [{"times": 1, **rule} for rule in rules]
        self.faults.callback(eventually, lambda: self._write_rules([]) == "[]")
        self._write_rules(self.rules)

    def _write_rules(self, rules):
        draft = RULES.with_suffix(".new")
        draft.write_text(json.dumps(rules))
        draft.replace(RULES)
        time.sleep(0.05)  # The proxy may be writing its counters back over the new file.
        return RULES.read_text()

    def fired(self):
        """How often each injected rule has been applied so far."""
        text = cloud.until("rules", RULES.read_text, 5)
        return [old["times"] - new["times"] for old, new in zip(self.rules, json.loads(text))]

    def await_fault(self):
        eventually(lambda: all(self.fired()), every=0.05)

    def calls(self, pattern=""):
        """Calls through the proxy that Neutron or a rule has answered during this scenario."""
        with open(CALLS, "a+") as log:
            log.seek(self.log_start)
            calls = [json.loads(line) for line in log if line.endswith("\n")]
        return [call for call in calls
                if re.search(pattern, "{method} {path} {body}".format(**call))]

    def heal(self):
        self.faults.close()

    # Checks

    def assert_nothing_made(self, but=()):
        def check():
            left = [port["id"] for port in self.made_ports() if port["device_id"] not in but]
            assert not left, f"ports left behind: {left}"
        eventually(check)

    def assert_bandwidth_held(self, server):
        """The port's profile names the provider, on the server's host, that holds its bandwidth."""
        def check():
            (port,) = self.ports(server)
            held = {provider for provider, resources in self.allocations()[server["id"]].items()
                    if resources.get("NET_BW_EGR_KILOBIT_PER_SEC") == 1_000_000}
            assert held, "the server has no bandwidth allocation"
            assert set(port["binding:profile"].get("allocation", {}).values()) == held
            assert held <= self.tree(host_of(server))
        eventually(check)

    def check(self):
        """The invariant: servers, ports, bindings and allocations agree, within GRACE seconds."""
        def check():
            try:
                problems = list(self._problems())
            except NotFound as error:
                problems = [f"still changing: {error}"]
            assert not problems, "; ".join(problems)
        eventually(check, every=1)

    def _problems(self):
        servers = {each["id"]: self.show(each) for each in self.servers()}
        ports = {port["id"]: port for port in self.find("ports") if port["id"] not in self.older}
        for missing in self.user_ports - set(ports):
            yield f"the user's port {missing} is gone"
        for port in ports.values():
            if port["device_id"] in servers:
                continue
            if port["id"] not in self.user_ports:
                yield f"port {port['id']} belongs to no server"
            elif (port["device_id"] or port["device_owner"] or port["binding:host_id"]
                  or port["binding:profile"].get("allocation")):
                yield f"the user's port {port['id']} was not released"
        allocations = self.allocations()
        holders = self.older | set(ports)
        for server in servers.values():
            own = [port for port in ports.values() if port["device_id"] == server["id"]]
            have, want = Counter(port["network_id"] for port in own), self.nics[server["id"]]
            if have - want or (server["status"] == "ACTIVE" and want - have):
                yield f"server {server['id']} has {len(own)} ports for {want.total()} NICs"
            if server["status"] == "ACTIVE":
                yield from self._wiring_problems(server, own)
                held = set(allocations.get(server["id"], ()))
                others = set().union(*(self.tree(h) for h in RACKS if h != host_of(server)))
                if not held or held & others:
                    yield f"server {server['id']} is not allocated on its own host alone"
            if host_of(server):
                holders.add(server["id"])
            holders |= {m["uuid"] for m in self.migrations(server) if m["status"] not in ENDED}
        for consumer in set(allocations) - holders:
            yield f"allocation of {consumer} is held for no placed server or running migration"

    def _wiring_problems(self, server, ports):
        host = host_of(server)
        for port in ports:
            if not port["fixed_ips"] or not port["device_owner"].startswith("compute:"):
                yield f"port {port['id']} has no address or no compute owner"
                continue
            bindings = self.bindings(port)
            if bindings != [(host, "ACTIVE")] or port["binding:vif_type"] != "ovs":
                yield f"port {port['id']} on {host} is {port['binding:vif_type']}, {bindings}"
            for ip in port["fixed_ips"]:
                segment = self.find("subnets", id=ip["subnet_id"])[0]["segment_id"]
                if segment and not self.find("segments", id=segment, physical_network=RACKS[host]):
                    yield f"{ip['ip_address']} is not routed to {host}"
        nova = {(ip["addr"], ip["OS-EXT-IPS-MAC:mac_addr"])
                for ips in server["addresses"].values() for ip in ips}
        neutron = {(ip, port["mac_address"]) for port in ports for ip in addresses(port)}
        if nova != neutron:
            yield f"Nova reports {sorted(nova)}, Neutron {sorted(neutron)}"

    def close(self):
        """Put the cloud back as it was, including whatever the cloud itself leaked."""
        with self.undo, ExitStack() as steps:
            steps.callback(self._sweep)
            steps.callback(eventually, self.delete_servers, 2 * GRACE)  # A delete can get lost.
            steps.callback(self.heal)

    def _sweep(self):
        for port in self.made_ports():
            self.remove("neutron", f"/ports/{port['id']}")
        for consumer in set(self.allocations()) - self.older:
            self.remove("placement", f"/allocations/{consumer}")
