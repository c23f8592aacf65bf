"""Requests share one ping, and send none while the service is well."""

import threading
from unittest import mock

from flows.model.errors import Code
from orchestrator.nova import health
from tests.nova.samples import error


def test_the_service_is_asked_only_while_it_is_in_doubt(monkeypatch):
    monkeypatch.setattr(health, "FIRST_WAIT_SECONDS", 60)
    monkeypatch.setattr(health, "WAIT_SECONDS", 60)
    ping = mock.Mock(side_effect=[None, error(Code.UNAVAILABLE), None])
    service = health.Health(ping)
    assert service.is_up() and service.is_up() and ping.call_count == 1
    service.doubt()
    assert not service.is_up()
    assert service.is_up() and ping.call_count == 3


def test_requests_do_not_wait_for_a_ping_that_hangs(monkeypatch):
    monkeypatch.setattr(health, "FIRST_WAIT_SECONDS", 0)
    answer = threading.Event()
    ping = mock.Mock(side_effect=answer.wait)
    service = health.Health(ping)
    assert not any(service.is_up() for _ in range(5))
    answer.set()
    service._pinging.join()
    assert service.is_up() and ping.call_count == 1
