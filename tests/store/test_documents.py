"""A worker that rewrites a document keeps the fields that a later release has put there."""

import json
from dataclasses import replace

import pytest

from flows.model import Candidate, MoveKind, Nic, Request, State, Step
from flows.model.errors import Fault
from flows.model.record import Debt, Move, PortRecord, Record
from flows.model.resources import FixedIp, Port
from orchestrator.store import documents


def entry(name, **fields):
    address = FixedIp(subnet_id="subnet", ip_address=f"address of {name}")
    seen = Port(id=name, network_id="net", project_id="p", mac_address=name, fixed_ips=(address,))
    return PortRecord(network_id="net", mac_address=name, owned=True, seen=seen, **fields)


RECORD = Record(
    request=Request(server="web", project_id="p", nics=(Nic(network_id="net"),) * 2),
    caller="tests",
    ports=(entry("one"), entry("two")),
    placed=Candidate(host="a1", allocations={"root": {"VCPU": 1}}),
    alternates=(Candidate(host="a2"), Candidate(host="b1")),
    move=Move(id="first", kind=MoveKind.COLD, resources={}),
    debts=(
        Debt(consumers=("web",), since=1.0, due=2.0),
        Debt(port=entry("one"), since=1.0, due=2.0),
    ),
    failure=Fault("CANCELLED", "It was cancelled."),
)


def marked(value, *paths):
    """Its text, in which the object at each path has a field `later` that holds that path."""
    document = json.loads(documents.dump(value))
    for path in paths:
        part = document
        for step in filter(None, path.split("/")):
            part = part[int(step) if step.isdigit() else step]
        part["later"] = path
    return json.dumps(document)


def marks(part, path=""):
    if isinstance(part, dict) and "later" in part:
        yield path.lstrip("/"), part["later"]
    if isinstance(part, dict | list):
        for key, each in part.items() if isinstance(part, dict) else enumerate(part):
            yield from marks(each, f"{path}/{key}")


def after(new, *paths):
    """Where each mark is now, and where it was."""
    text = documents.dump(new, keeping=marked(RECORD, *paths))
    assert documents.load(text, Record, "record") == new
    return dict(marks(json.loads(text)))


def test_unknown_fields_are_kept_at_every_depth():
    paths = ["", "request", "request/rights", "request/nics/0", "request/nics/1", "placed", "move"]
    paths += ["ports/0", "ports/1/seen", "ports/1/seen/fixed_ips/0", "debts/0", "debts/1/port"]
    assert after(replace(RECORD, state=State.COMMITTED), *paths) == {each: each for each in paths}


def test_they_follow_a_port_or_a_debt_that_changes_and_moves_up_its_list():
    new = replace(
        RECORD, ports=(entry("two", pinned=True),), debts=(replace(RECORD.debts[1], paid=True),)
    )
    assert after(new, "ports/0", "ports/1", "debts/0", "debts/1") == {
        "ports/0": "ports/1",
        "debts/0": "debts/1",
    }


def test_they_follow_a_port_into_a_debt_and_an_alternate_that_becomes_the_host():
    new = replace(
        RECORD,
        ports=(),
        debts=(Debt(port=entry("two"), since=3.0, due=3.0),),
        placed=Candidate(host="a2", claimed=True),
        alternates=RECORD.alternates[1:],
    )
    assert after(new, "ports/1", "ports/1/seen/fixed_ips/0", "placed", "alternates/0") == {
        "debts/0/port": "ports/1",
        "debts/0/port/seen/fixed_ips/0": "ports/1/seen/fixed_ips/0",
        "placed": "alternates/0",
    }


def test_they_never_pass_to_another_object_in_the_same_place():
    new = replace(
        RECORD,
        ports=(entry("three"), replace(entry("two"), seen=replace(entry("four").seen, id="two"))),
        placed=Candidate(host="b2"),
        move=replace(RECORD.move, id="second"),
        failure=Fault("HOLD_EXPIRED", "Its hold lapsed."),
    )
    assert after(new, "ports/0", "ports/1/seen/fixed_ips/0", "placed", "move", "failure") == {}


def test_a_key_that_was_removed_from_a_mapping_does_not_come_back():
    assert after(replace(RECORD, placed=Candidate(host="a1")), "placed/allocations/root") == {}


def test_earlier_steps_keep_theirs_as_history_grows():
    steps = [Step(at=1.0, name="bind", host="a1"), Step(at=2.0, name="bind", host="a1")]
    text = documents.dump([*steps, steps[1]], keeping=marked(steps, "1"))
    assert dict(marks(json.loads(text))) == {"1": "1"}


@pytest.mark.parametrize("stored", [documents.dump(RECORD), "", "{", "[]", '{"later": 1}'])
def test_a_text_with_nothing_to_keep_is_not_searched(monkeypatch, stored):
    monkeypatch.delattr(documents, "_objects")
    new = replace(RECORD, ports=())
    assert documents.dump(new, keeping=stored) == documents.dump(new)
