"""A real Neutron with no optional extension, whose lists give two items to a page."""

import pytest

from flows.model import MoveKind, MoveRequest, Nic
from flows.model.errors import Code
from flows.model.resources import FixedIp
from orchestrator.clients.inventory import Inventory
from orchestrator.sandbox import configs
from orchestrator.sandbox.cloud import Sandbox
from tests.contract.helpers import new_port, refusal
from tests.lifecycle.rig import VCPU, Rig, refused
from tests.worlds import SandboxWorld

pytestmark = pytest.mark.sandbox


@pytest.fixture(scope="module")
def bare():
    usual = configs._neutron

    def stripped(layout):
        sections = usual(layout)
        # The sandbox waits for the placement plug-in's reports.
        sections["DEFAULT"] |= {"service_plugins": "placement", "pagination_max_limit": 2}
        sections["ml2"]["extension_drivers"] = ""
        return sections | {"securitygroup": {"enable_security_group": False}}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(configs, "_neutron", stripped)
        with Sandbox() as cloud:
            patch.undo()
            yield cloud


@pytest.fixture
def world(bare):
    made = SandboxWorld(bare)
    yield made
    made.close()


@pytest.fixture
def rig(world):
    made = Rig(world)
    yield made
    made.database.close()


def test_a_server_boots_moves_and_goes_without_any_extension(rig, network):
    absent = "segment", "qos", "dns-integration", "router", "port-security", "security-group"
    assert not any(map(network.supports, absent))
    net = rig.plain()
    mine = network.create_port(new_port(net, fixed_ips=(FixedIp(subnet_id=net.subnets[0].id),)))
    server = rig.boot(net, net, mine, hostname="web", hosts=("a1", "a2"), resources=VCPU)
    rig.assert_on(rig.client.reschedule(server.server), "a2")
    for kind, host in ((MoveKind.COLD, "b1"), (MoveKind.LIVE, "b2")):
        rig.assert_on(rig.client.move(server.server, MoveRequest(kind=kind, hosts=(host,))), host)
    assert len(rig.client.attach(server.server, Nic(network_id=net.id)).ports) == 4
    assert rig.client.release(server.server).debts == ()
    rig.assert_gone(server.server, mine)


def test_what_needs_a_missing_extension_is_refused_for_that_reason(rig, world):
    with refused(Code.NO_AUTO_NETWORK):
        rig.boot(mode="auto")
    net = rig.plain()
    with refused(Code.UNSUPPORTED, "security-groups"):
        rig.boot(net, security_groups=("web",))
    assert refusal(Inventory.of(world.cloud).ports.segments, network_id=net.id) is Code.UNSUPPORTED


def test_lists_come_whole_through_short_pages(world, network, project):
    nets = [world.add_network(project, f"10.0.{n}.0/24", f"fd0{n}::/48") for n in range(3)]
    ids = sorted(each.id for each in nets)
    assert network.usable_networks(project, enabled_only=True) == ids
    assert [len(each.subnets) for each in network.networks(ids, fresh=True).values()] == [2] * 3
    assert sorted(network.free_addresses(ids).values()) == [253] * 3 + [2**80 - 2] * 3
    assert network.physical_networks(None).keys() == {"a1", "a2", "b1", "b2"}


@pytest.mark.parametrize("gone", [1, 2])
@pytest.mark.parametrize("kind", ["port", "subnet"])
def test_a_list_outlives_the_deletion_of_its_marker(world, project, monkeypatch, kind, gone):
    network = world.cloud.network()
    net = world.add_network(project, *(f"10.0.{n}.0/24" for n in range(5) if kind == "subnet"))
    made = net.subnets or [network.create_port(new_port(net)) for _ in range(5)]
    ids = sorted(each.id for each in made)
    doomed = ids[:2] if gone == 2 else [ids[3]]
    last, call = doomed[-1], network.transport.call

    def delete_first(method, path, *, query, **options):
        while doomed and last in query.get("marker", ""):
            world.sandbox.neutron.delete(f"/{kind}s/{doomed.pop()}")
        return call(method, path, query=query, **options)

    kept = [each for each in ids if each not in doomed]
    monkeypatch.setattr(network.transport, "call", delete_first)
    found = network.transport.list(f"/{kind}s", ["id"], {"network_id": net.id})
    assert doomed == []
    assert [each["id"] for each in found if each["id"] in kept] == kept


def test_a_placement_that_is_too_old_is_told_from_a_refusal(world):
    call, newer = world.cloud.placement().transport.call, "placement 1.999"
    headers = {"OpenStack-API-Version": newer}
    assert refusal(call, "GET", "/traits", headers=headers) is Code.UNSUPPORTED
