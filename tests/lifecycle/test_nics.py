"""Every kind of NIC, and what a plain one costs."""

import math
from dataclasses import replace

import pytest

from flows.model import Nic, Stage, State, markers
from flows.model.errors import Code
from tests.doubles import Sub, slaac
from tests.lifecycle.rig import CALLER, MISSING, VCPU, addresses, both, meeting, refused, subnets


@both
def test_each_kind_of_nic_gets_its_port_in_order_and_release_undoes_it(rig):
    net = rig.world.add_network(rig.project, "10.0.0.0/24", "10.0.1.0/24")
    mine = rig.port(net)
    server = rig.boot(
        Nic(network_id=net.id, fixed_ips=("10.0.1.77",), tag="front"),
        Nic(port_id=mine.id, tag="back"),
        Nic(network_id=net.id, subnet_id=net.subnets[0].id),
        resources=VCPU,
    )
    fixed, brought, in_subnet = rig.ports_of(server)
    assert (server.state, server.stage) == (State.COMMITTED, Stage.BIND)
    assert [(each.owned, each.tag) for each in server.ports] == [
        (True, "front"),
        (False, "back"),
        (True, None),
    ]
    assert addresses(fixed) == ["10.0.1.77"]
    assert (brought.id, brought.fixed_ips) == (mine.id, mine.fixed_ips)
    assert subnets(in_subnet) == {net.subnets[0].id}
    assert rig.held(server.server) == {server.host: VCPU}
    rig.assert_on(server, server.host)

    assert rig.client.release(server.server).debts == ()
    rig.assert_gone(server.server, mine)
    assert rig.world.port(mine.id).fixed_ips == mine.fixed_ips
    assert list(rig.client.list_servers()) == []


@both
def test_a_plain_nic_costs_two_writes_to_neutron(rig):
    rig.boot(rig.plain(), hostname="web")
    assert [call.method for call in rig.world.writes] == ["create_port", "update_port"]


def test_nics_are_created_bound_and_deleted_in_parallel(rig):
    rules = [
        rig.world.before(method, meeting(4), times=4)
        for method in ("create_port", "update_port", "delete_port")
    ]
    rig.client.release(rig.boot(*[rig.plain()] * 4).server)
    assert [rule.hits for rule in rules] == [4, 4, 4]


def test_other_callers_ports_and_claims_can_be_told_from_novas(rig):
    server = rig.boot(rig.plain(), resources=VCPU)
    assert rig.ports()[0].device_owner == markers.OWNER_PREFIX + CALLER
    assert rig.world.allocation(server.server).consumer_type == markers.CONSUMER_TYPE


def test_a_server_needs_no_uuid(rig):
    rig.boot(rig.plain(), server="web-1", resources=VCPU, hosts=("b2",))
    assert rig.held("web-1") == {"b2": VCPU}
    rig.client.release("web-1")
    rig.assert_gone("web-1")


def test_none_gives_a_host_and_no_port(rig):
    rig.plain()
    server = rig.boot(mode="none", resources=VCPU)
    assert (server.ports, rig.ports()) == ((), [])
    assert rig.held(server.server) == {server.host: VCPU}


@pytest.mark.parametrize("mode", [None, "auto"])
def test_the_projects_one_network_is_used_and_two_are_ambiguous(rig, mode):
    net = rig.plain()
    assert rig.boot(mode=mode).ports[0].port.network_id == net.id
    rig.plain()
    with refused(Code.NETWORK_AMBIGUOUS, net.id):
        rig.boot(mode=mode)


def test_a_project_with_no_network_that_names_none_gets_no_port(rig):
    assert rig.boot().ports == ()


@both
def test_auto_is_a_conflict_until_neutron_can_allocate_a_network(rig):
    with refused(Code.NO_AUTO_NETWORK):
        rig.boot(mode="auto")
    assert (Code.NO_AUTO_NETWORK.status, rig.world.writes) == (409, [])
    rig.world.enable_auto_allocation()
    server = rig.boot(mode="auto")
    assert addresses(server.ports[0].port)[0].startswith("192.168.")


@both
def test_f5_racing_auto_boots_land_on_the_one_surviving_network(rig):
    rig.world.enable_auto_allocation()
    rivals = []

    def rival(_call):
        rig.plain(admin_state_up=False)
        rivals.append(rig.boot(mode="auto"))

    rig.world.before("auto_allocate", rival)
    servers = [rig.boot(mode="auto"), *rivals, rig.boot(mode="auto")]
    assert len(servers) == 3
    assert {each.ports[0].port.network_id for each in servers} == {
        rig.world.network().auto_allocate(rig.project)
    }


@both
def test_f4_several_servers_cannot_share_a_port_or_an_address(rig):
    net = rig.world.add_network(rig.project, "10.0.0.0/24")
    mine = rig.port(net)
    with refused(Code.INVALID_REQUEST, mine.id):
        rig.boot(mine, batch_size=2)
    with refused(Code.INVALID_REQUEST, "10.0.0.9"):
        rig.boot(Nic(network_id=net.id, fixed_ips=("10.0.0.9",)), batch_size=2)
    assert rig.world.writes == []
    assert len({rig.boot(net, batch_size=2).ports[0].port.id for _ in range(2)}) == 2


@both
def test_a_dual_stack_network_gives_one_address_of_each_family(rig):
    net = rig.world.add_network(rig.project, "10.0.0.0/24", slaac("fd00::/64"))
    server = rig.boot(net, Nic(network_id=net.id, fixed_ips=("10.0.0.9",)))
    assert [subnets(port) for port in rig.ports_of(server)] == [{s.id for s in net.subnets}] * 2


@pytest.mark.parametrize(
    ("fields", "code", "word"),
    [
        ({"network_id": MISSING}, Code.NETWORK_NOT_FOUND, MISSING),
        ({"network_id": "private"}, Code.INVALID_REQUEST, "private"),
        ({"network_id": None}, Code.INVALID_REQUEST, "network or a port"),
        ({"network_id": None, "port_id": MISSING}, Code.PORT_NOT_FOUND, MISSING),
        ({"port_id": MISSING}, Code.INVALID_REQUEST, MISSING),
        ({"subnet_id": MISSING}, Code.ADDRESS_INVALID, MISSING),
        ({"fixed_ips": ("10.9.0.1",)}, Code.ADDRESS_INVALID, "10.9.0.1"),
        ({"fixed_ips": ("10.0.0.255",)}, Code.ADDRESS_INVALID, "10.0.0.255"),
        ({"fixed_ips": ("fd00::5",)}, Code.ADDRESS_INVALID, "fd00::5"),
        ({"fixed_ips": ("10.0.0",)}, Code.INVALID_REQUEST, "10.0.0"),
        ({"fixed_ips": ("10.0.0.5", "10.0.0.5")}, Code.INVALID_REQUEST, "10.0.0.5"),
        ({"tag": "a/b"}, Code.INVALID_REQUEST, "a/b"),
    ],
)
def test_a_bad_nic_is_refused_by_name_before_any_write(rig, fields, code, word):
    net = rig.world.add_network(rig.project, "10.0.0.0/24", slaac("fd00::/64"))
    with refused(code, word):
        rig.boot(net, replace(Nic(network_id=net.id), **fields))
    assert rig.world.writes == []
    assert list(rig.client.list_servers()) == []


def test_64_nics_work_and_65_are_refused(rig):
    net = rig.plain()
    with refused(Code.INVALID_REQUEST, "65", "64"):
        rig.boot(*[net] * 65)
    assert len({each.port.mac_address for each in rig.boot(*[net] * 64).ports}) == 64


@both
def test_f2_a_full_network_is_named_and_the_other_port_is_deleted(rig):
    full = rig.world.add_network(rig.project, Sub("10.9.0.0/24", size=1), name="crowded")
    last = rig.port(full)
    request = rig.request(rig.plain(), full)
    with refused(Code.NO_FREE_ADDRESS, "crowded", full.id):
        rig.client.allocate(request)
    assert rig.world.count("delete_port") == 1
    with refused(Code.ADDRESS_IN_USE, "10.9.0.2"):
        rig.boot(Nic(network_id=full.id, fixed_ips=("10.9.0.2",)))
    rig.assert_gone(request.server, last)


@both
def test_f1_a_lost_reply_to_a_create_leaves_exactly_one_port(rig):
    rig.world.set_quota(rig.project, 1)  # A second port would not fit.
    rig.world.lose_reply("create_port")
    server = rig.boot(rig.plain())
    assert [port.id for port in rig.ports()] == [server.ports[0].port.id]
    rig.client.release(server.server)
    rig.assert_gone(server.server)


def test_a_dry_run_names_the_host_or_the_refusal_and_writes_nothing(rig):
    net = rig.routed(a=[Sub("10.1.0.0/24", size=0)])
    rig.world.refuse("write", Code.REJECTED, times=math.inf)
    assert rig.client.dry_run(rig.request(net, hosts=("a1", "b1"))).hand_off.host == "b1"
    assert rig.client.dry_run(rig.request(net, hosts=("b1", "a1", "b2"))).hand_off.alternates == (
        "b2",
    )
    assert net.id in rig.client.dry_run(rig.request(net, hosts=("a1",))).refusal
    assert (rig.world.writes, rig.client.list_operations()) == ([], [])


@both
def test_more_nics_than_the_quota_allows_are_refused_before_any_write(rig):
    fits, extra = rig.plain(), rig.plain()
    rig.world.set_quota(rig.project, 2)
    with refused(Code.OVER_QUOTA, extra.id):
        rig.boot(fits, fits, extra)
    assert rig.world.writes == []
    assert len(rig.boot(fits, extra).ports) == 2


def test_ports_that_fit_the_quota_are_made_though_they_crowd_each_other_out(rig):
    rig.world.refuse("create_port", Code.OVER_QUOTA, times=2)
    assert len(rig.boot(*[rig.plain()] * 3).ports) == len(rig.ports()) == 3


def test_f31_ports_that_neutron_let_overshoot_the_quota_are_taken_back(rig):
    rig.world.set_quota(rig.project, 2)
    rig.world.before(
        "ports_left",
        lambda _: rig.world.set_quota(rig.project, 1),
        when=lambda _: bool(rig.ports()),
    )
    with refused(Code.OVER_QUOTA):
        rig.boot(*[rig.plain()] * 2)
    assert rig.world.count("create_port") == 2 and rig.ports() == []


def test_a_boot_that_asks_again_after_the_quota_ran_out_counts_before_it_creates(rig):
    """Neutron's own check would let two creates at once both take the last port."""
    nova, request = rig.nova(), rig.request(rig.plain(), rig.plain())
    rig.world.set_quota(rig.project, 1)
    for _ in range(2):
        rig.world.calls.clear()
        with refused(Code.OVER_QUOTA):
            nova.prepare(request)
    assert rig.world.count("ports_left") == 1 and not rig.world.writes
