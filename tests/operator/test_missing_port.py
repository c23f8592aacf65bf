"""A server that has lost a NIC is found, and one whose user gave the NIC up is not."""

import pytest

from flows.model import Candidate, Nic, Request, Sighting, markers
from tests.doubles import slaac


@pytest.fixture
def run(estate, in_nova):
    """Boot a server through the conductor. Gives its id, and then each port."""

    def boot(*nics, **fields):
        server = estate.state.new_id()
        in_nova.prepare(Request(server=server, project_id=estate.project, nics=nics, **fields))
        bound = in_nova.bind(server, [Candidate(host="a1", claimed=True, zone="nova")])
        ports = [each.port for each in bound.ports]
        estate.launch(server)
        return server, *ports

    return boot


@pytest.fixture
def follow(estate, in_nova):
    """Nova's cache catches up with Neutron, and the ledger with Nova."""

    def tell(server):
        estate.heal_cache(server)
        ports = {port.id: True for port in estate.ports(estate.project) if port.device_id == server}
        in_nova.follow(server, Sighting(host="a1", ports=ports))

    return tell


@pytest.fixture
def strip(estate, in_nova):
    """Nova's conductor takes a running server's ports."""

    def take(server):
        in_nova.release(server)
        estate.launch(server)

    return take


def on(network):
    return Nic(network_id=network.id)


def attach(estate, server, network, **fields):
    port = estate.add_port(estate.project, network, **fields)
    estate.edit_port(port.id, device_id=server, device_owner="compute:nova", host="a1")
    estate.add_action(server, "attach_interface")
    estate.heal_cache(server)
    return port


def detach(estate, server, port):
    estate.add_action(server, "detach_interface")
    estate.remove_port(port.id)
    estate.heal_cache(server)


def test_a_nic_that_nova_lists_is_missed_without_a_ledger(estate, portctl):
    server, port = estate.boot("a1", estate.plain())
    mac = estate.port(port).mac_address
    estate.remove_port(port)
    ran = portctl("audit")
    ran.only(kind="MISSING_PORT", server=server, expected=f"a NIC with MAC {mac}")
    assert ran.status == 1


@pytest.mark.parametrize("cache", ["stale", "healed"])
def test_a_port_that_we_deleted_is_made_again(estate, portctl, run, strip, cache):
    network = estate.routed(a=["10.1.0.0/24", slaac("fd01::/64")])
    server, port = run(on(network))
    strip(server)
    if cache == "stale":
        estate.become(server, macs=frozenset({port.mac_address}))
    row = portctl("audit").only(kind="MISSING_PORT", server=server, port=port.id)
    portctl("repair", "--all", "--apply").only(result="manual")
    portctl("repair", row["id"], "--apply").only(result="repaired")
    [made] = estate.ports(estate.project)
    assert (made.mac_address, set(made.fixed_ips)) == (port.mac_address, set(port.fixed_ips))
    assert (made.device_id, made.host, made.description) == (server, "a1", markers.RESTORED)
    assert portctl("audit").rows == []


def test_the_new_port_gets_the_groups_of_the_boot_after_a_move_and_a_purge_too(
    estate, portctl, run, follow
):
    group = estate.add_security_group(estate.project, "web")
    server, port = run(on(estate.plain()), security_groups=("web",))
    follow(server)
    estate.remove_port(port.id)
    estate.heal_cache(server)
    assert portctl("db", "purge", "--before", "2200-01-01").rows["purged"] == 0
    row = portctl("audit").only()
    assert f"security groups {group}" in row["expected"]
    portctl("repair", row["id"], "--apply").only(result="repaired")
    assert estate.groups_of(estate.ports(estate.project)[0].id) == {group}


def test_the_history_of_a_released_server_is_purged(portctl, estate, run, in_nova):
    in_nova.release(run(on(estate.plain()))[0])
    assert portctl("db", "purge", "--before", "2200-01-01").rows["purged"] == 3


def test_a_repair_whose_attach_failed_goes_on_with_the_same_port(estate, portctl, run, strip):
    strip(run(on(estate.plain()))[0])
    key = portctl("audit").only()["id"]
    estate.refuse("attach")
    portctl("repair", key, "--apply").only(result="unknown")
    [made] = estate.ports(estate.project)
    portctl("repair", key, "--apply").only(result="repaired")
    assert [each.id for each in estate.ports(estate.project)] == [made.id]


def test_a_users_port_is_given_back_only_while_nova_knows_whose_it_is(estate, portctl, run, strip):
    mine = estate.add_port(estate.project, estate.plain())
    server, _ = run(Nic(port_id=mine.id))
    strip(server)
    assert "would delete it with the server" in portctl("audit").only(port=mine.id)["repair"]
    estate.become(server, macs=frozenset({mine.mac_address}))
    estate.edit_port(mine.id, device_id="router")
    assert "Device router has the port" in portctl("audit").only()["repair"]
    estate.edit_port(mine.id, device_id="")
    portctl("repair", "--all", "--apply").only(result="repaired")
    now = estate.port(mine.id)
    assert (now.device_id, now.device_owner, now.host) == (server, "compute:nova", "a1")


def test_a_port_that_still_exists_comes_back_first(estate, portctl, run, strip):
    network = estate.plain()
    server, made, mine = run(on(network), Nic(port_id=estate.add_port(estate.project, network).id))
    strip(server)
    assert portctl("audit").column("port") == [mine.id, made.id]


def test_the_groups_of_a_users_deleted_port_are_asked_for(estate, portctl, run):
    group, name = estate.add_security_group(estate.project, "web"), "-x'; $(id)"
    mine = estate.add_port(estate.project, estate.plain(), name=name)
    run(Nic(port_id=mine.id))
    estate.remove_port(mine.id)
    key = portctl("audit").only()["id"]
    assert "--security-group" in portctl("repair", key, "--apply").only(result="manual")["detail"]
    portctl("repair", key, "--security-group", "web", "--apply").only(result="repaired")
    [made] = estate.ports(estate.project)
    assert (made.name, estate.groups_of(made.id)) == (name, {group})
    assert not markers.made_for(made, made.device_id)


def test_a_port_that_the_record_has_dropped_is_still_missed(estate, portctl, run, follow):
    network = estate.plain()
    server, _ = run(on(network))
    added = attach(estate, server, network)
    follow(server)
    estate.remove_port(added.id)
    follow(server)
    assert added.mac_address in portctl("audit").only(port=added.id)["expected"]


def test_a_server_with_no_network_misses_nothing(portctl, run):
    run(mode="none")
    assert portctl("audit").rows == []


@pytest.mark.parametrize("told", [False, True])
def test_a_detached_nic_is_not_missed(estate, portctl, run, follow, told):
    network = estate.plain()
    server, *ports = run(on(network), on(network))
    for port in ports:
        detach(estate, server, port)
        if told:
            follow(server)
        assert portctl("audit").rows == []


@pytest.mark.parametrize("told", [False, True])
def test_a_detach_excuses_only_its_own_nic(estate, portctl, run, follow, strip, told):
    server, kept, given_up = run(on(estate.plain()), on(estate.plain()))
    detach(estate, server, given_up)
    if told:
        follow(server)
        estate.remove_port(kept.id)
        follow(server)
    else:
        strip(server)
    portctl("audit").only(kind="MISSING_PORT", port=kept.id)


def test_if_either_of_two_nics_may_be_the_detached_one_both_are_shown(estate, portctl, run):
    server, lost, given_up = run(on(estate.plain()), on(estate.plain()))
    estate.remove_port(lost.id)
    detach(estate, server, given_up)
    found = portctl("repair", "--all", "--apply")
    assert (set(found.column("port")), estate.ports(estate.project)) == ({lost.id, given_up.id}, [])
    assert all("lacks more NICs than were detached" in each for each in found.column("detail"))
    [key] = [row["id"] for row in found.rows if row["port"] == lost.id]
    portctl("repair", key, "--apply").only(result="repaired")
    assert portctl("audit").rows == []


def test_the_detach_of_a_nic_that_the_history_lacks_does_not_hide_a_loss(estate, portctl, run):
    server, port = run(on(estate.plain()))
    detach(estate, server, attach(estate, server, estate.plain()))
    assert portctl("audit").rows == []
    estate.remove_port(port.id)
    estate.heal_cache(server)
    portctl("audit").only(kind="MISSING_PORT", port=port.id)


def test_a_failed_detach_excuses_nothing(estate, portctl, run, strip):
    server, port = run(on(estate.plain()))
    estate.add_action(server, "detach_interface", message="Error")
    strip(server)
    portctl("audit").only(port=port.id)


def test_ports_that_nova_made_in_place_of_ours_leave_nothing_missing(estate, portctl, in_nova):
    network, server = estate.plain(), estate.state.new_id()
    in_nova.prepare(Request(server=server, project_id=estate.project, nics=(on(network),)))
    in_nova.release(server)
    estate.launch(server)
    novas = attach(estate, server, network)
    estate.actions[server].clear()  # Nova made it in the build, and that is no attach.
    assert portctl("audit").rows == []
    detach(estate, server, novas)
    assert portctl("audit").rows == []


def test_one_new_port_makes_up_for_one_lost_port(estate, portctl, run, strip):
    network = estate.plain()
    server, first, second = run(on(network), on(network))
    strip(server)
    attach(estate, server, network, mac_address=second.mac_address)
    portctl("audit").only(port=first.id)


def test_another_projects_port_does_not_hide_the_loss(estate, portctl, run, strip):
    network = estate.plain()
    server, port = run(on(network))
    strip(server)
    estate.add_port(estate.add_project(), network, device_id=server, device_owner="compute:nova")
    portctl("audit").only(kind="MISSING_PORT", port=port.id)


def test_a_healthy_server_costs_one_read_of_the_ledger(estate, portctl, run, monkeypatch):
    from orchestrator.rpc.endpoint import Endpoint

    network, asked, handle = estate.plain(), [], Endpoint.handle
    for _ in range(5):
        run(on(network))
    monkeypatch.setattr(Endpoint, "handle", lambda *args: asked.append(args[1]) or handle(*args))
    assert (portctl("audit").rows, asked) == ([], ["cloud_name", *["list_operations"] * 5])


@pytest.mark.parametrize("taken", [{"device_owner": "trunk:subport"}, {"host": "a2"}])
def test_a_lost_nic_that_is_used_elsewhere_is_not_taken(estate, portctl, run, strip, taken):
    mine = estate.add_port(estate.project, estate.plain())
    server, _ = run(Nic(port_id=mine.id))
    strip(server)
    estate.become(server, macs=frozenset({mine.mac_address}))
    before = estate.edit_port(mine.id, **taken)
    portctl("repair", "--all", "--apply").only(result="manual")
    assert estate.port(mine.id) == before


def test_a_port_that_the_history_knows_as_the_users_is_handed_back(estate, portctl, run):
    mine = estate.add_port(estate.project, estate.plain())
    server, _ = run(Nic(port_id=mine.id))
    estate.hold(server, {})
    estate.delete(server)
    portctl("repair", "--all", "--apply").only(repair="hand-back", result="repaired")
    assert markers.is_free(estate.port(mine.id))


def test_the_port_of_a_restore_that_failed_is_left_for_the_sweep(estate, portctl, run, strip):
    server, _ = run(on(estate.plain()))
    strip(server)
    key = portctl("audit").only()["id"]
    estate.refuse("attach")
    portctl("repair", key, "--apply")
    [left] = estate.ports(estate.project)
    assert markers.is_spare(left)


def test_a_restore_goes_on_if_the_sweep_deletes_its_new_port(estate, portctl, run, strip):
    server, _ = run(on(estate.plain()))
    strip(server)
    key = portctl("audit").only()["id"]
    estate.before("attach", lambda _: estate.remove_port(estate.ports(estate.project)[0].id))
    portctl("repair", key, "--apply").only(result="repaired")
    assert [port.device_id for port in estate.ports(estate.project)] == [server]


@pytest.mark.parametrize("users", [False, True])
def test_a_restore_whose_attach_lost_its_reply_keeps_the_ports_owner(estate, portctl, run, users):
    network = estate.plain()
    estate.add_security_group(estate.project, "web")
    nic = Nic(port_id=estate.add_port(estate.project, network).id) if users else on(network)
    server, port = run(nic)
    estate.remove_port(port.id)
    key = portctl("audit").only()["id"]
    estate.lose_reply("attach")
    for _ in range(2):
        portctl("repair", key, "--security-group", "web", "--apply")
    [made] = estate.ports(estate.project)
    estate.delete(server)  # Its compute is down.
    portctl("repair", "--all", "--apply")
    assert bool(estate.port(made.id)) is users
