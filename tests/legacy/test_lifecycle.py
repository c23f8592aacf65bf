"""What holds on the double and, through `real_service.py`, on the real nova-network."""

import runpy
import uuid
from dataclasses import replace
from pathlib import Path

import pytest

from flows.model import Candidate, Nic, Rights, Stage, State
from flows.model.errors import Code, PortError
from orchestrator.clients.nova_network import NovaNetwork
from tests.doubles import unavailable
from tests.legacy.conftest import addresses


class Killed(BaseException):
    """The worker's death."""


EXAMPLE = Path(__file__).resolve().parents[2] / "doc/examples/nova_network_compute.py"


def once(monkeypatch, method, hook):
    """`hook` runs in place of the gateway's next call, and is given that call to run."""
    original = getattr(NovaNetwork, method)

    def patched(*args, **kwargs):
        monkeypatch.setattr(NovaNetwork, method, original)
        return hook(lambda: original(*args, **kwargs))

    monkeypatch.setattr(NovaNetwork, method, patched)


def refused(call, *args):
    with pytest.raises(PortError) as raised:
        call(*args)
    return raised.value


def test_allocate_show_and_release(rig):
    (first, prefix), (second, other) = rig.network(), rig.network()
    request = rig.request(Nic(network_id=second, fixed_ips=(f"{other}.9",), tag="data"), first)
    given = rig.client.allocate(request)
    assert (given.state, given.stage, given.host) == (State.COMMITTED, Stage.BIND, "a1")
    assert [(each.port.network_id, each.tag) for each in given.ports] == [
        (second, "data"),
        (first, None),
    ]
    assert given.ports[0].port.fixed_ips[0].ip_address == f"{other}.9"
    assert given.ports[0].port.vif_details["bridge_name"] == "br100"
    (subnet,) = given.networks[1].subnets
    assert (subnet.cidr, subnet.gateway_ip) == (f"{prefix}.0/28", f"{prefix}.1")
    assert subnet.dns_nameservers == ("192.0.2.53",)
    for again in (rig.client.allocate(request), rig.client.show(given.server), rig.finish(given)):
        assert again.ports == given.ports
    assert rig.cell.addresses(given.server) == addresses(given)
    assert rig.world.allocation(given.server).providers

    assert not rig.client.release(given.server).debts
    assert not rig.cell.addresses(given.server)
    assert not rig.world.allocation(given.server).providers
    assert not [call for call in rig.world.writes if call.service == "network"]
    assert refused(rig.finish, given).code is Code.PORT_NOT_FOUND


def test_prepare_creates_nothing_and_a_lapsed_hold_keeps_addresses_until_they_are_abandoned(rig):
    request = rig.request(rig.network()[0])
    assert not rig.client.prepare(request).ports
    assert not rig.cell.addresses(request.server)
    given = rig.client.bind(request.server, [Candidate(host="a2")])
    assert rig.client.bind(request.server, [Candidate(host="a2")]).ports == given.ports
    assert len(rig.cell.addresses(request.server)) == 1
    rig.skip(31)
    rig.client.recover()
    assert rig.cell.addresses(request.server) and rig.client.show(request.server).undecided
    rig.client.abandon(request.server)
    assert not rig.cell.addresses(request.server)


@pytest.mark.parametrize("stage", [Stage.COMPUTE, Stage.CREATE])
def test_the_compute_allocates_before_stage_bind(rig, stage):
    rig.client.report("a1", stage.version, 3600)
    given = rig.client.allocate(rig.request(rig.network()[0]))
    assert (given.stage, given.ports, rig.cell.addresses(given.server)) == (stage, (), [])
    finished = rig.finish(given)
    assert rig.finish(given).ports == finished.ports == rig.client.show(given.server).ports
    assert rig.cell.addresses(given.server) == addresses(finished) != []

    moved = rig.client.reschedule(given.server)
    assert (moved.host, rig.cell.addresses(given.server)) == ("a2", [])
    assert len(addresses(rig.finish(moved))) == 1
    rig.client.release(given.server)
    assert not rig.cell.addresses(given.server)


def test_reschedule_deallocates_first(rig):
    network, prefix = rig.network()
    given = rig.client.allocate(rig.request(Nic(network_id=network, fixed_ips=(f"{prefix}.5",))))
    moved = rig.client.reschedule(given.server)
    assert (moved.host, moved.ports[0].port.host) == ("a2", "a2")
    assert rig.cell.addresses(given.server) == [f"{prefix}.5"]


def test_auto_takes_the_projects_network(rig):
    assert refused(rig.client.allocate, rig.request(mode="auto")).code is Code.NO_AUTO_NETWORK
    network, _ = rig.network()
    given = rig.client.allocate(rig.request(mode="auto"))
    assert [each.port.network_id for each in given.ports] == [network]


def test_a_full_cell_is_deallocated_and_the_next_one_tried(rig):
    (roomy, _), (full, _) = rig.network(), rig.network(30)
    rig.client.allocate(rig.request(full))
    request = rig.request(roomy, full, hosts=("a1",))
    error = refused(rig.client.allocate, request)
    assert error.code is Code.NO_FREE_ADDRESS and full in error.message
    assert not rig.cell.addresses(request.server)

    rig.west.add_network("192.168.1.0/24", rig.project, roomy)
    rig.west.add_network("192.168.2.0/24", rig.project, full)
    given = rig.client.allocate(rig.request(roomy, full, hosts=("a1", "b1")))
    assert (given.host, rig.cell.addresses(given.server)) == ("b1", [])
    assert rig.west.addresses(given.server) == ["192.168.1.2", "192.168.2.2"]
    assert [rig.world.host_of(each) for each in rig.world.allocation(given.server).providers] == [
        "b1"
    ]


def test_refusals_leave_nothing(rig):
    (first, _), (network, prefix) = rig.network(), rig.network()
    taken = Nic(network_id=network, fixed_ips=(f"{prefix}.7",))
    rig.client.allocate(rig.request(taken))
    foreign, _ = rig.network(project=uuid.uuid4().hex)
    for request, code, words in (
        (rig.request(first, taken), Code.ADDRESS_IN_USE, f"{prefix}.7"),
        (
            rig.request(first, replace(taken, fixed_ips=("172.16.0.1",))),
            Code.ADDRESS_INVALID,
            "172.16.0.1",
        ),
        (rig.request(foreign), Code.NO_VALID_HOST, f"{foreign} could not be found"),
        (rig.request(first, foreign), Code.NO_VALID_HOST, "network"),
        (replace(rig.request(first), server=str(uuid.uuid4())), Code.NO_VALID_HOST, "no instance"),
    ):
        error = refused(rig.client.allocate, request)
        assert error.code is code and words in error.message, (error.message, error.detail)
        assert not rig.cell.addresses(request.server)
        assert not rig.world.allocation(request.server).providers
    assert rig.client.recover().owed == 0
    assert rig.client.allocate(rig.request(foreign, rights=Rights(any_network=True))).ports


def test_what_another_allocated_is_left_alone(rig):
    request = rig.request(rig.network()[0])
    rig.cells.gateway().allocate(request, "a1")
    assert refused(rig.client.allocate, request).code is Code.SERVER_CONFLICT
    rig.client.release(request.server)
    assert len(rig.cell.addresses(request.server)) == 1


def test_a_lost_reply_is_adopted(rig, monkeypatch):
    def lose(run):
        run()
        raise unavailable()

    once(monkeypatch, "allocate", lose)
    given = rig.client.allocate(rig.request(rig.network()[0]))
    assert given.host == "a1"
    assert rig.cell.addresses(given.server) == addresses(given) != []


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("sent", [True, False])
def test_a_take_over_allocates_once(rig, monkeypatch, sent, named):
    network, _ = rig.network()
    request, made = rig.request(*[network] * named), []

    def die(run):
        made.extend(run() if sent else ())
        raise Killed

    once(monkeypatch, "allocate", die)
    with pytest.raises(Killed):
        rig.client.allocate(request)
    rig.skip(7)
    assert rig.client.recover().taken_over == 1
    given = rig.client.show(request.server)
    assert (given.state, given.host) == (State.COMMITTED, "a1")
    assert len(rig.cell.addresses(request.server)) == 1
    assert not sent or [each.port for each in given.ports] == [each.port for each in made]


def hold_back(monkeypatch, method):
    """The next call gets no answer. Gives the list that will have it, to be run later."""
    late = []

    def keep(run):
        late.append(run)
        raise unavailable()

    once(monkeypatch, method, keep)
    return late


def test_a_late_allocation_is_undone(rig, monkeypatch):
    late, request = hold_back(monkeypatch, "allocate"), rig.request(rig.network()[0])
    assert "has not answered an earlier call" in refused(rig.client.allocate, request).message
    late[0]()
    assert rig.cell.addresses(request.server)
    rig.client.recover()
    assert not rig.cell.addresses(request.server)


def test_no_address_is_given_in_a_cell_where_a_deallocation_may_still_run(rig, monkeypatch):
    network, _ = rig.network()
    rig.west.add_network("192.168.1.0/24", rig.project, network)
    given = rig.client.allocate(rig.request(network, hosts=("a1", "a2", "b1")))
    late = hold_back(monkeypatch, "deallocate")
    moved = rig.client.reschedule(given.server)
    late[0]()
    assert (moved.host, rig.west.addresses(given.server)) == ("b1", addresses(moved))


def test_an_address_that_is_added_during_a_watch_stays_until_the_release(rig, monkeypatch):
    def die(run):
        raise Killed

    request = rig.request(rig.network()[0])
    once(monkeypatch, "allocate", die)
    with pytest.raises(Killed):
        rig.client.allocate(request)
    rig.skip(7)
    rig.client.recover()
    rig.cells.gateway().allocate(request, "a1")
    rig.client.recover()
    shown = addresses(rig.client.show(request.server))
    assert len(shown) == 2 and sorted(shown) == rig.cell.addresses(request.server)
    rig.client.release(request.server)
    rig.cells.gateway().allocate(request, "a1")  # The dead worker's call.
    rig.client.recover()
    assert not rig.cell.addresses(request.server)


def test_capacity_is_refused_for_want_of_neutron(rig):
    error = refused(rig.client.capacity)
    assert (error.code, "needs Neutron" in error.message) == (Code.UNSUPPORTED, True)


def test_the_manuals_compute_side_allocates(rig):
    rig.client.report("a1", Stage.CREATE.version, 3600)
    given = rig.client.allocate(rig.request(rig.network()[0]))
    finished = runpy.run_path(str(EXAMPLE))["finish"](rig.conf, given)
    assert rig.cell.addresses(given.server) == addresses(finished) != []
