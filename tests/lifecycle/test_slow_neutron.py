"""How long an operation waits for a Neutron that is slow, and for one that fails."""

import math
from dataclasses import replace

import pytest

from flows.model import NOVA, Candidate, MoveKind, MoveRequest, Nic
from flows.model.errors import Code
from flows.runtime import patience
from flows.runtime.gateways import FailedOnHost
from flows.runtime.retries import FEW_SECONDS, LONGEST_WAIT
from tests.doubles.tap import unavailable
from tests.lifecycle.rig import CALLER, VCPU, binds_on, refused


def client(rig, caller, timeout):
    return rig.nova(timeout=timeout) if caller == NOVA else replace(rig.client, timeout=timeout)


def test_a_write_may_take_until_the_deadline_and_its_clean_up_only_a_little_longer(rig):
    allowed = []

    def silence(_call):
        allowed.append(patience.current().seconds())
        rig.clock.sleep(allowed[-1])
        raise unavailable()

    rig.world.on("create_port", silence, math.inf)
    rig.world.before("ports_of", lambda _: allowed.append(patience.current().seconds()))
    with refused(Code.UNAVAILABLE):
        client(rig, NOVA, 600).prepare(rig.request(rig.plain()))
    assert allowed == [600, FEW_SECONDS]


def test_a_cancelled_operation_no_longer_wants_the_answer_and_its_late_port_is_deleted(rig):
    request, wanted, late = rig.request(rig.plain()), [], []

    def cancel(call):
        wanted.append(patience.current().wanted())
        journal = rig.worker.runner.journal
        journal.cancel(journal.running_on(request.server).id)
        rig.worker.runner.renew_leases()
        wanted.append(patience.current().wanted())
        late.append(call)
        raise unavailable()

    rig.world.on("create_port", cancel)
    with refused(Code.CANCELLED):
        client(rig, CALLER, 600).prepare(request)
    assert wanted == [True, False]
    late[0].run()
    rig.wait(5)
    assert rig.ports() == []


@pytest.mark.parametrize(
    ("caller", "timeout", "write", "seconds"),
    [
        (NOVA, 600, "create_port", 30),
        (NOVA, 600, "update_port", 60),
        (NOVA, 120, "update_port", 120),
        (CALLER, 600, "create_port", 600),
    ],
)
def test_how_long_a_refused_write_is_repeated(rig, caller, timeout, write, seconds):
    request, calling, began = (
        rig.request(rig.plain()),
        client(rig, caller, timeout),
        rig.clock.now(),
    )
    rig.world.refuse(write, times=math.inf)
    with refused(Code.UNAVAILABLE):
        calling.prepare(request)
        calling.bind(request.server, [Candidate(host="a1")])
    assert seconds - LONGEST_WAIT - 1 < rig.clock.now() - began < seconds + 1


def test_the_time_of_a_slow_write_does_not_count_as_an_outage(rig):
    def slow_then_refused(_call):
        rig.clock.sleep(100)
        raise unavailable()

    rig.world.on("create_port", slow_then_refused)
    assert client(rig, NOVA, 600).prepare(rig.request(rig.plain())).ports


def internal_error(_call):
    raise FailedOnHost(Code.UNAVAILABLE, "Neutron failed to bind the port.", "500")


def test_a_host_on_which_neutron_keeps_failing_is_left_for_the_next(rig):
    rule = rig.world.on("update_port", internal_error, math.inf, binds_on("a1"))
    server = rig.boot(rig.plain(), hosts=("a1", "a2"), resources=VCPU)
    rig.assert_on(server, "a2")
    assert rule.hits == 3


def test_a_live_migration_also_leaves_such_a_host(rig):
    server = rig.boot(rig.plain(), hosts=("a1",), resources=VCPU).server
    rig.world.on("create_binding", internal_error, math.inf, lambda call: call.args[1] == "a2")
    move = MoveRequest(kind=MoveKind.LIVE, hosts=("a2", "b1"))
    rig.assert_on(rig.client.move(server, move), "b1")


def test_the_fault_names_neutron_if_it_fails_on_every_host(rig):
    rig.world.on("update_port", internal_error, math.inf, binds_on("a1", "a2"))
    with refused(Code.NO_VALID_HOST, "Neutron had an internal error"):
        rig.boot(rig.plain(), hosts=("a1", "a2"))
    assert rig.ports() == []


def test_a_host_is_not_blamed_while_neutron_fails_its_reads_too(rig):
    def database_down(call):
        rig.world.refuse("ports", times=8)
        internal_error(call)

    rig.world.on("update_port", database_down)
    assert rig.boot(rig.plain(), hosts=("a1", "a2")).host == "a1"


def test_an_attach_has_no_other_host_and_keeps_trying(rig):
    server = rig.boot(rig.plain()).server
    rig.world.on("update_port", internal_error, 6)
    assert len(rig.client.attach(server, Nic(network_id=rig.plain().id)).ports) == 2
