"""The operator's choice of Nova's servers."""

from types import SimpleNamespace

from orchestrator.monitoring.rollout import Rollout

NETWORK = "3636f3b1-715f-458e-aa40-5cb4ac6378dd"
REQUESTS = [f"r-{number:08x}" for number in range(2000)]


def load(**options):
    unset = {"observe": False, "projects": [], "networks": [], "percent": None}
    return Rollout.from_options(SimpleNamespace(**unset | options))


def chosen(rollout):
    return {each for each in REQUESTS if rollout.includes("other", [None], each)}


def test_everyone_is_chosen_until_someone_is_named():
    assert chosen(load()) == set(REQUESTS)
    rollout = load(projects=["p1", "p2"], networks=[NETWORK])
    assert not chosen(rollout)
    assert rollout.includes("p2", [], "r") and rollout.includes("other", [None, NETWORK], "r")


def test_a_share_is_about_that_size_and_only_grows():
    shares = [chosen(Rollout(percent=percent)) for percent in (0, 10, 50, 100)]
    assert [round(len(each) / 200) for each in shares] == [0, 1, 5, 10]
    assert shares[1] < shares[2] < shares[3]


def test_only_a_share_of_nothing_with_no_names_chooses_nobody():
    assert load(percent=0).chooses_nobody
    assert load(percent=0).describe() == "port-nova-conductor serves no server."
    assert not (load().chooses_nobody or load(projects=["p1"]).chooses_nobody)
