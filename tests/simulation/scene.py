"""A small cloud that is short of everything, and the people who interfere with it."""

import contextlib
from typing import TYPE_CHECKING

from flows.model import Nic, markers
from flows.model.errors import PortError
from flows.model.resources import FixedIp, Net, Port
from tests.doubles import Sub, slaac
from tests.simulation.oracle import STRANGER, USERS_PROFILE

if TYPE_CHECKING:
    from tests.simulation.episode import Episode

HOSTS = {"a1": "rack-a", "a2": "rack-a", "b1": "rack-b", "b2": "rack-b", "c1": "rack-c"}


def _is_unused(port: Port) -> bool:
    return not port.device_id or markers.is_reserved(port, port.device_id)


class Scene:
    def __init__(self, episode: "Episode") -> None:
        self._episode, self._oracle = episode, episode.oracle
        world, chance = self._world, self._chance = episode.world, episode.chance
        for host, rack in HOSTS.items():
            world.add_host(
                host,
                rack,
                resources={"VCPU": chance.choice((3, 8, 16)), "MEMORY_MB": 65536},
                kbps=chance.choice((2000, 8000)),
            )
        project = self.project = world.add_project()
        self.token = world.add_token(project)
        if chance.random() < 0.15:
            world.set_quota(project, chance.randint(6, 12))

        def v4(number: int) -> Sub:
            return Sub(f"10.{number}.0.0/24", size=chance.choice((1, 2, 4, 20)))

        policy = world.add_policy(1000, chance.choice((None, 10)))
        self.networks = [
            world.add_network(project, Sub("10.1.0.0/24", size=chance.choice((5, 50)))),
            world.add_network(project, "10.2.0.0/24", dns_domain="example.org."),
            world.add_network(project, "10.3.0.0/24", physnet="fabric", qos_policy_id=policy),
            world.add_routed_network(
                project, {"rack-a": [v4(4)], "rack-b": [v4(5), v4(6)], "rack-c": [v4(7)]}
            ),
            world.add_routed_network(
                project,
                {"rack-a": [v4(8), slaac("fd08::/64")], "rack-b": [v4(9), slaac("fd09::/64")]},
            ),
            world.add_routed_network(
                project,
                {
                    "rack-a": [slaac("fd0a::/64")],
                    "rack-b": [slaac("fd0b::/64")],
                    "rack-c": ["fd0c::/64"],
                },
            ),
            world.add_routed_network(
                project, {"rack-a": [v4(13)], "rack-b": [v4(14)]}, qos_policy_id=policy
            ),
        ]
        self._offered: list[str] = []
        self._trunks: dict[str, str] = {}

    def nic(self) -> Nic:
        chance = self._chance
        net, kind = chance.choice(self.networks), chance.random()
        if kind < 0.15 and self._offered:  # Often one that another server has, or has just had.
            return Nic(port_id=chance.choice(self._offered[-4:]))
        if kind < 0.35 and (port := self.users_port(net)):
            return Nic(port_id=port.id)
        subnet = chance.choice(net.subnets)
        if kind < 0.45 and subnet.ip_version == 4:
            address = subnet.cidr.replace(".0/24", f".{chance.randint(2, 5)}")
            return Nic(network_id=net.id, fixed_ips=(address,))
        return Nic(network_id=net.id, subnet_id=subnet.id if kind < 0.5 else None)

    def users_port(self, net: Net) -> Port | None:
        asked = self._chance.choice(
            (None, None, None, (), [FixedIp(subnet_id=self._chance.choice(net.subnets).id)])
        )
        try:
            port = self._world.add_port(self.project, net, fixed_ips=asked, profile=USERS_PROFILE)
        except PortError:
            return None
        self._oracle.users_port(port)
        self._offered.append(port.id)
        return port

    def interfere(self, port_id: str | None) -> None:
        """One thing that the engine did not ask for, to this port or to a host."""
        world, chance, log = self._world, self._chance, self._episode.log
        act = chance.choice(
            ("delete", "take", "trunk", "rename", "address", "add", "agent", "agent")
        )
        port = world.port(port_id or "")
        if act == "agent":
            host = chance.choice(list(HOSTS))
            log(f"the agent of {host} dies")
            world.kill_agent(host)
            self._episode.scheduler.spawn(
                lambda: world.revive_agent(host), delay=chance.uniform(0.1, 30)
            )
        elif port is None or port.id in self._oracle.lost:
            return
        with contextlib.suppress(PortError):
            if act == "delete":
                world.remove_port(port.id)
                self._oracle.lose(port.id)
            elif act == "take":
                world.edit_port(port.id, device_id=STRANGER)
                self._oracle.lose(port.id)
            elif act == "trunk" and not world.state.ports[port.id].trunk:
                self._trunks[port.id] = world.add_trunk(port)
            elif act == "address" and not port.fixed_ips and _is_unused(port):
                subnet = chance.choice(world.state.networks[port.network_id].net.subnets)
                port = world.edit_port(port.id, fixed_ips=(FixedIp(subnet_id=subnet.id),))
                self._oracle.choose(port.id, port.fixed_ips)
            elif act == "add" and (own := [ip for ip in port.fixed_ips if not ip.follows_mac]):
                more = (*port.fixed_ips, FixedIp(subnet_id=own[0].subnet_id))
                added = set(world.edit_port(port.id, fixed_ips=more).fixed_ips) - set(more)
                self._oracle.choose(port.id, tuple(added))
            elif act != "agent":
                act = "rename"
                world.touch(port.id, name="renamed")
            if act != "agent":
                log(f"a user does {act} to port {port.id}")
            self._episode.faults.counts[f"user: {act}"] += 1

    def calm(self) -> None:
        for host in HOSTS:
            self._world.revive_agent(host)
        for port_id in list(self._trunks):
            self.remove_trunk(port_id)

    def remove_trunk(self, port_id: str) -> None:
        if trunk := self._trunks.pop(port_id, None):
            self._world.remove_trunk(trunk)
