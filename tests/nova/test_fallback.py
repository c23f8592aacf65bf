"""When a boot falls back to stock Nova's path."""

from dataclasses import replace

import pytest

from flows.model import Stage
from flows.model.errors import Code
from orchestrator.nova.decisions import fallback
from orchestrator.nova.decisions.fallback import Build, LeaveToComputes, UseStockPath
from tests.nova.samples import error, hand_off, request


def prepared(server="s1", **fields):
    return Build(server, request(server), prepared=hand_off(server, **fields))


def failed(code, **nic):
    return Build("failed", request("failed", **nic), error=error(code))


@pytest.mark.parametrize(("mode", "sizes"), [("auto", [1, 2]), (None, [3])])
def test_only_one_server_of_a_request_makes_the_auto_network(mode, sizes):
    builds = [Build(name, replace(request(name), nics=(), mode=mode)) for name in "abc"]
    groups = fallback.prepare_order(builds)
    assert [len(group) for group in groups] == sizes
    assert [build for group in groups for build in group] == builds


def test_the_first_prepared_server_is_the_one_to_schedule_with():
    builds = [failed(Code.OVER_QUOTA), prepared("s2"), prepared("s3")]
    assert fallback.after_prepare(builds) is builds[1].prepared


@pytest.mark.parametrize("code", [Code.OVER_QUOTA, Code.PORT_IN_USE, Code.NO_VALID_HOST])
def test_a_request_that_stock_nova_would_fail_too_fails_with_its_cause(code):
    build = failed(code)
    assert fallback.after_prepare([build]) is build.error


@pytest.mark.parametrize(
    "code",
    [Code.UNAVAILABLE, Code.OVERLOADED, Code.INTERNAL, Code.MISCONFIGURED, Code.NETWORK_FORBIDDEN],
)
def test_one_failure_of_ours_sends_the_whole_request_to_stock_nova(code):
    assert fallback.after_prepare([prepared(), failed(code)]) == UseStockPath(f"{code}: It failed.")


@pytest.mark.parametrize("code", [Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED])
def test_a_chosen_address_is_no_reason_to_fail_in_an_outage(code):
    assert isinstance(fallback.after_prepare([failed(code, fixed_ips=("10.0.0.7",))]), UseStockPath)


@pytest.mark.parametrize(
    ("code", "goes_on"),
    [
        (Code.UNAVAILABLE, True),
        (Code.DEADLINE_EXCEEDED, True),
        (Code.SERVER_NOT_FOUND, True),
        (Code.NO_VALID_HOST, False),
        (Code.PORT_IN_USE, False),
        (Code.HOLD_EXPIRED, False),
        (Code.CANCELLED, False),
    ],
)
def test_only_a_failure_of_the_service_makes_the_conductor_bind(code, goes_on):
    assert fallback.can_bind_without_service(error(code)) is goes_on


def test_a_chosen_address_that_our_policy_refuses_is_left_to_neutron():
    build = failed(Code.NETWORK_FORBIDDEN, fixed_ips=("10.0.0.7",))
    assert isinstance(fallback.after_prepare([build]), UseStockPath)


def test_at_stage_compute_the_computes_create_the_ports():
    build = prepared(stage=Stage.COMPUTE, stage_reason="a1 is old", ports=())
    assert fallback.after_prepare([build]) == LeaveToComputes("a1 is old")


def test_a_server_with_no_ports_takes_the_stock_path():
    assert isinstance(fallback.after_prepare([prepared(ports=())]), UseStockPath)


def test_the_reason_to_skip_the_service_names_each_setting():
    reason = fallback.reason_to_skip_service
    assert reason(False, {"a": False}) is None
    assert reason(False, {"a": True, "b": False, "c": True}) == "because of a and c"
    assert "device profile" in reason(True, {"a": False})
