"""The real Neutron, with the details taken out of its counts, as they were before 2026.1."""

import pytest

from flows.model.errors import Code
from flows.model.resources import FixedIp
from orchestrator.clients.neutron import NeutronTransport, addresses
from orchestrator.clients.neutron.addresses import Usage
from tests.doubles import Sub
from tests.lifecycle.rig import Rig, refused
from tests.worlds import SandboxWorld

pytestmark = pytest.mark.sandbox


@pytest.fixture
def world(sandbox):
    made = SandboxWorld(sandbox)
    yield made
    made.close()


def hide_details(monkeypatch):
    """Returns the paths that are listed from now on."""
    usual, paths = NeutronTransport.list, []

    def without_details(self, path, *args, **kwargs):
        paths.append(path)
        found = usual(self, path, *args, **kwargs)
        for network in found:
            for subnet in network.get("subnet_ip_availability", ()):
                del subnet["ip_availability_details"]
        return found

    monkeypatch.setattr(NeutronTransport, "list", without_details)
    return paths


def take(world, project, net, subnet, *ips):
    for ip in ips:
        world.add_port(project, net, fixed_ips=[FixedIp(subnet_id=subnet.id, ip_address=ip)])


def test_the_corrected_counts_are_those_of_a_newer_neutron(world, sandbox, monkeypatch):
    project = world.add_project()
    cidrs = "10.1.0.0/24", "10.2.0.0/16", "10.3.0.0/24", "fd03::/64"
    net = world.add_network(project, *(Sub(cidr, size=3) for cidr in cidrs))
    small, large, emptied, six = net.subnets
    take(world, project, net, small, "10.1.0.2", "10.1.0.1", "10.1.0.5", "10.1.0.254")
    take(world, project, net, large, "10.2.0.4", "10.2.9.9")
    take(world, project, net, emptied, "10.3.0.2", "10.3.0.3")
    take(world, project, net, six, "fd03::3", "fd03::9:9")
    sandbox.neutron.put(f"/subnets/{emptied.id}", json={"subnet": {"allocation_pools": []}})
    neutron = world.cloud.network().transport
    true = {
        small.id: Usage(total=3, free=2, used=4),
        large.id: Usage(total=3, free=2, used=2),
        emptied.id: Usage(total=0, free=0, used=2),
        six.id: Usage(total=3, free=2, used=2),
    }
    assert addresses.count(neutron, [net.id]) == true
    hide_details(monkeypatch)
    assert addresses.count(neutron, [net.id]) == true


def test_no_port_is_listed_while_a_count_shows_enough_room(world, monkeypatch):
    project = world.add_project()
    net = world.add_network(project, Sub("10.1.0.0/24", size=3))
    take(world, project, net, net.subnets[0], "10.1.0.200")
    paths = hide_details(monkeypatch)
    assert world.network().free_addresses([net.id], 2) == {net.subnets[0].id: 2}
    assert "/ports" not in paths
    assert world.network().free_addresses([net.id], 3) == {net.subnets[0].id: 3}


def test_f43_addresses_outside_the_pool_do_not_fill_a_rack(world, monkeypatch):
    rig = Rig(world, seed=0)
    net = world.add_routed_network(rig.project, {"rack-a": [Sub("10.1.0.0/24", size=2)]})
    take(world, rig.project, net, net.subnets[0], "10.1.0.200", "10.1.0.201")
    hide_details(monkeypatch)
    given = {rig.boot(net, server=name).ports[0].port.fixed_ips[0].ip_address for name in "ab"}
    assert given == {"10.1.0.2", "10.1.0.3"}
    with refused(Code.NO_FREE_ADDRESS):
        rig.boot(net, server="c")
