"""No value is too large or too strange for a short, clear refusal."""

import copy
import functools
import operator

import pytest

from flows.checks import validation
from flows.model import Candidate, Request
from flows.model.errors import Code
from tests.lifecycle.rig import MISSING, refused
from tests.rpc.test_fuzz_payloads import FUZZED, Scene

HARMS = {
    "surrogate": lambda text: text + "\ud800",
    "long": lambda text: text + "x" * 100_000,
    "padded": lambda text: text + " " * 100_000,
}


def with_each_text_changed(message, harm, path=()):
    """Yield a copy of the message for each string in it, be that a value or a key."""
    part = functools.reduce(operator.getitem, path, message)
    for key in list(part) if isinstance(part, dict) else range(len(part)):
        changed = copy.deepcopy(message)
        parent = functools.reduce(operator.getitem, path, changed)
        if path[-1:] in [
            ("resources",),
            ("mappings",),
            ("profiles",),
            ("ports",),
            ("allocations",),
        ]:
            renamed = copy.deepcopy(message)
            owner = functools.reduce(operator.getitem, path, renamed)
            owner[harm(key)] = owner.pop(key)
            yield (*path, "a key"), renamed
        if isinstance(part[key], str):
            parent[key] = harm(part[key])
            yield (*path, key), changed
        elif isinstance(part[key], dict | list):
            yield from with_each_text_changed(message, harm, (*path, key))


@pytest.mark.parametrize("harm", HARMS.values(), ids=HARMS)
def test_every_text_of_every_call_is_checked_before_any_write(harm):
    scene = Scene()
    writes = list(scene.rig.world.writes)
    for method in FUZZED:
        for place, message in with_each_text_changed(scene.message(method), harm):
            error = scene.answer(method, message)["error"]
            assert error and error["code"] == "INVALID_REQUEST", (method, place)
    assert scene.rig.world.writes == writes


def nested(levels):
    return functools.reduce(lambda inner, _: [inner], range(levels), "x")


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("x" * 4095, "longer than 4095"),
        (nested(8), "8 levels"),
        (nested(5000), "8 levels"),
        ({"\udfff": 1}, "valid Unicode"),
        (float("nan"), "must be JSON"),
    ],
    ids=["long", "deep", "very deep", "surrogate", "nan"],
)
def test_a_profile_that_neutron_could_not_store_is_refused(value, said):
    with refused(Code.INVALID_REQUEST, MISSING, said):
        validation.candidates([Candidate(host="a1", profiles={MISSING: {"key": value}})])


def test_a_profile_within_the_limits_is_kept():
    given = Candidate(host="a1", profiles={MISSING: {"pci_slot": "0000:0a:00.1", "x": nested(7)}})
    assert validation.candidates([given]) == (given,)


@pytest.mark.parametrize("letter", ["\u212a", "\u017f", "\u0131"])
@pytest.mark.parametrize("field", ["hostname", "resources"])
def test_a_letter_that_only_folds_to_ascii_is_refused(field, letter):
    value = {f"DI{letter}": 1} if field == "resources" else f"web{letter}"
    with refused(Code.INVALID_REQUEST, letter):
        validation.request(Request(server="web", project_id="mine", **{field: value}))


def test_a_number_that_python_cannot_print_is_refused():
    with refused(Code.INVALID_REQUEST, "amount of VCPU"):
        validation.resources({"VCPU": 10**5000})
