"""An SR-IOV port is bound with the PCI details that only a compute knows."""

from dataclasses import replace

import pytest

from flows.model import Candidate, MoveKind, MoveRequest, Stage
from flows.model.errors import Code
from orchestrator import compute
from tests.lifecycle.rig import VCPU, both, refused

CAPABILITIES = {"capabilities": ["switchdev-less"]}


def pci(slot):
    return {"pci_slot": slot, "pci_vendor_info": "8086:1520", "physical_network": "fabric"}


@pytest.fixture
def port(rig):
    return rig.port(rig.guaranteed(), vnic_type="direct", profile=CAPABILITIES)


@pytest.fixture
def server(rig, port):
    given = rig.boot(port, hosts=("a1",), resources=VCPU)
    return compute.finish(rig.world, given, profiles={port.id: pci("0000:81:00.1")})


@both
def test_f28_the_users_profile_keys_survive_and_the_hosts_are_removed(rig, port, server):
    rig.assert_on(server, "a1")
    bound = rig.world.port(port.id)
    assert bound.profile == CAPABILITIES | pci("0000:81:00.1") | {
        "allocation": server.placed.mappings
    }
    rig.client.release(server.server)
    assert rig.world.port(port.id).profile == CAPABILITIES


@pytest.mark.parametrize(
    ("end", "host", "slot"),
    [("finish_move", "b1", "0000:82:00.2"), ("abort_move", "a1", "0000:81:00.1")],
)
def test_the_target_compute_binds_a_moved_port_on_the_function_that_was_claimed(
    rig, port, server, end, host, slot
):
    moving = rig.client.move(server.server, MoveRequest(hosts=("b1",)), finish=False)
    assert "pci_slot" not in rig.world.port(port.id).profile
    compute.finish(rig.world, moving, host="b1", profiles={port.id: pci("0000:82:00.2")})
    rig.assert_on(server, "b1")
    assert getattr(rig.client, end)(server.server).debts == ()
    rig.assert_on(server, host)
    assert rig.world.port(port.id).profile["pci_slot"] == slot


def test_a_live_migration_needs_the_targets_pci_address(rig, port, server):
    live = MoveRequest(kind=MoveKind.LIVE, hosts=("b1",))
    with refused(Code.UNSUPPORTED, port.id, "PCI"):
        rig.client.move(server.server, live)
    rig.assert_on(server, "a1")
    told = rig.client.prepare_move(server.server, live).constraints
    target = replace(rig.candidate("b1", told), profiles={port.id: pci("0000:82:00.2")})
    rig.client.bind_move(server.server, [target])
    rig.client.finish_move(server.server)
    rig.assert_on(server, "b1")
    assert rig.world.port(port.id).profile["pci_slot"] == "0000:82:00.2"


def test_a_reschedule_drops_the_old_hosts_pci_address(rig, port, server):
    rig.client.bind(
        server.server, [rig.candidate("a2", rig.client.prepare(server.request).constraints)]
    )
    left = rig.world.port(port.id)
    assert (left.host, left.profile.keys()) == ("", {"capabilities", "allocation"})


def test_a_caller_that_knows_the_pci_address_has_the_port_bound_at_once(rig):
    port = rig.port(rig.plain(physnet="fabric"), vnic_type="direct")
    server = rig.client.prepare(rig.request(port)).server
    here = Candidate(host="a1", profiles={port.id: pci("0000:81:00.1")})
    rig.assert_on(rig.client.bind(server, [here]), "a1")


def test_a_physical_function_is_left_to_nova_while_a_compute_is_stock(rig):
    nova, net = rig.nova(), rig.plain(physnet="fabric")
    rig.world.has_stock_computes = True

    def stage(vnic_type):
        return nova.prepare(rig.request(rig.port(net, vnic_type=vnic_type))).stage

    assert (stage("direct"), stage("direct-physical")) == (Stage.BIND, Stage.COMPUTE)
    rig.world.has_stock_computes = False
    assert stage("direct-physical") is Stage.BIND
