"""We write as the service, and must allow only what the user could have done."""

import pytest

from flows.model import NOVA, Nic, Rights
from flows.model.errors import Code, PortError
from orchestrator.policy import Policy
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


MEMBER = ("member", "reader")


def as_nova_sends(*roles, external=False):
    return Rights(any_network=True, external_network=external, any_address=False, roles=roles)


def nova_prepares(rig, *nics, rights=None, **fields):
    rights = rights or as_nova_sends(*MEMBER)
    return rig.caller(NOVA).prepare(rig.request(*nics, rights=rights, **fields))


def theirs(rig, **fields):
    return rig.world.add_network(rig.world.add_project(), "10.0.0.0/24", **fields)


@pytest.fixture
def policy(rig, tmp_path):
    def use(text):
        (tmp_path / "policy.yaml").write_text(text)
        rig.world.policy = Policy(str(tmp_path / "policy.yaml"))

    return use


@pytest.mark.parametrize("external", [False, True])
def test_a_network_that_is_visible_but_neither_owned_nor_shared_is_left_to_nova(rig, external):
    net = theirs(rig, external=external)
    with refused(Code.NETWORK_FORBIDDEN, "create_port", net.id):
        nova_prepares(rig, net, rights=as_nova_sends(*MEMBER, external=True))
    assert rig.world.writes == []
    assert nova_prepares(rig, net, rights=as_nova_sends("Admin", external=True)).ports


def test_a_drop_in_that_sends_no_roles_is_judged_by_the_policy_too(rig, policy):
    member, admin = (Rights(any_network=True, any_address=each) for each in (False, True))
    own, private = rig.plain(), theirs(rig)
    assert nova_prepares(rig, own, theirs(rig, shared=True), rights=member).ports
    with refused(Code.NETWORK_FORBIDDEN, private.id):
        nova_prepares(rig, private, rights=member)
    assert nova_prepares(rig, private, rights=admin).ports
    policy('"create_port": "role:admin"')  # The user may have only the role `service`.
    with refused(Code.NETWORK_FORBIDDEN):
        nova_prepares(rig, own, rights=admin)
    policy('"create_port": "not role:suspended"')
    with refused(Code.NETWORK_FORBIDDEN):
        nova_prepares(rig, own, rights=member)
    assert nova_prepares(rig, own).ports


@pytest.mark.parametrize(
    "rule",
    [
        "create_port",
        "create_port:device_id",
        "create_port:fixed_ips",
        "create_port:fixed_ips:ip_address",
        "create_port:fixed_ips:subnet_id",
    ],
)
def test_a_rule_that_the_operator_has_tightened_holds_on_the_projects_own_network(
    rig, policy, rule
):
    net = rig.world.add_network(rig.project, "10.0.0.0/24")
    nic = Nic(network_id=net.id, subnet_id=net.subnets[0].id, fixed_ips=("10.0.0.9",))
    policy(f'"{rule}": "role:netops"')
    with refused(Code.NETWORK_FORBIDDEN, f"rule {rule} does"):
        nova_prepares(rig, nic)
    assert rig.world.writes == []
    assert nova_prepares(rig, nic, rights=as_nova_sends(*MEMBER, "netops")).ports


def test_a_rule_that_the_operator_has_relaxed_lets_a_member_choose_an_address(rig, policy):
    nic = Nic(network_id=theirs(rig, shared=True).id, fixed_ips=("10.0.0.9",))
    with refused(Code.NETWORK_FORBIDDEN, "10.0.0.9"):
        nova_prepares(rig, nic)
    policy('"create_port:fixed_ips:ip_address": "rule:shared"')
    assert nova_prepares(rig, nic).ports[0].port.fixed_ips[0].ip_address == "10.0.0.9"


def test_a_users_port_and_a_published_name_need_the_right_to_update_a_port(rig, policy):
    net = rig.plain()
    policy('"update_port": "rule:admin_only"')
    for nic in (rig.port(net), rig.plain(dns_domain="example.org.")):
        with refused(Code.NETWORK_FORBIDDEN, "update_port"):
            nova_prepares(rig, nic, hostname="web")
    assert nova_prepares(rig, net, hostname="web").ports


def test_a_security_group_that_the_user_cannot_see_is_left_to_nova(rig, policy):
    net, group = rig.plain(), rig.world.add_security_group(rig.world.add_project(), "theirs")
    rig.world.add_security_group(rig.project, "web")
    with refused(Code.NETWORK_FORBIDDEN, group):
        nova_prepares(rig, net, security_groups=(group,))
    rig.world.share("security_group", group, rig.project)
    assert nova_prepares(rig, net, security_groups=(group, "web")).ports
    policy('"get_security_group": "rule:admin_only"')
    for name in (group, "web"):
        with refused(Code.NETWORK_FORBIDDEN, name):
            nova_prepares(rig, net, security_groups=(name,))


def test_no_network_is_auto_allocated_against_the_policy(rig, policy):
    rig.world.enable_auto_allocation()
    policy('"get_auto_allocated_topology": "rule:admin_only"')
    with refused(Code.NETWORK_FORBIDDEN, "get_auto_allocated_topology"):
        nova_prepares(rig, mode="auto")
    assert rig.world.writes == []


def test_a_caller_that_names_no_roles_gets_a_members_rights_and_what_it_vouches_for(rig, policy):
    net = rig.plain()
    policy('"create_port": "rule:admin_only"')
    with refused(Code.NETWORK_FORBIDDEN, "create_port"):
        rig.boot(net)
    assert rig.boot(net, rights=Rights(any_network=True)).ports


def test_sharing_is_read_once_and_only_where_the_answer_depends_on_it(rig, policy):
    def networks_read(*nics):
        rig.world.calls.clear()
        nova_prepares(rig, *nics)
        assert rig.world.count("shared_with") == 0
        asked = [call.args[1] for call in rig.world.calls if call.method == "shared_as_of"]
        return [{net.id for net in nets} for nets in asked if nets]  # With none, nothing is sent.

    own, first, second = rig.plain(), theirs(rig, shared=True), theirs(rig, shared=True)
    assert networks_read(own) == []
    assert networks_read(own, first, second) == [{first.id, second.id}]
    policy('"create_port": "not rule:shared"')
    assert networks_read(own) == [{own.id}]
    with refused(Code.NETWORK_FORBIDDEN):
        nova_prepares(rig, rig.plain(shared=True))


@pytest.mark.parametrize("roles", [("",), ("a\nb",), tuple(map(str, range(257)))])
def test_bad_roles_are_refused(rig, roles):
    with refused(Code.INVALID_REQUEST, "role"):
        rig.boot(rig.plain(), rights=Rights(roles=roles))


@pytest.mark.parametrize("roles", [None, ("admin",)])
def test_attach_does_not_inherit_what_was_vouched_for_at_boot(rig, roles):
    rights = Rights(any_network=True, external_network=True, roles=roles)
    server = rig.boot(theirs(rig), rights=rights).server
    with refused(Code.NETWORK_NOT_FOUND):
        rig.client.attach(server, Nic(network_id=theirs(rig).id))
    with refused(Code.NETWORK_FORBIDDEN, "external"):
        rig.client.attach(server, Nic(network_id=theirs(rig, external=True).id))
    attached = rig.client.attach(server, Nic(network_id=rig.plain().id))
    assert len(attached.ports) == 2 and attached.request.rights == rights


@pytest.mark.parametrize("rights", [Rights(any_address=False), Rights(roles=MEMBER)])
def test_attach_gives_no_choice_of_address_that_the_boot_did_not_have(rig, rights):
    server = rig.boot(rig.plain(), rights=rights).server
    nic = Nic(network_id=theirs(rig, shared=True).id, fixed_ips=("10.0.0.9",))
    with refused(Code.NETWORK_FORBIDDEN, "10.0.0.9"):
        rig.client.attach(server, nic)


@pytest.mark.sandbox
@pytest.mark.parametrize("world", ["real"], indirect=True)
def test_a_member_gets_from_us_exactly_the_ports_that_neutron_would_make(rig):
    url = rig.world.sandbox.neutron.get_endpoint()
    token = {"X-Auth-Token": rig.world.add_token(rig.project)}
    networks = {
        "own": rig.world.add_network(rig.project, "10.0.0.0/24"),
        "shared": theirs(rig),
        "external": theirs(rig, external=True),
        "private": theirs(rig),
    }
    rig.world.share("network", networks["shared"].id, rig.project)
    ours, neutrons = set(), set()
    for kind, net in networks.items():
        subnet = net.subnets[0].id
        for choice, nic, fixed_ips in [
            ("address", {"fixed_ips": ("10.0.0.8",)}, [{"ip_address": "10.0.0.9"}]),
            ("nothing", {}, None),
            ("subnet", {"subnet_id": subnet}, [{"subnet_id": subnet}]),
        ]:
            port = {"network_id": net.id, "device_id": "a-server"}
            reply = rig.world.sandbox.session.request(
                f"{url}/ports",
                "POST",
                json={"port": port | ({"fixed_ips": fixed_ips} if fixed_ips else {})},
                headers=token,
                authenticated=False,
                raise_exc=False,
            )
            assert reply.status_code in (201, 403, 404), reply.text
            if reply.ok:
                neutrons.add((kind, choice))
            rights = as_nova_sends(*MEMBER, external=True)
            try:
                nova_prepares(rig, Nic(network_id=net.id, **nic), rights=rights)
                ours.add((kind, choice))
            except PortError as error:
                assert error.code is Code.NETWORK_FORBIDDEN
    assert ours == neutrons and len(ours) == 5


def test_f39_a_users_port_without_port_security_does_not_block_the_groups(rig):
    group = rig.world.add_security_group(rig.project, "web")
    mine = rig.port(rig.plain(port_security_enabled=False))
    server = rig.boot(rig.plain(), mine, security_groups=("web",))
    assert [rig.world.groups_of(each.port.id) for each in server.ports] == [{group}, set()]
