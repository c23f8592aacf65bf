"""The demo's requests to Nova, and what the services say became of each."""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from orchestrator.sandbox import seed
from orchestrator.sandbox.cloud import Sandbox
from orchestrator.sandbox.deployment import Account
from orchestrator.sandbox.polling import poll
from orchestrator.sandbox.topology import HOSTS

Json = dict[str, Any]

RACKS = {"rack-a": ["192.0.2.0/24"], "rack-b": ["198.51.100.0/24"]}
ONE_ADDRESS_IN_RACK_A = {"rack-a": ["203.0.113.0/30"], "rack-b": ["203.0.113.128/25"]}
CLEAN_UP_SECONDS = 5


@dataclass(frozen=True)
class Outcome:
    status: str
    host: str | None
    builds: tuple[str, ...]
    """The hosts that began a build, from the server's action log."""
    ports_made: int
    """The creates that Neutron carried out, whether or not its reply arrived."""
    ports_left: int
    """The new ports that Neutron still has after the server is deleted."""


class Stories:
    """Each story leaves the cloud as it found it, so that it can be told again."""

    def __init__(self, cloud: Sandbox) -> None:
        self._cloud, self._member = cloud, Account(cloud.layout, "demo")
        seed.flavors(cloud)
        self._image = seed.image(cloud)
        self._routed = seed.routed_network(cloud, "routed", RACKS).id
        tight = seed.routed_network(cloud, "tight", ONE_ADDRESS_IN_RACK_A)
        self._tight, last = tight.id, {"subnet_id": tight.subnets["rack-a"][0]}
        cloud.neutron.post("/ports", json={"port": {"network_id": tight.id, "fixed_ips": [last]}})
        self._rank_hosts()

    def _rank_hosts(self) -> None:
        """The scheduler takes a1, a2, b1 and b2 in that order, whatever failed in other stories."""
        nova = self._cloud.nova
        for weight, host in enumerate(reversed(HOSTS), 1):
            made = nova.post("/os-aggregates", json={"aggregate": {"name": host}}).json()
            metadata = {
                "ram_weight_multiplier": str(100 * weight),
                "build_failure_weight_multiplier": "0",
            }
            for action in ({"add_host": {"host": host}}, {"set_metadata": {"metadata": metadata}}):
                nova.post(f"/os-aggregates/{made['aggregate']['id']}/action", json=action)

    def full_rack(self) -> Outcome:
        return self._tell(self._tight)

    def failed_build(self) -> Outcome:
        with self._fault("a1.spawn"), self._fault("a2.spawn"):
            return self._tell(self._routed)

    def lost_reply(self) -> Outcome:
        rule = {"match": r"^POST /v2.0/ports ", "action": "lose-reply"}
        with self._fault(self._cloud.switches.rules.name, json.dumps([rule])):
            return self._tell(self._routed)

    def move(self) -> Outcome:
        return self._tell(self._routed, self._migrate_over_a_stale_binding)

    def _migrate_over_a_stale_binding(self, server: str) -> None:
        cloud = self._cloud
        [port] = self._ports(device_id=server)
        cloud.neutron.post(f"/ports/{port}/bindings", json={"binding": {"host": "a2"}})
        action = {"os-migrateLive": {"host": "a2", "block_migration": "auto"}}
        cloud.nova.post(f"/servers/{server}/action", json=action)

        def ended() -> bool:
            found = cloud.nova.get(f"/os-migrations?instance_uuid={server}").json()["migrations"]
            return any(each["status"] in ("completed", "error", "failed") for each in found)

        cloud.until("the migration", ended)

    @contextlib.contextmanager
    def _fault(self, name: str, text: str = "") -> Iterator[None]:
        (path := self._cloud.switches.directory / name).write_text(text)
        try:
            yield
        finally:
            path.unlink()

    def _tell(self, network: str, then: Callable[[str], None] | None = None) -> Outcome:
        before, creates = self._ports(), self._creates()
        body = {"name": "web", "imageRef": self._image, "flavorRef": "small"}
        request = {"server": body | {"networks": [{"uuid": network}]}}
        server = self._member.nova.post("/servers", json=request).json()["server"]["id"]
        shown = self._at_rest(server)
        if then and shown["status"] == "ACTIVE":
            then(server)
            shown = self._at_rest(server)
        builds = self._builds(server)
        self._member.nova.delete(f"/servers/{server}")
        self._cloud.until("the delete", lambda: not self._servers())
        poll(lambda: self._ports() <= before, CLEAN_UP_SECONDS)
        made, left = self._creates() - creates, len(self._ports() - before)
        return Outcome(shown["status"], shown["OS-EXT-SRV-ATTR:host"], builds, made, left)

    def _servers(self, **filters: object) -> list[Json]:
        """Unlike showing a server, this makes no call to Neutron."""
        return list(self._member.nova.get("/servers", params=filters).json()["servers"])

    def _at_rest(self, server: str) -> Json:
        def shown() -> Json | None:
            if not self._servers(status=["ACTIVE", "ERROR"]):
                return None
            found: Json = self._cloud.nova.get(f"/servers/{server}").json()["server"]
            return None if found["OS-EXT-STS:task_state"] else found

        return self._cloud.until("the server", shown)

    def _builds(self, server: str) -> tuple[str, ...]:
        nova, path = self._cloud.nova, f"/servers/{server}/os-instance-actions"
        actions = nova.get(path).json()["instanceActions"]
        [request] = [each["request_id"] for each in actions if each["action"] == "create"]
        events = nova.get(f"{path}/{request}").json()["instanceAction"]["events"]
        hosts = dict.fromkeys(event["host"] for event in reversed(events))
        return tuple(host for host in hosts if host in HOSTS)

    def _ports(self, **filters: str) -> set[str]:
        reply = self._cloud.neutron.get("/ports", params={"fields": "id", **filters})
        return {each["id"] for each in reply.json()["ports"]}

    def _creates(self) -> int:
        with self._cloud.switches.calls.open("a+") as log:
            log.seek(0)
            calls = [json.loads(line) for line in log if line.endswith("\n")]
        made = ("POST", "/v2.0/ports", 201)
        return sum((each["method"], each["path"], each["status"]) == made for each in calls)
