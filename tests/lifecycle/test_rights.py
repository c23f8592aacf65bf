"""Neutron judges the user's token. With no token, we allow only what a member could do."""

import pytest

from flows.model import Candidate, Nic, Rights, Stage
from flows.model.errors import Code, PortError
from orchestrator import compute
from tests.lifecycle.rig import both, die, outcome, refused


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


def theirs(rig, **fields):
    return rig.world.add_network(rig.world.add_project(), "10.0.0.0/24", **fields)


def nova_prepares(rig, *nics, admin=False, **fields):
    """Nova's API has seen the networks with the user's token."""
    nova = rig.nova(token=rig.world.add_token(rig.project, admin=admin))
    rights = Rights(any_network=True, external_network=True)
    return nova.prepare(rig.request(*nics, rights=rights, **fields))


@both
@pytest.mark.parametrize("external", [False, True])
def test_only_an_admin_gets_a_port_on_a_network_that_is_neither_owned_nor_shared(rig, external):
    net = theirs(rig, external=external)
    with refused(Code.NETWORK_FORBIDDEN if external else Code.NETWORK_NOT_FOUND):
        nova_prepares(rig, net)
    assert rig.ports() == []
    assert nova_prepares(rig, net, admin=True).ports


@pytest.mark.parametrize(
    "rule", ["create_port", "create_port:fixed_ips", "create_port:fixed_ips:ip_address"]
)
def test_a_rule_that_the_operator_has_tightened_holds_on_the_projects_own_network(rig, rule):
    nic = Nic(
        network_id=rig.world.add_network(rig.project, "10.0.0.0/24").id, fixed_ips=("10.0.0.9",)
    )
    server, member = rig.boot(mode="none").server, rig.as_user()
    vouched = Rights(any_network=True, roles=("admin",))
    on_compute = member.allocate(rig.request(nic, max_stage=Stage.COMPUTE))
    rig.world.state.admin_only.add(rule)
    for call in (
        lambda: nova_prepares(rig, nic),
        lambda: member.allocate(rig.request(nic)),
        lambda: member.prepare(rig.request(nic, rights=vouched)),
        lambda: member.attach(server, nic),
        lambda: compute.finish(rig.world, on_compute, user_token=rig.world.add_token(rig.project)),
    ):
        with refused(Code.NETWORK_FORBIDDEN):
            call()
    assert rig.world.state.created_with == {}
    assert rig.as_user(admin=True).allocate(rig.request(nic)).ports


def test_a_port_is_created_with_the_token_and_only_without_one_as_the_service(rig):
    net, token = rig.plain(), rig.world.add_token(rig.project)
    rig.client.for_request(user_token=token).allocate(rig.request(net))
    rig.boot(net)
    assert list(rig.world.state.created_with.values()) == [token, None]


@both
@pytest.mark.parametrize("token", ["expired", "not a\nheader"])
def test_a_bad_token_is_refused_and_the_service_does_not_step_in(rig, token):
    with refused(Code.CREDENTIALS_REFUSED, "token"):
        rig.nova(token=token).prepare(rig.request(rig.plain()))
    assert rig.ports() == []


@both
def test_a_token_of_another_project_makes_no_port(rig):
    client = rig.client.for_request(user_token=rig.world.add_token(rig.world.add_project()))
    net = rig.plain(shared=True)
    for nic in (net, Nic(network_id=net.id, subnet_id=net.subnets[0].id)):
        with refused(Code.NETWORK_FORBIDDEN):
            client.allocate(rig.request(nic))
    assert rig.ports() == []


@both
def test_with_a_token_a_hidden_network_tells_nothing_of_itself(rig):
    net = theirs(rig, name="secret")
    request = rig.request(Nic(network_id=net.id, fixed_ips=("10.9.9.9",)))
    with refused(Code.NETWORK_NOT_FOUND) as caught:
        rig.as_user().allocate(request)
    assert "secret" not in caught.value.message
    assert rig.as_user(admin=True).allocate(rig.request(net)).ports


def test_a_security_group_that_the_project_cannot_see_is_left_to_nova(rig):
    net, group = rig.plain(), rig.world.add_security_group(rig.world.add_project(), "theirs")
    rig.world.add_security_group(rig.project, "web")
    with refused(Code.NETWORK_FORBIDDEN, group):
        nova_prepares(rig, net, security_groups=(group,))
    rig.world.share("security_group", group, rig.project)
    assert nova_prepares(rig, net, security_groups=(group, "web")).ports


def test_no_network_is_auto_allocated_against_the_policy(rig):
    rig.world.enable_auto_allocation()
    rig.world.state.admin_only.add("get_auto_allocated_topology")
    with refused(Code.NETWORK_FORBIDDEN):
        nova_prepares(rig, mode="auto")
    assert rig.world.writes == []


@pytest.mark.parametrize(("roles", "allowed"), [(MEMBER, False), (("Admin",), True), (None, True)])
def test_with_no_token_only_an_admin_or_a_callers_word_goes_beyond_a_member(rig, roles, allowed):
    rights = Rights(any_network=True, roles=roles)
    chosen = Nic(network_id=theirs(rig, shared=True).id, fixed_ips=("10.0.0.9",))
    for nic in (theirs(rig), chosen):
        result = outcome(rig.boot, nic, rights=rights)
        assert getattr(result, "code", None) is (None if allowed else Code.NETWORK_FORBIDDEN)


def test_sharing_is_read_once_and_only_where_the_answer_depends_on_it(rig):
    def networks_read(call, *nics):
        rig.world.calls.clear()
        call(*nics)
        asked = [each.args[2] for each in rig.world.calls if each.method == "shared_with"]
        return [set(ids) for ids in asked if ids]  # With none, nothing is sent.

    own, first, second = rig.plain(), theirs(rig, shared=True), theirs(rig, shared=True)
    assert networks_read(rig.boot, own) == []
    assert networks_read(rig.boot, own, first, second) == [{first.id, second.id}]
    assert networks_read(lambda *nics: nova_prepares(rig, *nics), own, first) == []
    assert rig.world.count("visible_networks") == 0


@pytest.mark.parametrize(
    ("method", "mode"), [("networks", None), ("create_port", None), ("auto_allocate", "auto")]
)
@pytest.mark.parametrize("repeats", [True, False])
def test_a_take_over_that_has_lost_the_token_makes_nothing_as_the_service(
    rig, method, mode, repeats
):
    rig.world.enable_auto_allocation()
    request = rig.request(mode=mode) if mode else rig.request(rig.plain())
    token = rig.world.add_token(rig.project)
    rig.world.before(method, die)
    rig.crash(rig.client.for_request(user_token=token).allocate, request, key="k")
    writes = len(rig.world.writes)
    rig.wait(1)
    assert len(rig.world.writes) == writes
    if repeats:
        server = rig.client.for_request(user_token=token).allocate(request, key="k")
        rig.assert_on(server, server.host)
        assert list(rig.world.state.created_with.values()) == [token]
    else:
        rig.wait(61)
        [operation] = rig.client.list_operations()
        assert operation.outcome.error.code == Code.DEADLINE_EXCEEDED
        assert (len(rig.world.writes), list(rig.client.list_servers())) == (writes, [])


def test_a_take_over_needs_no_token_for_a_port_that_was_created(rig):
    request = rig.request(rig.plain(), hosts=("a1",))
    rig.world.after("create_port", die)
    rig.crash(rig.as_user().allocate, request)
    assert rig.wait(1).taken_over == 1
    rig.assert_on(rig.client.show(request.server), "a1")
    assert rig.world.count("create_port") == 1


def test_a_port_that_a_token_created_is_made_again_only_with_a_token(rig):
    prepared = rig.as_user().prepare(rig.request(rig.plain()))
    rig.world.remove_port(prepared.ports[0].port.id)
    with refused(Code.CREDENTIALS_REFUSED, "token"):
        rig.client.bind(prepared.server, [Candidate(host="a1")])
    assert rig.ports() == []
    rig.assert_on(rig.as_user().bind(prepared.server, [Candidate(host="a1")]), "a1")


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
@pytest.mark.parametrize("has_token", [True, False])
def test_a_member_gets_from_us_exactly_the_ports_that_neutron_would_make(rig, has_token):
    def prepare(nic):
        rights = Rights(any_network=True, external_network=True, roles=MEMBER)
        return nova_prepares(rig, nic) if has_token else rig.boot(nic, rights=rights)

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
            try:
                prepare(Nic(network_id=net.id, **nic))
                ours.add((kind, choice))
            except PortError as error:
                hidden = has_token and kind == "private"
                assert error.code is (Code.NETWORK_NOT_FOUND if hidden else Code.NETWORK_FORBIDDEN)
    assert ours == neutrons and len(ours) == 5


def test_f39_a_users_port_without_port_security_does_not_block_the_groups(rig):
    group = rig.world.add_security_group(rig.project, "web")
    mine = rig.port(rig.plain(port_security_enabled=False))
    server = rig.boot(rig.plain(), mine, security_groups=("web",))
    assert [rig.world.groups_of(each.port.id) for each in server.ports] == [{group}, set()]
