"""A server that has lost a NIC is found, and one whose user gave the NIC up is not."""

import shlex
import subprocess

import pytest

from flows.model import Candidate, Nic, Request, Sighting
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


def commands(row):
    """The words that a shell gives to each `openstack` of the advice."""
    record = 'openstack() { printf "%q " "$@" >&2; echo >&2; echo NEW; }; '
    advice = row["repair"].removeprefix("manual: ")
    done = subprocess.run(["bash", "-c", record + advice], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [shlex.split(line) for line in done.stderr.splitlines()]


def test_a_nic_that_nova_lists_is_missed_without_a_ledger(estate, portctl):
    server, port = estate.boot("a1", estate.plain())
    mac = estate.port(port).mac_address
    estate.remove_port(port)
    ran = portctl("audit")
    ran.only(kind="MISSING_PORT", server=server, expected=f"a NIC with MAC {mac}")
    assert ran.status == 1


@pytest.mark.parametrize("cache", ["stale", "healed"])
def test_a_port_that_we_deleted_comes_with_its_way_back(estate, portctl, run, strip, cache):
    network = estate.routed(a=["10.1.0.0/24", slaac("fd01::/64")])
    server, port = run(on(network))
    strip(server)
    if cache == "stale":
        estate.become(server, macs=frozenset({port.mac_address}))
    row = portctl("audit").only(kind="MISSING_PORT", server=server, port=port.id)
    four, six = sorted(port.fixed_ips, key=lambda each: ":" in each.ip_address)
    create, add = commands(row)
    assert " ".join(create) == (
        f"port create --project {estate.project} --network {network.id} "
        f"--mac-address {port.mac_address} "
        f"--fixed-ip subnet={four.subnet_id},ip-address={four.ip_address} "
        f"--fixed-ip subnet={six.subnet_id} -f value -c id -- restored-{port.id}"
    )
    assert add == ["server", "add", "port", server, "NEW"]
    estate.calls.clear()
    portctl("repair", row["id"], "--apply").only(result="manual")
    assert estate.writes == []
    attach(estate, server, network, mac_address=port.mac_address)
    assert portctl("audit").rows == []


def test_the_new_port_gets_the_servers_security_groups_by_id(estate, portctl, run, strip):
    group = estate.add_security_group(estate.project, "web")
    server, _ = run(on(estate.plain()), security_groups=("web",))
    strip(server)
    create, _ = commands(portctl("audit").only())
    assert create[create.index("--security-group") + 1] == group


def test_a_users_port_is_given_back_unless_another_device_has_it(estate, portctl, run, strip):
    mine = estate.add_port(estate.project, estate.plain())
    server, _ = run(Nic(port_id=mine.id))
    strip(server)
    [words] = commands(portctl("audit").only(kind="MISSING_PORT", port=mine.id))
    assert " ".join(words) == (
        f"port set --device {server} --device-owner compute:nova --host a1 {mine.id}"
    )
    estate.edit_port(mine.id, device_id="router")
    assert commands(portctl("audit").only()) == [["port", "show", mine.id]]


def test_a_users_port_comes_back_first_only_while_nova_lists_it(estate, portctl, run, strip):
    network = estate.plain()
    server, mine, made = run(Nic(port_id=estate.add_port(estate.project, network).id), on(network))
    strip(server)
    assert portctl("audit").column("port") == [made.id, mine.id]
    estate.become(server, macs=frozenset({mine.mac_address}))
    assert portctl("audit").column("port") == [mine.id, made.id]


def test_a_ports_name_stays_text_in_the_commands(estate, portctl, run):
    name = "-x'; echo $(id) \""
    mine = estate.add_port(estate.project, estate.plain(), name=name)
    run(Nic(port_id=mine.id))
    estate.remove_port(mine.id)
    create, _ = commands(portctl("audit").only())
    assert create[-2:] == ["--", name]


def test_a_port_that_the_record_has_dropped_is_still_missed(estate, portctl, run, follow):
    network = estate.plain()
    server, _ = run(on(network))
    added = attach(estate, server, network)
    follow(server)
    estate.remove_port(added.id)
    follow(server)
    assert added.mac_address in portctl("audit").only(port=added.id)["repair"]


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
    assert (portctl("audit").rows, asked) == ([], ["list_operations"] * 5)
