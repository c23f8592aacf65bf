"""A worker of the release keeps working on a ledger that the present code migrates and shares."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.api import Client, MoveKind, MoveRequest, Nic, State
from orchestrator.store import schema
from orchestrator.store.database import Database
from tests.lifecycle.rig import CALLER, EPOCH, VCPU, Killed, Rig, die
from tests.released import COMMIT, ROOT


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    git = ["git", "-C", ROOT]
    if subprocess.run([*git, "cat-file", "-e", COMMIT], capture_output=True).returncode:
        pytest.skip(f"Git does not have commit {COMMIT} here. Use a clone with the full history.")
    tree = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output([*git, "archive", COMMIT])
    subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
    return tree


class OldWorker:
    """The other process, which shares the test's clock."""

    def __init__(self, process, ledger):
        self.process, self.ledger = process, ledger
        self.now, self.die_after = lambda: EPOCH, None
        self.client = Client(self._send, CALLER)

    def _send(self, method, context, arguments, _seconds):
        if "deadline" in arguments:
            arguments = {**arguments, "deadline": self.now() + 60}
        message = [self.now(), self.die_after, method, context, arguments]
        print(json.dumps(message), file=self.process.stdin, flush=True)
        if reply := self.process.stdout.readline():
            return json.loads(reply)
        assert self.die_after, "The old worker has ended. See its standard error."
        raise Killed


@pytest.fixture
def old(release, sandbox, tmp_path):
    ledger = f"sqlite:///{tmp_path}/ledger"
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("old_worker.py"), sandbox.config_file, ledger],
        cwd=release,
        env={**os.environ, "PYTHONPATH": str(release)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        started = json.loads(process.stdout.readline())
        assert Path(started["schema"]).is_relative_to(release) and started["revision"] == "0001"
        yield OldWorker(process, ledger)


@pytest.fixture
def new(old, real):
    """The present worker. It migrates the ledger under the old one, which is already running."""
    rig = Rig(real, Database(old.ledger))
    assert rig.database.revision() == schema.REVISION
    old.now = rig.clock.now
    return rig


def identities(hand_off):
    return [
        (each.port.id, each.port.mac_address, each.port.fixed_ips, each.owned)
        for each in hand_off.ports
    ]


@pytest.mark.parametrize("order", [1, -1], ids=["old-begins", "new-begins"])
def test_they_take_turns_through_a_servers_whole_life(old, new, order):
    one, other = [old.client, new.client][::order]
    network = new.plain()
    brought = new.port(network)
    request = new.request(network, brought, resources=VCPU)
    server = request.server

    ports = identities(one.prepare(request))
    other.bind(server, [new.candidate("a1")])
    committed = one.commit(server, key="commit")
    assert other.commit(server, key="commit") == committed
    new.assert_on(committed, "a1")

    other.prepare_move(server, MoveRequest(kind=MoveKind.LIVE, hosts=("a2",)))
    one.bind_move(server)
    other.finish_move(server)
    added = one.attach(server, Nic(network_id=network.id)).ports[-1].port
    other.detach(server, added.id)
    for client in one, other:
        shown = client.show(server)
        assert identities(shown) == ports
        new.assert_on(shown, "a2")
        assert [each.state for each in client.list_operations(server)] == ["done"] * 8
    assert new.held(server) == {"a2": VCPU}

    assert one.release(server).debts == ()
    new.assert_gone(server, brought)


def assert_finished_by_another(new, client, request):
    (operation,) = (each for each in client.list_operations() if each.kind == "allocate")
    assert (operation.state, operation.fence) == ("done", 2)
    shown = client.show(request.server)
    assert shown.state is State.COMMITTED
    new.assert_on(shown, "a1")
    assert [port.id for port in new.ports()] == [shown.ports[0].port.id]
    assert client.release(request.server).debts == ()
    new.assert_gone(request.server)


def test_the_new_worker_finishes_what_a_dead_old_one_began(old, new):
    request = new.request(new.plain(), hosts=("a1",), resources=VCPU)
    old.die_after = "create_port"
    with pytest.raises(Killed):
        old.client.allocate(request)
    assert sum(new.wait(1).taken_over for _ in range(10)) == 1
    assert_finished_by_another(new, new.client, request)


def test_the_old_worker_finishes_what_a_dead_new_one_began(old, new):
    request = new.request(new.plain(), hosts=("a1",), resources=VCPU)
    new.world.after("create_port", die)
    new.crash(new.client.allocate, request)
    assert old.client.recover().taken_over == 1
    assert_finished_by_another(new, old.client, request)
