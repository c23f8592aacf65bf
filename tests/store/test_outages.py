"""A database server restarts, or a worker stalls while it holds a lock."""

import pytest

from flows.model.errors import Code, PortError
from orchestrator.store import database as database_module
from orchestrator.store import schema
from orchestrator.store.database import Database
from tests.doubles import World
from tests.lifecycle.rig import VCPU, Rig, refused
from tests.store import servers
from tests.store.helpers import begin


@pytest.fixture(autouse=True)
def _needs_a_server(server, monkeypatch):
    if server is None:
        pytest.skip("SQLite has no server")
    monkeypatch.setattr(database_module, "IDLE_TRANSACTION_SECONDS", 2)


def test_a_worker_stalled_inside_a_transaction_does_not_bar_a_take_over(rig):
    operation = begin(rig).operation
    rig.clock.sleep(7)
    with pytest.raises(PortError) as woken, rig.database.transaction() as stalled:
        stalled.execute(schema.operations.update().values(lease_until=rig.clock.now() + 6))
        taken = rig.worker.runner.journal.take_over(operation, "second", operation.deadline)
    assert (taken.operation.fence, woken.value.code) == (2, Code.UNAVAILABLE)


def test_a_restart_in_the_middle_of_an_operation_loses_nothing(rig, server):
    rig.world.after("create_port", lambda _: (server.stop(), server.start()))
    booted = rig.boot(rig.plain(), resources=VCPU)
    rig.assert_on(booted, booted.host)
    assert len(rig.ports()) == 1


def test_while_the_server_is_down_a_query_gets_a_retryable_error(rig, server):
    server.stop()
    try:
        with refused(Code.UNAVAILABLE, "database"):
            rig.client.ping()
    finally:
        server.start()
    assert rig.client.ping() == rig.worker.runner.worker


def test_a_fail_over_ends_the_trust_although_no_worker_saw_a_commit_vanish(request, caplog):
    with servers.running(request.node.callspec.params["server"]) as own:
        database = Database(own.new_database("ledger"))
        database.sync()
        rig = Rig(World(), database)
        with database.transaction() as connection:
            connection.execute(schema.service.delete())
        before = rig.worker.runner.heartbeat.standing().epoch
        own.fail_over()
        rig.restart()
        epochs = [rig.worker.runner.heartbeat.standing().epoch for _ in range(2)]
        database.close()
    assert epochs == [before + 1] * 2
    assert "Another database server has the ledger" in caplog.text
