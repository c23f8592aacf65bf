"""We write as the service, and must allow only what the user could have done."""

import pytest

from flows.errors import Code
from flows.model import Nic, Rights
from tests.lifecycle.rig import both, refused


@both
def test_another_projects_network_is_invisible_until_it_is_shared(rig):
    net = rig.world.add_network(rig.world.add_project(), "10.0.0.0/24")
    with refused(Code.NETWORK_NOT_FOUND, net.id):
        rig.boot(net)
    assert rig.world.writes == []
    rig.world.share("network", net.id, rig.project)
    assert rig.boot(net).ports[0].port.project_id == rig.project


def test_a_network_shared_with_a_third_project_stays_invisible(rig):
    net = rig.world.add_network(rig.world.add_project(), "10.0.0.0/24")
    rig.world.share("network", net.id, rig.world.add_project())
    with refused(Code.NETWORK_NOT_FOUND):
        rig.boot(net)
    assert rig.boot(net, rights=Rights(any_network=True)).ports


def test_an_external_network_needs_the_right_unless_it_is_shared(rig):
    net = rig.world.add_network(rig.world.add_project(), "10.0.0.0/24", external=True)
    with refused(Code.NETWORK_FORBIDDEN, net.id):
        rig.boot(net)
    assert rig.boot(net, rights=Rights(external_network=True)).ports
    rig.world.share("network", net.id, "*")
    assert rig.boot(net).ports


def test_choosing_an_address_on_a_shared_network_can_be_forbidden(rig):
    net = rig.world.add_network(rig.world.add_project(), "10.0.0.0/24", shared=True)
    with refused(Code.NETWORK_FORBIDDEN, "10.0.0.9"):
        rig.boot(Nic(network_id=net.id, fixed_ips=("10.0.0.9",)), rights=Rights(any_address=False))


def test_a_project_that_does_not_exist_gets_no_port(rig):
    with refused(Code.PROJECT_NOT_FOUND, "nobody"):
        rig.boot(rig.plain(shared=True), project_id="nobody")
    assert rig.world.writes == []


def test_another_projects_port_is_refused(rig):
    theirs = rig.world.add_port(rig.world.add_project(), rig.plain(shared=True))
    with refused(Code.PORT_NOT_USABLE, theirs.id):
        rig.boot(theirs)


@pytest.mark.parametrize(
    "fields",
    [{"device_id": "other"}, {"device_owner": "network:dhcp"}, {"device_owner": "trunk:subport"}],
)
def test_a_port_in_use_is_refused_before_any_write(rig, fields):
    taken = rig.port(rig.plain(), **fields)
    with refused(Code.PORT_IN_USE, taken.id):
        rig.boot(rig.plain(), taken)
    assert rig.world.writes == []


def test_a_port_prepared_for_one_server_cannot_be_brought_to_another(rig):
    made = rig.client.prepare(rig.request(rig.plain())).ports[0].port
    with refused(Code.PORT_IN_USE, made.id):
        rig.boot(made)


@both
def test_security_groups_go_on_created_ports_and_not_on_the_users(rig):
    net = rig.plain()
    web, db = (rig.world.add_security_group(rig.project, name) for name in ("web", "db"))
    mine = rig.port(net)
    default = rig.world.groups_of(mine.id)
    server = rig.boot(net, mine, security_groups=("web", db))
    assert [rig.world.groups_of(each.port.id) for each in server.ports] == [{web, db}, default]
    assert rig.world.groups_of(rig.boot(net).ports[0].port.id) == default


def test_another_projects_group_is_invisible_until_it_is_shared(rig):
    net, group = rig.plain(), rig.world.add_security_group(rig.world.add_project(), "theirs")
    for name in (group, "theirs"):
        with refused(Code.SECURITY_GROUP_NOT_FOUND, name):
            rig.boot(net, security_groups=(name,))
    rig.world.share("security_group", group, rig.project)
    server = rig.boot(net, security_groups=("theirs",))
    assert rig.world.groups_of(server.ports[0].port.id) == {group}


def test_a_name_that_two_groups_have_is_refused(rig):
    for _ in range(2):
        rig.world.add_security_group(rig.project, "web")
    with refused(Code.INVALID_REQUEST, "web"):
        rig.boot(rig.plain(), security_groups=("web",))


@both
def test_without_port_security_only_the_default_group_may_be_named(rig):
    net = rig.plain(port_security_enabled=False)
    rig.world.add_security_group(rig.project, "web")
    with refused(Code.SECURITY_GROUP_NOT_APPLICABLE, net.id, "web"):
        rig.boot(net, security_groups=("web",))
    server = rig.boot(net, security_groups=("default",))
    assert rig.world.groups_of(server.ports[0].port.id) == set()


def test_a_network_with_no_subnet_serves_only_without_port_security(rig):
    with refused(Code.SECURITY_GROUP_NOT_APPLICABLE, "subnet"):
        rig.boot(rig.world.add_network(rig.project))
    server = rig.boot(rig.world.add_network(rig.project, port_security_enabled=False))
    rig.assert_on(server, server.host)
