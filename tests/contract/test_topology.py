"""What the Network gateway reads."""

from dataclasses import replace

from flows.model.errors import Code
from flows.model.resources import FixedIp, FloatingIp, Net, ResourceRequest, Subnet
from tests.contract.helpers import MISSING, refusal
from tests.doubles import Sub, slaac


def test_extensions_are_told_from_unknown_ones(network):
    assert network.supports("binding-extended")
    assert network.supports("dns-integration")
    assert not network.supports("no-such-extension")


def test_a_plain_network_is_read_whole(world, network, project):
    policy = world.add_policy(1000)
    made = world.add_network(
        project,
        Sub("10.0.0.0/24", dhcp=True),
        name="web",
        physnet="fabric",
        dns_domain="example.org.",
        port_security_enabled=False,
        qos_policy_id=policy,
    )
    subnet = Subnet(
        id=made.subnets[0].id, cidr="10.0.0.0/24", gateway_ip="10.0.0.1", enable_dhcp=True
    )
    assert network.networks([made.id, MISSING, "not a uuid", ""], fresh=True) == {
        made.id: Net(
            id=made.id,
            name="web",
            project_id=project,
            port_security_enabled=False,
            mtu=1500,
            dns_domain="example.org.",
            qos_policy_id=policy,
            physical_network="fabric",
            network_type="vlan",
            subnets=(subnet,),
        )
    }


def test_a_routed_network_has_its_segments_and_their_free_addresses(world, network, project):
    made = world.add_routed_network(
        project, {"rack-a": [Sub("10.1.0.0/24", size=3)], "rack-b": [slaac("fd02::/64")]}
    )
    net = network.networks([made.id])[made.id]
    racks = {segment.id: segment.physical_network for segment in net.segments}
    assert {each.cidr: (racks[each.segment_id], each.automatic) for each in net.subnets} == {
        "10.1.0.0/24": ("rack-a", False),
        "fd02::/64": ("rack-b", True),
    }
    assert (net.physical_network, net.network_type) == ("rack-a", None)
    small = made.subnets[0].id
    for address in ("10.1.0.2", "10.1.0.200"):  # The second is outside the pool.
        world.add_port(project, net, fixed_ips=[FixedIp(subnet_id=small, ip_address=address)])
    free = network.free_addresses([net.id, MISSING])
    assert free[small] == 2
    assert free[made.subnets[1].id] > 2**60


def test_no_ids_give_nothing_rather_than_everything(world, network, project, plain):
    world.add_port(project, plain)
    world.share("network", plain.id, "*")
    assert network.networks([]) == network.ports([]) == network.ports([""]) == {}
    assert network.free_addresses([]) == network.physical_networks([]) == {}
    assert network.security_groups(ids=[]) == {}
    assert network.floating_ips([]) == network.ports_of("") == []
    assert network.shared_with("network", project, []) == set()


def test_a_project_can_use_its_own_networks_and_those_shared_with_it(world, network, project):
    other = world.add_project()
    own, down = world.add_network(project), world.add_network(project, admin_state_up=False)
    public = world.add_network(other, shared=True)
    lent, private = world.add_network(other), world.add_network(other, external=True)
    world.share("network", lent.id, project)
    ids = {own.id, down.id, public.id, lent.id, private.id}
    assert ids & set(network.usable_networks(project, enabled_only=False)) == ids - {private.id}
    assert ids & set(network.usable_networks(project, enabled_only=True)) == {
        own.id,
        public.id,
        lent.id,
    }
    assert network.shared_with("network", project, ids) == {public.id, lent.id}
    assert ids & network.shared_with("network", other) == {public.id}
    found = network.networks(ids)
    assert {each for each in ids if found[each].external} == {private.id}


def test_a_network_shared_with_the_service_alone_is_not_public(real):
    net = real.add_network(real.add_project())
    real.share("network", net.id, real.sandbox.session.get_project_id())
    assert real.sandbox.neutron.get(f"/networks/{net.id}").json()["network"]["shared"]
    assert not real.network().shared_with("network", real.add_project(), [net.id])


def test_a_subnet_names_its_dhcp_server(real):
    project = real.add_project()
    net = real.add_network(project, Sub("10.0.0.0/24", dhcp=True))
    agent = real.add_port(project, net, device_owner="network:dhcp")
    [subnet] = real.network().networks([net.id], fresh=True)[net.id].subnets
    assert subnet.dhcp_server == agent.fixed_ips[0].ip_address


def test_security_groups_are_listed_by_project_by_id_and_by_sharing(world, network, project):
    other = world.add_project()
    web, lent = world.add_security_group(project, "web"), world.add_security_group(other, "lent")
    world.share("security_group", lent, project)
    assert sorted(network.security_groups(project_id=project).values()) == ["default", "web"]
    assert network.security_groups(ids=[web, lent, MISSING]) == {web: "web", lent: "lent"}
    assert network.shared_with("security_group", project, [web, lent]) == {lent}
    assert network.shared_with("network", project, [lent]) == set()


def test_a_new_project_has_a_default_group(network, project):
    assert list(network.security_groups(project_id=project).values()) == ["default"]


def test_a_network_is_auto_allocated_once_and_only_if_the_cloud_is_set_up(world, network, project):
    assert refusal(network.check_auto_allocation, project) is Code.NO_AUTO_NETWORK
    assert refusal(network.auto_allocate, project) is Code.NO_AUTO_NETWORK
    world.enable_auto_allocation()
    network.check_auto_allocation(project)
    before = set(network.usable_networks(project, enabled_only=True))
    made = network.auto_allocate(project)
    assert network.auto_allocate(project) == made
    assert set(network.usable_networks(project, enabled_only=True)) - before == {made}
    assert network.networks([made])[made].project_id == project


def test_hosts_keep_their_physical_networks_when_their_agents_die(world, network):
    world.kill_agent("b1")
    assert network.physical_networks(["a1", "b1", "nowhere"], fresh=True) == {
        "a1": {"rack-a", "fabric"},
        "b1": {"rack-b", "fabric"},
    }
    assert set(network.physical_networks(None)) == {"a1", "a2", "b1", "b2"}
    asked = (["a1", "b1", "nowhere"], None, ["a1"], [])
    assert [network.dead_hosts(each, pci=False) for each in asked] == [{"b1"}, {"b1"}, set(), set()]


def test_the_expected_request_is_the_one_that_a_new_port_gets(world, network, project, plain):
    policy = world.add_policy(1000, 10)
    for physnet in ("rack-a", None):
        net = world.add_network(project, "10.0.0.0/24", physnet=physnet, qos_policy_id=policy)
        expected = network.expected_request(net)
        actual = world.add_port(project, net).resource_request
        assert [replace(group, id="") for group in expected.groups] == [
            replace(group, id="") for group in actual.groups
        ]
        for request in (expected, actual):
            assert len(request.groups) == 2
            assert request.same_subtree == tuple(group.id for group in request.groups)
    assert network.expected_request(plain) == ResourceRequest()


def test_floating_ips_are_found_by_port(world, network, project, plain):
    port, bare = world.add_port(project, plain), world.add_port(project, plain)
    address = world.add_floating_ip(port)
    assert network.floating_ips([port.id, bare.id]) == [
        FloatingIp(
            port_id=port.id,
            fixed_ip_address=port.fixed_ips[0].ip_address,
            floating_ip_address=address,
        )
    ]


def test_the_site_knows_projects_and_has_no_server_of_novas(world, project):
    assert world.site().project_exists(project)
    assert not world.site().project_exists(MISSING)
    assert not world.site().project_exists("../users")
    assert not world.site().nova_has(MISSING)


def test_a_networks_revision_covers_all_but_dns_servers_and_routes(real):
    net, network = real.add_network(real.add_project(), "10.0.0.0/24"), real.network()
    subnet_id, put = net.subnets[0].id, real.sandbox.neutron.put

    def rises(change):
        before = network.revisions([net.id])[net.id]
        change()
        return network.revisions([net.id])[net.id] > before

    def change_subnet(**fields):
        return lambda: put(f"/subnets/{subnet_id}", json={"subnet": fields})

    def change_network(**fields):
        return lambda: put(f"/networks/{net.id}", json={"network": fields})

    assert network.revisions([net.id, MISSING]) == {net.id: net.revision}
    assert not rises(change_subnet(dns_nameservers=["192.0.2.1"]))
    assert network.subnets([subnet_id])[subnet_id].dns_nameservers == ("192.0.2.1",)
    assert rises(change_subnet(service_types=["compute:nova"]))
    assert rises(change_network(mtu=1400))
    user = real.add_project()
    for shared in (True, False):
        assert rises(change_network(shared=shared))
        assert bool(network.shared_with("network", user, [net.id])) is shared


def test_ovns_metadata_port_is_no_dhcp_server(real):
    project = real.add_project()
    net = real.add_network(project, Sub("10.0.0.0/24", dhcp=True))
    real.add_port(project, net, device_owner="network:distributed", device_id=f"ovnmeta-{net.id}")
    [subnet] = real.network().networks([net.id], fresh=True)[net.id].subnets
    assert (subnet.enable_dhcp, subnet.dhcp_server) == (True, None)
