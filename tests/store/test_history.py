"""What Nova's conductors tell the service, on each kind of database."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from flows.model import NOVA, Step
from flows.model.errors import Code
from orchestrator.store.rows import Outcome, PortUse
from tests.fleet.rig import PORT, SERVER, Graphs, ended, tell
from tests.lifecycle.rig import refused


class Heard(list):
    started = ended = list.append


def test_a_boot_and_its_delete_can_be_read_and_leave_no_record(rig):
    network, nova = rig.plain(), Graphs(rig.world, rig.client)
    users = rig.port(network)
    made = nova.prepare(rig.request(network, users, server=SERVER)).ports[0].port
    nova.bind(SERVER, [rig.claim(SERVER, rig.candidate("a1"))])
    assert list(rig.client.list_servers()) == []
    with refused(Code.SERVER_NOT_FOUND, "portctl explain"):
        rig.client.show(SERVER)
    nova.release(SERVER)
    found = rig.client.list_operations(SERVER)
    assert [(each.kind, each.caller, each.state) for each in found] == [
        (kind, NOVA, "done") for kind in ("prepare", "bind", "release")
    ]
    assert rig.client.get_operation(found[1].id).outcome.hand_off.host == "a1"
    uses = rig.client.port_uses([made.id, users.id])
    assert {each.port_id: each.made_by_us for each in uses} == {made.id: True, users.id: False}


def test_copies_that_arrive_together_or_out_of_order_are_stored_and_counted_once(rig):
    rig.worker.runner.observers.append(heard := Heard())
    bound = (Step(at=1002, name="bind", port=PORT),)
    binds = [ended(kind="bind", started_at=1002, ended_at=1003, steps=bound) for _ in range(3)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda each: tell(rig.client, "history", operation=each), binds * 2))
    tell(rig.client, "history", operation=ended())
    found = rig.client.list_operations(SERVER, error="NO_FREE_ADDRESS")
    assert ([each.kind for each in found], len(heard)) == (["prepare", *["bind"] * 3], 2 * 4)
    assert rig.client.port_uses([PORT]) == [PortUse(port_id=PORT, server=SERVER, made_by_us=True)]


def test_history_is_never_taken_over_and_is_purged(rig):
    later = rig.clock.now() + 10**6
    tell(rig.client, "history", operation=ended(lease_until=5.0, fence=0, deadline=later))
    assert (rig.wait(100).taken_over, len(rig.client.list_operations())) == (0, 1)
    assert rig.worker.runner.journal.purge(1000.5) == 0
    assert rig.worker.runner.journal.purge(2000) == 1
    assert (rig.client.list_operations(), rig.client.port_uses([PORT])) == ([], [])


@pytest.mark.parametrize(
    "fields",
    [
        {"caller": "k8s"},
        {"kind": "commit"},
        {"key": "another"},
        {"server": "web"},
        {"outcome": None},
        {"outcome": Outcome()},
        {"ended_at": None},
        {"started_at": float("nan")},
        {"arguments": "[]"},
        {"request_id": "r" * 65},
        {"worker": ""},
        {"graph_version": 2**31},
        {"steps": (Step(at=1, name="create", port="p" * 37),)},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_history_that_is_not_valid_is_refused(rig, fields):
    with refused(Code.INVALID_REQUEST):
        tell(rig.client, "history", operation=replace(ended(), **fields))
    assert rig.client.list_operations() == []


def test_fallbacks_that_arrive_together_are_all_counted(rig):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: tell(rig.client, "fallback", reason="error", servers=n), range(6)))
    for reason, servers in ("error", -1), ("no spaces", 1):
        with refused(Code.INVALID_REQUEST):
            tell(rig.client, "fallback", reason=reason, servers=servers)
    assert rig.client.status().fallbacks == {"error": 15}


@pytest.mark.parametrize("kind", ["prepare", "bind", "upgrade"])
def test_a_purge_keeps_the_history_of_a_server_until_its_release(rig, kind):
    """A `prepare` is all that is left of a boot that the compute has bound."""
    journal = rig.worker.runner.journal
    journal.add_ended(ended(kind=kind, outcome=Outcome(), deadline=0.0))
    assert (journal.purge(2000), len(rig.client.port_uses([PORT]))) == (0, 1)
    journal.add_ended(ended(kind="release", started_at=1002.0, ended_at=1003.0, deadline=0.0))
    assert (journal.purge(2000), rig.client.port_uses([PORT])) == (2, [])
