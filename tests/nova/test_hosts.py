"""Which hosts a boot tries next."""

from types import SimpleNamespace

import pytest

from flows.model import Step
from flows.model.errors import Code, PortError
from orchestrator.nova.conductor import hosts
from tests.nova.samples import error, hand_off


class Cloud:
    """A scheduler that returns two hosts at a time, and a service that can bind on some hosts."""

    def __init__(self, good, code=Code.NO_VALID_HOST):
        self.good, self.code, self.offered = good, code, []

    def schedule_without(self, skipped):
        return [SimpleNamespace(service_host=host) for host in "abcde" if host not in skipped][:2]

    def bind(self, selections):
        self.offered.append("".join(each.service_host for each in selections))
        for host in self.offered[-1]:
            if host in self.good:
                return hand_off(host=host)
        raise error(self.code)

    def boot(self, rounds=5, skipped=()):
        first = self.schedule_without(skipped)
        bound = hosts.bind_in_rounds(first, skipped, rounds, self.bind, self.schedule_without)
        alternates = "".join(each.service_host for each in bound.alternates)
        return bound.selection.service_host, alternates, "".join(bound.skipped)


@pytest.mark.parametrize(
    ("good", "outcome"),
    [
        ("ab", ("a", "b", "")),
        ("b", ("b", "", "a")),
        ("c", ("c", "d", "ab")),
        ("d", ("d", "", "abc")),
    ],
)
def test_the_first_host_that_binds_wins_and_later_ones_stay_alternates(good, outcome):
    assert Cloud(good).boot() == outcome


def test_hosts_that_an_earlier_attempt_skipped_stay_skipped():
    assert Cloud("ae").boot(skipped=["a"]) == ("e", "", "abcd")


@pytest.mark.parametrize(
    ("code", "rounds", "offered"),
    [
        (Code.NO_VALID_HOST, 1, ["ab"]),
        (Code.NO_FREE_ADDRESS, 2, ["ab", "cd"]),
        (Code.NO_VALID_HOST, 9, ["ab", "cd", "e"]),
        (Code.PORT_NOT_FOUND, 9, ["ab"]),
    ],
)
def test_it_ends_when_rounds_or_hosts_run_out_or_no_host_can_help(code, rounds, offered):
    cloud = Cloud("", code)
    with pytest.raises(PortError) as raised:
        cloud.boot(rounds)
    assert (raised.value.code, cloud.offered) == (code, offered)


def test_a_forced_host_is_told_from_a_cloud_that_allows_one_attempt():
    assert hosts.is_forced({}, max_attempts=3)
    assert not hosts.is_forced({}, max_attempts=1)
    assert not hosts.is_forced({"retry": {"num_attempts": 1, "hosts": []}}, max_attempts=3)


def test_only_unused_attempts_earn_a_reschedule_new_alternates():
    properties = {"retry": {"num_attempts": 2, "hosts": [["a", "node-a"], ["c", "node-c"]]}}
    assert (hosts.tried(properties), hosts.tried({})) == (["a", "c"], [])
    assert not hosts.has_unused_attempts({}, max_attempts=3)
    assert hosts.has_unused_attempts(properties, max_attempts=3)
    assert not hosts.has_unused_attempts(properties, max_attempts=2)


def test_a_host_that_failed_a_bind_is_remembered_until_it_binds_or_time_has_passed():
    def bind(host, result="ok"):
        return Step(at=0, name="bind", host=host, result=result)

    now = 0
    failed = hosts.FailedHosts(lambda: now)
    failed.learn([bind("a", "BINDING_FAILED"), bind("a"), bind("b", "BINDING_FAILED")])
    failed.learn([bind("c", "SEGMENT_EXHAUSTED")])
    assert failed.names() == {"a", "b"}
    failed.learn([bind("a")])
    assert failed.names() == {"b"}
    now = hosts.FAILED_SECONDS
    assert failed.names() == set()
