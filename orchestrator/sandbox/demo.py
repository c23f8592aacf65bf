"""Take two servers through the lifecycle over RPC, and check each step in the services."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import kombu.transport
import oslo_messaging
from kombu.transport import memory
from oslo_config import cfg

from flows.model import Candidate, Nic, Request, State
from flows.model.errors import Code
from orchestrator import conf as options
from orchestrator.rpc.client import Client
from orchestrator.sandbox import seed
from orchestrator.sandbox.cloud import Sandbox
from orchestrator.sandbox.errors import SandboxError
from orchestrator.sandbox.topology import HOSTS
from orchestrator.service import serving

Say = Callable[[str], None]
Json = dict[str, Any]

RACKS = {"rack-a": ["192.0.2.0/29"], "rack-b": ["198.51.100.0/24"]}
ONE_CPU = {"VCPU": 1}


def run(say: Say) -> None:
    """Raises `SandboxError` if Neutron or Placement does not hold what it should."""
    began = time.monotonic()
    say("Starting real Keystone, Neutron and Placement on loopback...")
    with Sandbox() as cloud, _conductor(cloud) as client:
        Story(cloud, client, say).tell()
    say("")
    say(f"Done in {time.monotonic() - began:.0f} s. The sandbox is stopped and its files are gone.")


class _Bus(memory.Transport):
    """kombu's in-memory broker. Under its usual name, oslo.messaging would poll it non-stop."""

    polling_interval = 0.01


@contextlib.contextmanager
def _conductor(cloud: Sandbox) -> Iterator[Client]:
    conf = cfg.ConfigOpts()
    options.register(conf)
    # Ignore this machine's configuration, which could point the demo at a real cloud.
    conf([], default_config_files=[str(cloud.config_file)], default_config_dirs=[], use_env=False)
    kombu.transport.TRANSPORT_ALIASES["demo"] = f"{__name__}:{_Bus.__name__}"
    transport = oslo_messaging.get_rpc_transport(conf, "kombu+demo:///")
    with contextlib.ExitStack() as stack:
        stack.callback(transport.cleanup)
        stack.enter_context(serving(conf, transport))
        yield Client.over(transport, "demo")


class Story:
    def __init__(self, cloud: Sandbox, client: Client, say: Say) -> None:
        self._cloud, self._client, self._say = cloud, client, say
        self._network = seed.routed_network(cloud, "two-racks", RACKS, project_id=cloud.project_id)
        self._racks = {ids[0]: rack for rack, ids in self._network.subnets.items()}
        self._providers = {host: cloud.providers(name=host)[0]["uuid"] for host in HOSTS}
        self._others: set[str] = set()

    def tell(self) -> None:
        self._fill_rack_a()
        port = self._prepare()
        self._bind(port)
        self._commit(port)
        self._avoid_the_full_rack()
        self._reschedule(port)
        self._release()

    def _fill_rack_a(self) -> None:
        self._heading("A routed network: hosts a1 and a2 are in rack-a, b1 and b2 in rack-b.")
        subnet = {"subnet_id": self._network.subnets["rack-a"][0]}
        filler = {"network_id": self._network.id, "fixed_ips": [subnet]}
        body = {"ports": [filler] * (self._free()["rack-a"] - 1)}
        made = self._cloud.neutron.post("/ports", json=body).json()["ports"]
        self._others = {each["id"] for each in made}
        self._expect_free_in_rack_a(1)

    def _prepare(self) -> Json:
        self._heading("1. prepare: server web gets its port before any host is chosen.")
        hand_off = self._client.prepare(self._request("web"))
        port = self._read(hand_off.ports[0].port.id)
        self._expect_port(port, server="", host="", rack=None)
        racks = [len(aggregates) for aggregates in hand_off.constraints.member_of]
        _expect("the number of racks open to the scheduler", racks, [len(RACKS)])
        self._fact("Scheduler", "may pick a host in either rack's aggregate")
        return port

    def _bind(self, port: Json) -> None:
        self._heading("2. bind: the scheduler picks a1, with b1 as its alternate.")
        candidates = [
            Candidate(host=host, allocations={self._providers[host]: ONE_CPU})
            for host in ("a1", "b1")
        ]
        self._client.bind("web", candidates)
        self._expect_port(self._read(port["id"]), server="web", host="a1", rack="rack-a")
        self._expect_claims(["a1"])

    def _commit(self, port: Json) -> None:
        self._heading("3. commit: the caller takes the port over, so it can no longer expire.")
        _expect("the state", self._client.commit("web").state, State.COMMITTED)
        self._expect_port(self._read(port["id"]), server="web", host="a1", rack="rack-a")
        self._expect_free_in_rack_a(0)

    def _avoid_the_full_rack(self) -> None:
        self._heading("4. allocate: server db asks for a2, else b2. The full rack is never tried.")
        hand_off = self._client.allocate(self._request("db", "a2", "b2"))
        [operation] = self._client.list_operations("db")
        on_a2 = [(step.name, step.result) for step in operation.steps if step.host == "a2"]
        _expect("what happened on a2", on_a2, [("rule-out", Code.SEGMENT_EXHAUSTED)])
        self._fact("Journal", f"a2 ruled out: {Code.SEGMENT_EXHAUSTED}")
        port = self._read(hand_off.ports[0].port.id)
        self._expect_port(port, server="db", host="b2", rack="rack-b")
        self._expect_claims(["a1", "b2"])

    def _reschedule(self, before: Json) -> None:
        self._heading("5. reschedule: web's build fails on a1. The same port crosses to rack-b.")
        port = self._read(self._client.reschedule("web").ports[0].port.id)
        for field in ("id", "mac_address"):
            _expect(f"the port's {field}", port[field], before[field])
        self._expect_port(port, server="web", host="b1", rack="rack-b")
        self._expect_free_in_rack_a(1)
        self._expect_claims(["b1", "b2"])

    def _release(self) -> None:
        self._heading("6. release: both servers go, and leave nothing behind.")
        for server in ("web", "db"):
            _expect(f"what {server} still owes", self._client.release(server).debts, ())
        reply = self._cloud.neutron.get("/ports", params={"network_id": self._network.id})
        left = {each["id"] for each in reply.json()["ports"]}
        _expect("the set of ports on the network", left, self._others)
        self._fact("Neutron", f"only the {len(left)} ports that were there before")
        self._expect_claims([])

    def _request(self, server: str, *hosts: str) -> Request:
        return Request(
            server=server,
            project_id=self._cloud.project_id,
            nics=(Nic(network_id=self._network.id),),
            resources=ONE_CPU,
            hosts=hosts,
        )

    def _read(self, port_id: str) -> Json:
        return dict(self._cloud.neutron.get(f"/ports/{port_id}").json()["port"])

    def _free(self) -> dict[str, int]:
        reply = self._cloud.neutron.get(f"/network-ip-availabilities/{self._network.id}")
        subnets = reply.json()["network_ip_availability"]["subnet_ip_availability"]
        free = {
            self._racks[each["subnet_id"]]: each["total_ips"] - each["used_ips"] for each in subnets
        }
        return dict(sorted(free.items()))

    def _expect_port(self, port: Json, *, server: str, host: str, rack: str | None) -> None:
        found = {self._racks[each["subnet_id"]]: each["ip_address"] for each in port["fixed_ips"]}
        address = ", ".join(f"{ip} in {where}" for where, ip in found.items()) or "no address"
        binding = f"bound on {port['binding:host_id']}" if port["binding:host_id"] else "unbound"
        self._fact(
            "Neutron", f"port {port['id'][:8]}, MAC {port['mac_address']}, {address}, {binding}"
        )
        _expect("the port's device_id", port["device_id"], server)
        _expect("the port's host", port["binding:host_id"], host)
        _expect("the port's vif_type", port["binding:vif_type"], "ovs" if host else "unbound")
        _expect("the port's rack", list(found), [rack] if rack else [])

    def _expect_free_in_rack_a(self, count: int) -> None:
        free = self._free()
        listed = ", ".join(f"{number} in {rack}" for rack, number in free.items())
        self._fact("Neutron", f"free addresses: {listed}")
        _expect("the number of free addresses in rack-a", free["rack-a"], count)

    def _expect_claims(self, hosts: list[str]) -> None:
        used = {
            host: self._cloud.placement.get(f"/resource_providers/{uuid}/usages").json()["usages"]
            for host, uuid in self._providers.items()
        }
        claims = {host: each["VCPU"] for host, each in used.items() if each["VCPU"]}
        listed = ", ".join(f"{count} VCPU on {host}" for host, count in claims.items())
        self._fact("Placement", listed or "nothing claimed")
        _expect("what is claimed", claims, dict.fromkeys(hosts, 1))

    def _heading(self, text: str) -> None:
        self._say("")
        self._say(text)

    def _fact(self, source: str, text: str) -> None:
        self._say(f"   {source:<10} {text}")


def _expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise SandboxError(f"The demo failed: {what} is {found!r}, not {wanted!r}.")
