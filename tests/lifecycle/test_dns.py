"""A port's dns_name follows its server's hostname."""

from flows.model import Nic
from flows.model.errors import Code
from tests.lifecycle.rig import both, refused


def test_ports_get_the_hostname_and_the_users_port_loses_it_again(rig):
    mine = rig.port(rig.plain())
    server = rig.boot(rig.plain(), mine, hostname="Web1")
    assert [port.dns_name for port in rig.ports_of(server)] == ["web1", "web1"]
    rig.client.release(server.server)
    assert rig.world.port(mine.id).dns_name == ""


def test_a_port_with_another_name_is_refused(rig):
    with refused(Code.PORT_NOT_USABLE, "db1", "web1"):
        rig.boot(rig.port(rig.plain(), dns_name="db1"), hostname="web1")


def test_a_failed_boot_leaves_the_name_that_the_user_gave(rig):
    mine = rig.port(rig.plain(), dns_name="web1")
    rig.world.kill_agent("a1")
    with refused(Code.NO_VALID_HOST):
        rig.boot(mine, hostname="web1", hosts=("a1",))
    assert rig.world.port(mine.id).dns_name == "web1"


def test_a_neutron_without_dns_is_sent_no_name(rig):
    rig.world.state.extensions.remove("dns-integration")
    assert rig.boot(rig.plain(), hostname="web1").ports[0].port.dns_name is None


def test_external_dns_gets_the_name_with_the_users_token(rig):
    client = rig.client.for_request(user_token=rig.world.add_token(rig.project))
    server = client.allocate(rig.request(rig.plain(dns_domain="example.org."), hostname="web1"))
    assert rig.ports()[0].dns_name == "web1"
    assert rig.world.state.user_writes == [server.ports[0].port.id]


def test_without_a_token_the_service_writes_the_name_and_warns(rig, caplog):
    rig.boot(rig.plain(dns_domain="example.org."), hostname="web1")
    assert rig.ports()[0].dns_name == "web1"
    assert "as the service" in caplog.text


@both
def test_f19_a_detached_port_loses_its_name_and_can_take_anothers(rig):
    client = rig.client.for_request(user_token=rig.world.add_token(rig.project))
    mine = rig.port(rig.plain(dns_domain="example.org."), dns_name="web1")
    first = client.allocate(rig.request(mine, hostname="web1"))
    second = client.allocate(rig.request(rig.plain(), hostname="web2"))
    client.detach(first.server, mine.id)
    assert rig.world.port(mine.id).dns_name == ""
    [clearing] = [call for call in rig.world.writes if call.kwargs.get("as_user")]
    assert clearing.args[1].dns_name == ""
    client.attach(second.server, Nic(port_id=mine.id))
    assert rig.world.port(mine.id).dns_name == "web2"


def names_written_by_the_user(rig):
    return [
        call.args[1].dns_name if call.kwargs.get("as_user") else "as the service"
        for call in rig.world.writes
        if call.method == "update_port"
    ]


@both
def test_a_reschedule_across_segments_moves_the_external_record_with_the_users_token(rig):
    client = rig.client.for_request(user_token=rig.world.add_token(rig.project))
    net = rig.routed(dns_domain="example.org.")
    server = client.allocate(rig.request(net, hostname="web1", hosts=("a1", "a2", "b1"))).server
    rig.world.calls.clear()
    client.reschedule(server)
    assert names_written_by_the_user(rig) == ["as the service"]
    rig.world.calls.clear()
    client.reschedule(server)
    assert names_written_by_the_user(rig) == ["", "as the service", "web1"]


def test_a_failed_bind_on_a_routed_network_leaves_the_name_that_the_user_gave(rig):
    mine = rig.port(rig.routed(dns_domain="example.org."), dns_name="web1")
    rig.world.kill_agent("a1")
    with refused(Code.NO_VALID_HOST):
        rig.boot(mine, hostname="web1", hosts=("a1",))
    assert rig.world.port(mine.id).dns_name == "web1"
