"""When a boot falls back to stock Nova's path."""

import pytest

from flows.model import Stage
from flows.model.errors import Code
from orchestrator.monitoring.nova import Fallback
from orchestrator.nova.conductor.fallback import UseStockPath, after_prepare
from tests.nova.samples import error, hand_off


def test_the_first_prepared_server_is_the_one_to_schedule_with():
    outcomes = [error(Code.OVER_QUOTA), hand_off("s2"), hand_off("s3")]
    assert after_prepare(outcomes) is outcomes[1]


@pytest.mark.parametrize("code", [Code.OVER_QUOTA, Code.PORT_IN_USE, Code.NO_VALID_HOST])
def test_a_request_that_stock_nova_would_fail_too_fails_with_its_cause(code):
    refusal = error(code)
    assert after_prepare([refusal]) is refusal


@pytest.mark.parametrize(
    "code",
    [
        Code.UNAVAILABLE,
        Code.DEADLINE_EXCEEDED,
        Code.INTERNAL,
        Code.NETWORK_FORBIDDEN,
        Code.PORT_NOT_USABLE,
    ],
)
def test_one_doubt_sends_the_whole_request_to_stock_nova(code):
    found = after_prepare([hand_off(), error(code), None])
    assert (found.reason, found.cause.code) == (f"{code}: It failed.", code)


def test_at_stage_compute_the_computes_create_the_ports():
    found = after_prepare([hand_off(stage=Stage.COMPUTE, stage_reason="a1 is stock", ports=())])
    assert (found.reason, found.cause) == ("a1 is stock", Fallback.STAGE)


def test_a_server_with_no_ports_takes_the_stock_path():
    assert isinstance(after_prepare([hand_off(ports=())]), UseStockPath)
