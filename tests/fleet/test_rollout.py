"""The operator's choice of servers, from a worker's file to Nova's conductors."""

import threading

import pytest

from flows.model.errors import Code, PortError
from orchestrator.monitoring.observing.messages import Moment, Seen
from orchestrator.monitoring.rollout import Rollout
from orchestrator.conf.loading import Configuration
from orchestrator.nova import observer

NETWORK = "3636f3b1-715f-458e-aa40-5cb4ac6378dd"
REQUESTS = [f"r-{number:08x}" for number in range(2000)]


@pytest.fixture
def load(tmp_path):
    def read(*lines):
        (path := tmp_path / "worker.conf").write_text("\n".join(["[rollout]", *lines]))
        return Configuration("port-conductor", [f"--config-file={path}"])

    return read


def chosen(rollout):
    return {each for each in REQUESTS if rollout.includes("other", [None], each)}


def test_everyone_is_chosen_until_someone_is_named(load):
    assert chosen(Rollout.from_conf(load())) == set(REQUESTS)
    rollout = Rollout.from_conf(load("projects = p1, p2", f"networks = {NETWORK}"))
    assert not chosen(rollout)
    assert rollout.includes("p2", [], "r") and rollout.includes("other", [None, NETWORK], "r")


def test_a_share_is_about_that_size_and_only_grows():
    shares = [chosen(Rollout(percent=percent)) for percent in (0, 10, 50, 100)]
    assert [round(len(each) / 200) for each in shares] == [0, 1, 5, 10]
    assert shares[1] < shares[2] < shares[3]


def test_a_reload_takes_a_new_choice_and_a_removed_one(load):
    conf = load("observe = true", "projects = p1")
    load("percent = 5")
    conf.reload()
    assert Rollout.from_conf(conf) == Rollout(percent=5)


@pytest.mark.parametrize(
    "line",
    ["percent = 101", "percent = 5%", "networks = private", "projects = p1 p2", "observe = y?"],
)
def test_a_bad_choice_is_refused_by_name(load, line):
    with pytest.raises(PortError, match=line.split()[0]):
        load(line)


def test_a_boot_neither_waits_for_the_observer_nor_fails_by_it(monkeypatch, caplog):
    monkeypatch.setattr(observer, "MAX_WAITING", 6)
    sent, hang = [], threading.Event()

    def send(seen):
        hang.wait()
        sent.append(seen)
        raise PortError(Code.UNAVAILABLE, "The port service does not answer.")

    watcher = observer.Observer(send)
    watcher.tell(lambda: 1 / 0)
    for _ in range(50):
        watcher.tell(lambda: Seen(moment=Moment.SERVED, servers=("s",)))
    hang.set()
    watcher._pool.shutdown()
    assert len(sent) == 6 and "ZeroDivisionError" in caplog.text
