"""Creating, changing and deleting ports."""

from dataclasses import replace

import pytest

from flows.model import markers
from flows.model.errors import Code
from flows.model.resources import FixedIp, PortChange
from tests.contract.helpers import MISSING, any_in, new_port, put, refusal, same
from tests.doubles import Sub


def test_a_created_port_is_as_it_will_be_read_revision_included(world, network, project, plain):
    new = new_port(plain, description="ours", device_id=project)
    port = network.create_port(new)
    assert (port.mac_address[:9], port.description, port.project_id, port.ip_allocation) == (
        "fa:16:3e:",
        "ours",
        project,
        "immediate",
    )
    assert (len(port.fixed_ips), port.bound, port.dns_name) == (1, False, "")
    assert network.ports([port.id, MISSING]) == {port.id: port}
    assert network.ports_of(project) == [port]
    assert network.update_port(port, PortChange(device_id="")).device_id == ""
    assert network.ports_of(project) == []


def test_a_port_with_a_policy_has_its_true_revision_from_the_start(world, network, project):
    net = world.add_network(
        project,
        "10.0.0.0/24",
        physnet="fabric",
        dns_domain="example.org.",
        qos_policy_id=world.add_policy(1000),
    )
    port = network.create_port(new_port(net))
    assert port.resource_request.groups
    assert world.port(port.id) == port


def test_a_repeated_create_makes_a_twin_unless_the_address_or_the_quota_stops_it(
    world, network, project, plain
):
    new = new_port(plain)
    assert network.create_port(new).mac_address != network.create_port(new).mac_address
    chosen = replace(
        new, fixed_ips=(FixedIp(subnet_id=plain.subnets[0].id, ip_address="10.0.0.1"),)
    )
    network.create_port(chosen)
    assert refusal(network.create_port, chosen) is Code.ADDRESS_IN_USE
    world.set_quota(project, 3)
    assert refusal(network.create_port, new) is Code.OVER_QUOTA


@pytest.mark.parametrize("kind", ["plain", "guaranteed", "routed"])
def test_a_members_reserved_port_on_a_shared_network_is_as_the_service_reads_it(
    world, network, project, kind
):
    operator = world.add_project()
    fields = {} if kind == "plain" else {"qos_policy_id": world.add_policy(1000)}
    if kind == "routed":
        net = world.add_routed_network(operator, {"rack-a": ["10.1.0.0/24"]}, **fields)
    else:
        net = world.add_network(operator, "10.0.0.0/24", physnet="fabric", **fields)
    world.share("network", net.id, project)
    server = "server-of-" + project
    port = world.network(user_token=world.add_token(project)).create_port(
        new_port(
            net,
            project_id=project,
            description=markers.RESERVED,
            device_id=server,
            device_owner=markers.OWNER_PREFIX + "tests",
        )
    )
    assert bool(port.resource_request.groups) is (kind != "plain")
    assert (port.ip_allocation == "deferred") is (kind == "routed")
    assert markers.is_reserved(port, server)
    assert network.ports_of(server) == [port]
    assert port in network.ports_marked(markers.RESERVED)


def test_neutron_hides_the_resource_request_from_a_member_but_names_the_policy(real):
    project, policy = real.add_project(), real.add_policy(1000)
    net = real.add_network(project, "10.0.0.0/24", physnet="fabric", qos_policy_id=policy)
    body = real.cloud.network().transport.call(
        "POST", "/ports", body={"port": {"network_id": net.id}}, token=real.add_token(project)
    )["port"]
    assert ("resource_request" in body, body["qos_network_policy_id"]) == (False, policy)
    assert real.port(body["id"]).resource_request.groups


def test_neutron_judges_a_create_by_its_token(world, network, project, plain):
    operator = world.add_project()
    private, shared = (world.add_network(operator, "10.0.0.0/24") for _ in range(2))
    external = world.add_network(operator, "10.0.0.0/24", external=True)
    world.share("network", shared.id, project)
    member = world.network(user_token=world.add_token(project))
    assert (member.acts_as_user, network.acts_as_user) == (True, False)
    address = (FixedIp(subnet_id=shared.subnets[0].id, ip_address="10.0.0.9"),)
    group = world.add_security_group(operator, "theirs")
    for new, code in (
        (new_port(private, project_id=project), Code.NETWORK_NOT_FOUND),
        (new_port(external, project_id=project), Code.NETWORK_FORBIDDEN),
        (new_port(shared, project_id=project, fixed_ips=address), Code.NETWORK_FORBIDDEN),
        (new_port(shared), Code.NETWORK_FORBIDDEN),
        (new_port(plain, network_id=MISSING), Code.NETWORK_NOT_FOUND),
        (new_port(plain, security_groups=(group,)), Code.SECURITY_GROUP_NOT_FOUND),
    ):
        assert refusal(member.create_port, new) is code, new
    expired = world.network(user_token="expired-token")
    assert refusal(expired.create_port, new_port(plain)) is Code.CREDENTIALS_REFUSED
    assert world.ports(project) == world.ports(operator) == []
    every = [net.id for net in (plain, private, shared, external)]
    assert member.visible_networks([*every, MISSING]) == set(every) - {private.id}
    admin = world.network(user_token=world.add_token(project, admin=True))
    assert admin.visible_networks(every) == set(every)
    assert admin.create_port(new_port(private, project_id=project)).project_id == project


def test_a_ports_security_groups_can_be_read(world, network, project, plain):
    web = world.add_security_group(project, "web")
    port = network.create_port(new_port(plain, security_groups=(web,)))
    assert network.security_groups_of(port.id) == {web}
    assert network.security_groups_of(MISSING) == set()


def test_each_refused_create_has_its_code_and_leaves_no_port(world, network, project):
    net = world.add_network(project, Sub("10.0.0.0/24", size=1))
    open_net = world.add_network(project, "10.1.0.0/24", port_security_enabled=False)
    only = network.create_port(new_port(net))

    def at(address):
        return (FixedIp(subnet_id=net.subnets[0].id, ip_address=address),)

    for new, code in (
        (new_port(net), Code.NO_FREE_ADDRESS),
        (new_port(net, fixed_ips=any_in(net.subnets[0].id)), Code.NO_FREE_ADDRESS),
        (new_port(net, fixed_ips=only.fixed_ips), Code.ADDRESS_IN_USE),
        (new_port(net, fixed_ips=at("10.9.0.5")), Code.ADDRESS_INVALID),
        (new_port(net, fixed_ips=at("10.0.0.255")), Code.ADDRESS_INVALID),
        (new_port(net, fixed_ips=any_in(open_net.subnets[0].id)), Code.ADDRESS_INVALID),
        (new_port(net, network_id=MISSING), Code.NETWORK_NOT_FOUND),
        (
            new_port(net, fixed_ips=at("10.0.0.9"), security_groups=(MISSING,)),
            Code.SECURITY_GROUP_NOT_FOUND,
        ),
        (
            new_port(open_net, security_groups=(world.add_security_group(project, "web"),)),
            Code.SECURITY_GROUP_NOT_APPLICABLE,
        ),
    ):
        assert refusal(network.create_port, new) is code, new
    assert world.ports(project) == [only]


def test_neutron_checks_no_rights_for_the_service(world, network, project, plain):
    stranger = world.add_project()
    theirs = world.add_security_group(project, "web")
    port = network.create_port(new_port(plain, project_id=stranger, security_groups=(theirs,)))
    assert world.groups_of(port.id) == {theirs}
    port = network.create_port(new_port(plain, project_id=stranger))
    assert world.groups_of(port.id) == set(network.security_groups(project_id=stranger))


def test_a_stale_revision_stops_a_put_that_names_a_field_or_changes_one(
    world, network, project, plain
):
    stale = world.add_port(project, plain)
    port = world.edit_port(stale.id, device_id="vm", device_owner="compute:x", host="a1")
    for change in (
        {"device_id": "vm"},
        {"device_owner": "compute:x"},
        {"description": ""},
        {"dns_name": ""},
        {"host": "a2"},
        {"host": ""},
        {"profile": {"a": 1}},
        {"fixed_ips": ()},
    ):
        assert refusal(network.update_port, stale, PortChange(**change)) is Code.CONCURRENT_UPDATE
    assert refusal(network.delete_port, stale) is Code.CONCURRENT_UPDATE
    assert world.port(port.id) == port


def test_a_put_that_only_repeats_the_binding_or_addresses_is_not_checked(
    world, network, project, plain
):
    stale = world.add_port(project, plain)
    port = world.edit_port(stale.id, host="a1")
    for change in ({}, {"host": "a1"}, {"profile": {}}, {"fixed_ips": port.fixed_ips}):
        assert same(network.update_port(stale, PortChange(**change)), port)


def test_every_change_moves_the_revision_and_the_reply_has_it(world, project, plain):
    # A PUT that only repeats a description may or may not move it.
    port = world.add_port(project, plain, device_id="vm", host="a1")
    for change in (
        {"dns_name": ""},
        {"description": "e"},
        {"device_id": ""},
        {"device_owner": markers.PASSING_OWNER},
        {"device_owner": ""},
        {"profile": {"a": 1}},
        {"host": "a2"},
    ):
        before = world.port(port.id).revision
        reply = put(world, port, **change)
        assert same(reply, world.port(port.id))
        assert reply.revision > before, change


def test_the_reply_to_a_bare_unbind_has_a_stale_revision(world, project, plain):
    port = world.add_port(project, plain, device_id="vm", host="a1")
    assert put(world, port, host="").revision < world.port(port.id).revision
    put(world, port, host="a1")
    reply = put(world, port, host="", device_id="")
    assert same(reply, world.port(port.id))
    assert reply.fixed_ips == port.fixed_ips


def test_a_failed_binding_is_a_success_until_it_is_read(world, project, plain):
    port = world.add_port(project, plain)
    world.kill_agent("a1")
    failed = put(world, port, host="a1")
    assert (failed.host, failed.vif_type, failed.bound) == ("a1", "binding_failed", False)
    assert put(world, port, host="nowhere").vif_type == "binding_failed"
    put(world, port, host="a1")
    world.revive_agent("a1")
    assert put(world, port, host="a1").bound


def test_a_host_off_the_physical_network_fails_to_bind(world, project):
    port = world.add_port(project, world.add_network(project, "10.0.0.0/24", physnet="rack-a"))
    assert put(world, port, host="b1").vif_type == "binding_failed"
    assert put(world, port, host="a1").vif_type == "ovs"


def test_an_sriov_port_binds_only_where_there_are_functions(world, project, plain):
    fabric = world.add_network(project, "10.0.0.0/24", physnet="fabric")
    direct, overlaid = (world.add_port(project, net, vnic_type="direct") for net in (fabric, plain))
    profile = {
        "pci_slot": "0000:81:00.1",
        "pci_vendor_info": "8086:1520",
        "physical_network": "fabric",
    }
    assert put(world, direct, host="a1", profile=profile).vif_type == "hw_veb"
    assert put(world, overlaid, host="a1", profile=profile).vif_type == "binding_failed"


def test_a_profile_is_replaced_whole_and_outlives_an_unbind(world, project, plain):
    port = world.add_port(project, plain, profile={"a": 1}, host="a1")
    assert put(world, port, profile={"b": 2}).profile == {"b": 2}
    assert put(world, port, host="").profile == {"b": 2}


def test_a_dns_name_is_lowered_and_a_bad_one_refused(world, project, plain):
    port = world.add_port(project, plain)
    assert put(world, port, dns_name="Web-1").dns_name == "web-1"
    for name in ("web_1", "-web", "web.1", "x" * 64):
        assert refusal(put, world, port, dns_name=name) is Code.INVALID_REQUEST


def test_a_write_as_the_user_still_shows_the_binding(world, project, plain, caplog):
    port = world.add_port(project, plain, host="a1")
    network = world.network(user_token=world.add_token(project))
    named = network.update_port(port, PortChange(dns_name="web"), as_user=True)
    assert (named.dns_name, named.host, named) == ("web", "a1", world.port(port.id))
    assert (
        refusal(network.update_port, port, PortChange(dns_name="db"), as_user=True)
        is Code.CONCURRENT_UPDATE
    )
    assert refusal(network.update_port, named, PortChange(host="a2"), as_user=True) is Code.REJECTED
    assert "as the service" not in caplog.text


def test_without_a_valid_token_the_service_writes_and_warns(world, project, plain, caplog):
    port = world.add_port(project, plain)
    for index, token in enumerate((None, "expired-token")):
        port = world.network(user_token=token).update_port(
            port, PortChange(dns_name=f"web{index}"), as_user=True
        )
        assert port.dns_name == f"web{index}"
    assert caplog.text.count("as the service") == 2
    assert "expired-token" not in caplog.text


def test_a_port_that_is_gone_can_be_deleted_but_not_changed(world, network, project, plain):
    port = world.add_port(project, plain)
    network.delete_port(port)
    network.delete_port(port)
    assert refusal(network.update_port, port, PortChange(device_id="vm")) is Code.PORT_NOT_FOUND
    assert network.create_port(new_port(plain, fixed_ips=port.fixed_ips)).id != port.id


def test_a_trunk_blocks_the_delete_of_its_parent(world, network, project, plain):
    port = world.add_port(project, plain)
    trunk = world.add_trunk(port)
    assert refusal(network.delete_port, world.port(port.id)) is Code.PORT_BLOCKED
    world.remove_trunk(trunk)
    network.delete_port(world.port(port.id))
    assert world.port(port.id) is None
