"""A name works wherever an id does, and an ambiguous one lists its matches."""

from dataclasses import replace

import pytest

from flows.model import Candidate, Nic, Request
from flows.model.errors import Code

ABOUT_A_SERVER = ["explain", "history --server", "operation list --server"]


@pytest.fixture
def boot(estate, in_nova):
    def run(name):
        server, nics = estate.state.new_id(), (Nic(network_id=estate.plain().id),)
        in_nova.prepare(Request(server=server, project_id=estate.project, nics=nics))
        in_nova.bind(server, [Candidate(host="a1", zone="nova")])
        estate.launch(server)
        estate.become(server, name=name, updated="2026-01-01T00:00:00Z")
        return server

    return run


@pytest.fixture
def add_port(estate):
    def run(name, network, project=estate.project):
        row = estate.state.ports[estate.add_port(project, network).id]
        row.port = replace(row.port, name=name)
        return row.port.id

    return run


@pytest.mark.parametrize("command", ABOUT_A_SERVER)
@pytest.mark.parametrize("name", ["web", "zoë's (web) 1"])
def test_a_nova_server_is_found_by_its_name(estate, portctl, boot, command, name):
    estate.delete(boot(name))
    server, _longer = boot(name), boot(f"{name}-2")
    by_name = portctl(*command.split(), name)
    assert by_name.status == 0 and by_name.rows
    untimed = {"time": None}  # A verdict has the time at which it was given.
    assert [row | untimed for row in by_name.rows] == [
        row | untimed for row in portctl(*command.split(), server).rows
    ]


@pytest.mark.parametrize("name", ["web", "zoë's (web) 1"])
def test_move_says_that_the_server_is_novas(portctl, boot, name):
    server = boot(name)
    for ran in portctl("move", server), portctl("move", name):
        assert ran.status == 1 and f"Server {server} is Nova's" in ran.err


def test_a_list_of_operations_names_novas_servers(estate, portctl, boot):
    estate.delete(boot("gone"))
    boot("web")
    table = portctl("operation", "list", format="table").out
    assert "| gone " in table and "| web " in table


@pytest.mark.parametrize("name", ["web", "zoë's (web) 1"])
def test_show_and_list_say_where_to_look_for_a_nova_server(portctl, boot, name):
    for ran in portctl("show", boot(name)), portctl("show", name), portctl("list", format="table"):
        assert ran.out == "" and "`portctl explain` or `portctl history`" in ran.err


def test_a_deleted_server_is_found_by_its_name(estate, portctl, boot):
    estate.delete(server := boot("web"))
    assert set(portctl("history", "--server", "web").column("server")) == {server}


@pytest.mark.parametrize("command", [*ABOUT_A_SERVER, "audit --server"])
def test_servers_with_one_name_are_listed(estate, portctl, boot, command):
    twins = boot("web"), boot("web")
    ran = portctl(*command.split(), "web")
    assert (ran.status, ran.out) == (2, "")
    assert all(f"{each} (project {estate.project}, active on a1" in ran.err for each in twins)


def test_the_ledgers_own_name_comes_before_novas(estate, portctl, boot):
    boot("web")
    assert portctl("allocate", "web", "--project", estate.project, "--nic", "none").status == 0
    assert portctl("show", "web").rows["caller"] == "portctl"
    assert set(portctl("history", "--server", "web").column("server")) == {"web"}


def test_a_nova_that_is_down_does_not_change_the_ledgers_answer(estate, portctl, boot):
    boot("web")
    estate.refuse("GET", Code.UNAVAILABLE)
    ran = portctl("operation", "list", "--server", "web")
    assert (ran.status, ran.rows) == (0, []) and "Nova could not be asked" in ran.err


def test_a_whole_life_by_names(estate, portctl, add_port):
    estate.named_projects.append({"id": estate.project, "name": "shop", "domain_id": "default"})
    other = estate.add_project()
    theirs = estate.add_network(other, "10.2.0.0/24", name="private")
    ours = estate.add_network(estate.project, "10.1.0.0/24", "10.2.0.0/24", name="private")
    add_port("eth1", theirs, other)
    port = add_port("eth1", ours)
    nic = "net-id=private,subnet-id=10.2.0.0/24"  # The doubles name a subnet after its CIDR.
    made = portctl("allocate", "web", "--project", "shop", "--nic", nic).rows
    assert made["project_id"] == estate.project
    assert made["ports"][0]["fixed_ips"][0]["subnet_id"] == ours.subnets[1].id
    assert portctl("attach", "web", "--nic", "port-id=eth1").rows["ports"][1]["id"] == port
    assert portctl("list", "--project", "shop").column("server") == ["web"]
    assert portctl("detach", "web", "eth1").rows["ports"] == made["ports"]
    assert port in portctl("history", "--port", "eth1").err


def test_an_ambiguous_or_unknown_name_writes_nothing(estate, portctl):
    other = estate.add_project()
    twins = [estate.plain(name="net"), estate.add_network(other, name="net", shared=True)]
    estate.named_projects += [
        {"id": key, "name": "shop", "domain_id": key[:4]} for key in (estate.project, other)
    ]
    allocate = ["allocate", "web", "--project", estate.project, "--nic"]
    cases = [
        ([*allocate, "net-id=net"], 2, [each.id for each in twins]),
        (["capacity", "net"], 2, [each.id for each in twins]),
        (["allocate", "web", "--project", "shop"], 2, [estate.project, other]),
        (["allocate", "web", "--project", "nobody"], 1, ["PROJECT_NOT_FOUND"]),
        (["list", "--project", "nobody"], 1, ["PROJECT_NOT_FOUND"]),
        ([*allocate, "net-id=ent"], 1, ["NETWORK_NOT_FOUND"]),
        ([*allocate, "port-id=eth"], 1, ["PORT_NOT_FOUND"]),
        ([*allocate, f"net-id={twins[0].id},subnet-id=x"], 1, ["no subnet named x on that"]),
    ]
    for words, status, said in cases:
        ran = portctl(*words)
        assert (ran.status, ran.out, [each for each in said if each in ran.err]) == (
            status,
            "",
            said,
        )
    assert estate.writes == []


def test_segments_with_one_name_in_two_racks_are_listed(estate, portctl):
    network = estate.routed()
    row = estate.state.networks[network.id]
    row.net = replace(row.net, segments=tuple(replace(s, name="new") for s in network.segments))
    for words in (["drain-plan", "--segment"], ["check-segment", network.id]):
        ran = portctl(*words, "new")
        assert ran.status == 2 and all(each.id in ran.err for each in network.segments)


def test_a_long_list_of_matches_is_cut(estate, portctl):
    for _ in range(12):
        estate.add_network(estate.project, name="net")
    said = portctl("capacity", "net").err
    assert "12 networks are named net" in said and said.count("(project") == 10
    assert "and 2 more" in said
