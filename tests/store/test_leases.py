"""One operation for a server, one worker for an operation, and nothing from a replaced one."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from flows.model import Request, State
from flows.model.errors import Code, LeaseLost, PortError
from flows.model.record import Record
from orchestrator.store import schema
from orchestrator.store.rows import Outcome
from tests.lifecycle.rig import PATIENCE, VCPU, refused
from tests.store.helpers import begin, rows

RECORD = Record(request=Request(server="web", project_id="p"), caller="tests")


def at_once(count, action):
    barrier = threading.Barrier(count)

    def run(number):
        barrier.wait(PATIENCE)
        return action(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def take_over(rig, lease, worker="second"):
    operation = lease.operation
    return rig.worker.runner.journal.take_over(operation, worker, operation.deadline)


def test_a_server_has_one_operation_at_a_time_and_a_key_is_used_once(rig):
    [lease] = filter(None, at_once(8, lambda number: begin(rig, key=f"key{number}")))
    lease.finish(Outcome())
    assert begin(rig, key=lease.operation.key) is None
    assert begin(rig) is not None


def test_ids_that_differ_in_case_are_different(rig):
    assert begin(rig, "web", "key") and begin(rig, "WEB", "KEY")


def test_a_lease_is_taken_over_only_once_it_has_lapsed_and_by_one_worker(rig):
    lease = begin(rig)
    for _ in range(3):
        rig.clock.sleep(5)
        assert take_over(rig, lease) is None
        lease.renew()
    rig.clock.sleep(6.1)
    [taken] = filter(None, at_once(8, lambda number: take_over(rig, lease, f"worker{number}")))
    assert taken.operation.fence == 2


def test_an_operation_that_has_ended_is_never_taken_over(rig):
    lease = begin(rig)
    lease.finish(Outcome())
    rig.clock.sleep(60)
    assert take_over(rig, lease) is None


@pytest.mark.parametrize(
    "write",
    [
        lambda lease: lease.store_now(replace(RECORD, state=State.COMMITTED)),
        lambda lease: lease.finish(Outcome()),
        lambda lease: lease.finish(Outcome(), erase=True),
        lambda lease: lease.renew(),
        lambda lease: lease.check(),
    ],
    ids=["store_now", "finish", "erase", "renew", "check"],
)
def test_a_replaced_worker_can_write_nothing(rig, write):
    stalled = begin(rig)
    stalled.store_now(RECORD)
    stalled.store_later(replace(RECORD, state=State.RELEASED))
    rig.clock.sleep(7)
    assert take_over(rig, stalled).record == RECORD
    before = [rows(rig.database, table) for table in schema.METADATA.sorted_tables]
    with pytest.raises(LeaseLost):
        write(stalled)
    assert [rows(rig.database, table) for table in schema.METADATA.sorted_tables] == before


def test_a_stalled_worker_that_nobody_has_replaced_carries_on(rig):
    lease = begin(rig)
    rig.clock.sleep(60)
    lease.store_now(RECORD)
    assert take_over(rig, lease) is None


def test_a_cancellation_reaches_the_worker_with_its_next_write(rig):
    lease = begin(rig)
    rig.worker.runner.journal.cancel(lease.operation.id)
    assert not lease.cancelled
    lease.store_now(RECORD)
    assert lease.cancelled


def test_a_write_does_not_shorten_a_hold_that_was_renewed_meanwhile(rig):
    lease, now = begin(rig), rig.clock.now()
    lease.store_now(replace(RECORD, hold_until=now + 1))
    rig.client.renew(["web"])
    lease.store_now(replace(RECORD, hold_until=now + 2))
    assert rig.worker.runner.ledger.get("web").hold_until == now + 30


def test_one_of_many_servers_reserves_a_port_and_the_others_keep_none(rig):
    net = rig.plain()
    wanted = rig.port(net)
    requests = [rig.request(rig.port(net), wanted) for _ in range(6)]

    def prepare(number):
        try:
            return rig.client.prepare(requests[number])
        except PortError as error:
            assert (error.code, error.message) == (Code.PORT_IN_USE, f"Port {wanted.id} is in use.")
            return None

    with rig.clock.frozen():
        [winner] = filter(None, at_once(6, prepare))
    assert {tuple(row) for row in rows(rig.database, schema.reservations)} == {
        (each.port.id, winner.server) for each in winner.ports
    }
    with refused(Code.PORT_IN_USE):
        rig.boot(wanted)
    rig.client.allocate(winner.request)
    assert rows(rig.database, schema.reservations) == []


def test_unrelated_servers_do_not_get_in_each_others_way(rig):
    net = rig.plain()

    def life(_number):
        server = rig.boot(net, rig.port(net), resources=VCPU).server
        return rig.client.release(server).debts

    with rig.clock.frozen():
        assert at_once(8, life) == [()] * 8
    assert (rig.faults, rows(rig.database, schema.servers)) == ([], [])


def test_a_large_record_with_any_text_comes_back_as_it_went_in(rig):
    request = replace(RECORD.request, hosts=tuple(f"höst-🛰-{n}" * 9 for n in range(1000)))
    begin(rig).store_now(replace(RECORD, request=request))
    assert rig.worker.runner.ledger.get("web").request == request
    rig.client.report("höst-🛰", 1)
    assert [each.name for each in rig.client.gate().holdbacks] == ["höst-🛰"]
