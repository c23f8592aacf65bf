"""A conductor renews a hold for as long as it is responsible for the server."""

from unittest import mock

import pytest

from flows.model.errors import Code, PortError
from orchestrator.nova.holds import Holds
from orchestrator.rpc.client import Client
from tests.nova.samples import error


@pytest.fixture
def client():
    return mock.create_autospec(Client, instance=True)


def renewed(holds, client):
    client.renew.reset_mock()
    holds.renew()
    return client.renew.call_args.args[0] if client.renew.called else []


def test_a_hold_is_renewed_until_both_the_boot_and_its_reschedule_have_ended(client):
    holds = Holds(lambda: client)
    with holds.renewing(["s1"]):
        with holds.renewing(["s1", "s2"]):
            assert renewed(holds, client) == ["s1", "s2"]
        assert renewed(holds, client) == ["s1"]
    assert renewed(holds, client) == []


@pytest.mark.parametrize("answer", [None, error(Code.SERVER_NOT_FOUND)])
@pytest.mark.parametrize("call", ["abandon", "adopt"])
def test_a_hold_is_renewed_until_the_service_has_been_told(client, call, answer):
    holds = Holds(lambda: client)
    getattr(holds, f"{call}_later")("s1")
    getattr(client, call).side_effect = [
        error(Code.UNAVAILABLE),
        error(Code.DEADLINE_EXCEEDED),
        answer,
    ]
    for _ in range(2):
        with pytest.raises(PortError):
            holds.tell_service()
        assert renewed(holds, client) == ["s1"]
    holds.tell_service()
    assert renewed(holds, client) == []


def test_one_server_that_keeps_failing_does_not_block_the_others(client):
    holds = Holds(lambda: client)
    holds.abandon_later("s1")
    holds.adopt_later("s2")
    client.abandon.side_effect = error(Code.UNAVAILABLE)
    for _ in range(2):
        with pytest.raises(PortError):
            holds.tell_service()
    assert renewed(holds, client) == ["s1"]
