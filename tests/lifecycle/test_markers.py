"""A port says whose it is, so neither a lost reply nor a lost ledger leaks one."""

from dataclasses import replace

import pytest

from flows.model import Candidate, MoveKind, MoveRequest, Nic, Sighting, Stage, markers
from flows.model.errors import Code
from orchestrator import compute
from orchestrator.store import documents, schema
from tests.lifecycle.rig import CALLER, VCPU, Rig, addresses, both, die, refused, subnets

ON_A1 = Candidate(host="a1", zone="nova", claimed=True)


@pytest.fixture(params=["service", "nova"])
def caller(request, rig):
    if request.param == "nova":
        return rig.nova(token=rig.world.add_token(rig.project))
    return rig.as_user()


def build(caller, request):
    caller.prepare(request)
    caller.bind(request.server, [ON_A1])
    return caller.commit(request.server)


def ids(ports):
    return {port.id for port in ports}


def assert_has_every_port(rig, server):
    assert ids(rig.ports()) == {each.port.id for each in server.ports}
    assert len(rig.ports()) == len(server.ports)
    rig.assert_on(server, "a1")


def lose_the_ledger(rig):
    return Rig(rig.world, project=rig.project)


@both
def test_a_port_is_reserved_until_its_bind_and_then_names_its_server(rig, caller):
    mine = rig.port(rig.plain(), description="mine")
    prepared = caller.prepare(rig.request(rig.plain(), mine))
    server, (made, brought) = prepared.server, rig.ports_of(prepared)
    assert (made.device_id, made.host, brought) == (server, "", mine)
    assert made.description == "Reserved by port-orchestrator"
    caller.bind(server, [ON_A1])
    descriptions = [port.description for port in rig.ports_of(prepared)]
    assert descriptions == [f"port-orchestrator:{server}", "mine"]


def test_neutron_chooses_the_mac_with_its_own_prefix(rig, caller):
    rig.world.state.base_mac = "02:ab:cd"
    assert build(caller, rig.request(rig.plain())).ports[0].port.mac_address[:9] == "02:ab:cd:"


def test_a_new_port_is_bound_with_no_read_of_it_or_its_bindings(rig, caller):
    build(caller, rig.request(rig.plain()))
    assert [
        call for call in rig.world.calls if call.method in ("ports", "bindings") and call.args[0]
    ] == []


def test_novas_boot_does_not_list_ports_unless_a_reply_is_lost(rig):
    rig.nova().boot(rig.plain())
    assert rig.world.count("ports_of") == 0


@pytest.mark.parametrize("lost", [1, 2])
@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize(
    "chosen",
    [((), ()), (("10.1.0.9",), ()), ((), ("10.1.0.9",)), (("10.1.0.9",), ("10.1.0.8",))],
    ids=["none", "first", "second", "both"],
)
def test_two_nics_on_one_network_each_find_their_port_after_a_lost_reply(
    rig, caller, chosen, routed, lost
):
    net = rig.routed() if routed else rig.world.add_network(rig.project, "10.1.0.0/16")
    rig.world.lose_reply("create_port", times=lost)
    server = build(
        caller, rig.request(*(Nic(network_id=net.id, fixed_ips=each) for each in chosen))
    )
    assert rig.world.count("create_port") == 2
    assert_has_every_port(rig, server)
    for asked, port in zip(chosen, rig.ports_of(server), strict=True):
        assert not asked or addresses(port) == list(asked)


@both
def test_lost_replies_to_a_members_creates_leave_one_port_for_each_nic(rig, caller):
    net = rig.world.add_network(rig.project, "10.1.0.0/24")
    web = rig.world.add_security_group(rig.project, "web")
    rig.world.lose_reply("create_port", times=2)
    fixed = Nic(network_id=net.id, fixed_ips=("10.1.0.1",))
    server = build(caller, rig.request(net, fixed, security_groups=(web,)))
    assert (rig.world.count("create_port"), addresses(server.ports[1].port)) == (2, ["10.1.0.1"])
    assert_has_every_port(rig, server)


@pytest.mark.parametrize("limit", ["address", "quota"])
def test_a_create_that_a_proxy_repeats_is_not_refused_by_its_own_first_copy(rig, caller, limit):
    net = rig.world.add_network(rig.project, "10.1.0.0/24")
    rig.world.set_quota(rig.project, 1 if limit == "quota" else 9)
    rig.world.duplicate("create_port")
    wanted = Nic(network_id=net.id, fixed_ips=("10.1.0.9",) if limit == "address" else ())
    assert_has_every_port(rig, build(caller, rig.request(wanted)))


def test_a_boot_that_fails_leaves_no_port_that_a_proxy_has_doubled(rig, caller):
    first, second = rig.plain(), rig.plain()
    rig.world.duplicate("create_port", when=lambda call: call.args[0].network_id == first.id)
    rig.world.refuse("create_port", Code.NETWORK_FORBIDDEN)
    with refused(Code.NETWORK_FORBIDDEN):
        caller.prepare(rig.request(first, second))
    assert rig.ports() == []


@pytest.mark.parametrize("arrives", ["during the repeat", "before the bind"])
def test_novas_guest_does_not_start_with_a_late_twin(rig, arrives):
    nova, late = rig.nova(), rig.world.hold_back("create_port")
    if arrives == "during the repeat":
        rig.world.before("create_port", lambda _: late[0].run())
    server = nova.prepare(rig.request(rig.plain())).server
    if arrives == "before the bind":
        late[0].run()
    assert_has_every_port(rig, nova.bind(server, [ON_A1]))


@both
@pytest.mark.parametrize("adopts", [False, True])
def test_a_twin_that_arrives_after_the_boot_is_found_and_deleted(rig, adopts):
    late = rig.world.hold_back("create_port")
    server = rig.boot(rig.plain(), hosts=("a1",))
    if adopts:
        rig.client.adopt(server.server)
    twin = late[0].run()
    assert markers.is_reserved(twin, server.server)
    rig.wait(10)
    assert_has_every_port(rig, server)


def test_a_twin_is_not_moved_with_the_server(rig):
    late = rig.world.hold_back("create_port")
    server = rig.nova().boot(rig.plain())
    twin, seen = late[0].run(), Sighting(host="a1", ports={server.ports[0].port.id: True})
    moving = rig.nova().prepare_move(server.server, MoveRequest(), seen)
    assert twin.id not in {each.port.id for each in moving.ports}


@pytest.mark.parametrize("groups", [((), ("web",)), (("web",), ()), (("web",), ("db",))])
def test_the_twin_of_an_earlier_request_does_not_pass_on_its_security_groups(rig, groups):
    named = {name: rig.world.add_security_group(rig.project, name) for name in ("web", "db")}
    net, late = rig.plain(), rig.world.hold_back("create_port")
    rig.client.release(rig.boot(net, server="vm", security_groups=groups[0]).server)
    rig.world.refuse("create_port", when=lambda _: rig.ports() or late[0].run())
    server = rig.boot(net, server="vm", security_groups=groups[1], hosts=("a1",))
    assert_has_every_port(rig, server)
    expected = {named[name] for name in groups[1]} or rig.world.groups_of(rig.port(net).id)
    assert rig.world.groups_of(server.ports[0].port.id) == expected


def test_the_twin_of_a_nic_with_a_subnet_does_not_tie_another_nic_to_that_segment(rig):
    net = rig.routed()
    rig.world.duplicate("create_port", when=lambda call: call.args[0].fixed_ips)
    rig.world.refuse("create_port")
    request = rig.request(Nic(network_id=net.id, subnet_id=net.subnets[0].id), net)
    ports = rig.ports_of(rig.client.prepare(request))
    assert [subnets(port) for port in ports] == [{net.subnets[0].id}, set()]
    assert ids(rig.ports()) == ids(ports)


@both
def test_a_port_that_was_deleted_before_its_bind_is_made_again(rig, caller):
    prepared = caller.prepare(rig.request(Nic(network_id=rig.plain().id, tag="front")))
    gone = prepared.ports[0].port
    rig.world.remove_port(gone.id)
    rig.world.lose_reply("create_port")
    bound = caller.bind(prepared.server, [ON_A1])
    assert_has_every_port(rig, bound)
    [made] = bound.ports
    assert (made.tag, made.owned) == ("front", True)
    assert made.port.id != gone.id and made.port.mac_address != gone.mac_address


def test_a_compute_makes_its_deleted_port_again(rig):
    given = rig.boot(rig.plain(), hosts=("a1",), max_stage=Stage.COMPUTE)
    rig.world.before("update_port", lambda call: rig.world.remove_port(call.args[0].id))
    assert_has_every_port(rig, compute.finish(rig.world, given))


@both
def test_after_the_ledger_is_lost_a_release_deletes_our_ports_and_hands_back_the_users(rig):
    net = rig.plain()
    mine = rig.port(net)
    running = rig.boot(net, mine, resources=VCPU).server
    building = rig.client.prepare(rig.request(net)).server
    rig = lose_the_ledger(rig)
    for server in (running, building):
        assert rig.client.release(server).debts == ()
    rig.assert_gone(running, mine)


@pytest.mark.parametrize("bound", [False, True])
def test_nova_releases_a_server_of_which_it_has_no_record(rig, bound):
    nova, mine = rig.nova(), rig.port(rig.plain())
    server = nova.prepare(rig.request(rig.plain(), mine)).server
    if bound:
        nova.bind(server, [rig.claim(server, rig.candidate("a1"))])
    rig.nova().release(server, Sighting(host=None, ports={}, project_id=rig.project))
    assert ids(rig.ports()) == {mine.id}
    rig.assert_free(mine)
    assert rig.held(server) == ({"a1": VCPU} if bound else {})  # Nova drops its own claims.


def test_a_boot_that_is_repeated_after_the_ledger_is_lost_leaves_no_reserved_port(rig):
    net = rig.world.add_network(rig.project, "10.1.0.0/24")
    request = rig.request(
        Nic(network_id=net.id, fixed_ips=("10.1.0.9",)), rig.plain(), hosts=("a1",)
    )
    rig.client.prepare(request)
    assert_has_every_port(rig, lose_the_ledger(rig).client.allocate(request))


MARKERS = ["Reserved by port-orchestrator", "port-orchestrator:vm", "port-orchestrator:other"]


@pytest.mark.parametrize("description", MARKERS)
@pytest.mark.parametrize("ledger", ["kept", "lost"])
@pytest.mark.parametrize("stage", Stage)
def test_a_users_port_with_a_copied_marker_stays_the_users(rig, description, ledger, stage):
    mine = rig.port(rig.plain(), description=description)
    compute.finish(rig.world, rig.boot(mine, server="vm", max_stage=stage))
    rig = lose_the_ledger(rig) if ledger == "lost" else rig
    rig.client.release("vm")
    rig.assert_gone("vm", mine)


@pytest.mark.parametrize("description", MARKERS)
@pytest.mark.parametrize("host", ["", "a1"])
def test_novas_word_that_a_port_is_the_users_wins_over_its_marker(rig, description, host):
    net = rig.plain()
    late = rig.world.hold_back("create_port")
    rig.nova().prepare(rig.request(net, server="vm"))
    late[0].run()
    mine = rig.port(
        net, description=description, device_id="vm", device_owner="compute:z", host=host
    )
    # Our ports are gone when their turn comes, so the release looks for any that replaced them.
    ours = ids(rig.ports()) - {mine.id}
    rig.world.after("ports_of", lambda _: [rig.world.remove_port(each) for each in ours])
    rig.world.refuse("update_port")
    rig.nova().release("vm", Sighting(host=host or None, ports={mine.id: False}))
    rig.assert_gone("vm", mine)


@pytest.mark.parametrize("description", MARKERS)
def test_a_marker_that_the_user_adds_later_does_not_take_the_port_from_its_server(rig, description):
    mine = rig.port(rig.plain())
    server = rig.boot(mine, server="vm", hosts=("a1",))
    rig.client.move("vm", MoveRequest(kind=MoveKind.SHELVE))
    rig.world.edit_port(mine.id, description=description)
    rig.client.move("vm", MoveRequest(kind=MoveKind.UNSHELVE, hosts=("b1",)))
    rig.assert_on(server, "b1")
    rig.client.release("vm")
    rig.assert_gone("vm", mine)


def test_a_port_of_ours_that_the_user_took_for_another_server_is_the_users_there(rig):
    port = rig.boot(rig.plain(), server="first").ports[0].port
    rig.world.edit_port(port.id, device_id="", device_owner="", host="")
    rig.boot(port, server="second")
    rig.client.release("first")
    lose_the_ledger(rig).client.release("second")
    rig.assert_gone("second", port)


# Records of ledger formats 0001 to 0003: we chose the MAC, and a new port had no device_id.


def make_old(rig, server):
    """Rewrite a server's record and its reserved ports as those formats had them."""
    ports = [port for port in rig.ports() if markers.is_reserved(port, server)]
    for port in ports:
        old = {"device_id": "", "device_owner": "", "description": markers.description(server)}
        rig.world.edit_port(port.id, **old)

    def old_entry(entry):
        [port] = (rig.world.port(each.id) for each in ports if entry.asks_for(each))
        return replace(entry, slot="", mac_address=port.mac_address, seen=entry.seen and port)

    record = rig.worker.runner.ledger.get(server)
    record = replace(record, ports=tuple(map(old_entry, record.ports)))
    with rig.database.transaction() as connection:
        connection.execute(schema.servers.update().values(record=documents.dump(record)))


@pytest.fixture
def old_request(rig):
    net = rig.world.add_network(rig.project, "10.1.0.0/24")
    return rig.request(Nic(network_id=net.id, fixed_ips=("10.1.0.9",)), hosts=("a1",))


@pytest.mark.parametrize("deleted", [False, True])
def test_an_old_prepared_server_is_bound_and_gets_the_marker(rig, old_request, deleted):
    server = rig.client.prepare(old_request).server
    make_old(rig, server)
    [port] = rig.ports()
    if deleted:
        rig.world.remove_port(port.id)
    assert_has_every_port(rig, rig.client.bind(server, [ON_A1]))
    [bound] = rig.ports()
    assert (bound.id != port.id, addresses(bound)) == (deleted, ["10.1.0.9"])
    assert (markers.made_for(bound, server), markers.belongs_to(bound, CALLER)) == (True, True)
    rig.client.release(server)
    rig.assert_gone(server)


@pytest.mark.parametrize("end", ["release", "lapse", "lapse after an outage", "adopt"])
def test_an_old_prepared_server_is_cleaned_up(rig, old_request, end):
    server = rig.client.prepare(old_request).server
    make_old(rig, server)
    rig.world.touch(rig.ports()[0].id, name="renamed")
    if end == "lapse after an outage":
        rig.claim(server, rig.candidate("a1"))
        with rig.outage(300):
            pass
    elif end != "lapse":
        getattr(rig.client, end)(server, Sighting(host=None, ports={}))
    for _ in range(2):
        rig.wait(31)
    assert rig.ports() == []


@pytest.mark.parametrize("seconds", [0, 600], ids=["finished", "reverted"])
def test_an_old_create_that_got_no_reply_is_found_by_its_mac(rig, old_request, seconds):
    rig.world.after("create_port", die)
    rig.crash(rig.client.allocate, old_request)
    make_old(rig, old_request.server)
    [port] = rig.ports()
    look_alike = rig.port(rig.plain(), description=port.description)
    assert rig.wait(seconds).taken_over == 1
    if not seconds:
        assert [each.port.id for each in rig.client.show(old_request.server).ports] == [port.id]
        assert rig.world.port(port.id).bound
        rig.client.release(old_request.server)
    rig.assert_gone(old_request.server, look_alike)


def test_a_running_server_whose_marker_the_old_bind_erased_keeps_its_ports_owners(rig):
    mine = rig.port(rig.plain())
    server = rig.boot(rig.plain(), mine, hosts=("a1",))
    rig.world.edit_port(server.ports[0].port.id, description="")
    moved = rig.client.move(server.server, MoveRequest(hosts=("b1",)))
    assert [each.owned for each in moved.ports] == [True, False]
    rig.client.release(server.server)
    rig.assert_gone(server.server, mine)
