"""A slow or failing request is waited for, and its trouble stays with its own operation."""

import time

import pytest

from flows.model.errors import Code, PortError
from flows.model.resources import PortChange
from flows.runtime import patience
from flows.runtime.gateways import FailedOnHost
from orchestrator.clients.cloud import Cloud
from tests.clients.test_calls import NEW, PORT, port_body
from tests.contract.helpers import refusal

RESTARTS = "orchestrator.clients.neutron.restarts"
USUAL = 0.3  # It takes the place of the default timeout.


def waiting(seconds=60, wanted=lambda: True):
    return patience.applied(patience.Patience(lambda: seconds, wanted))


def late(answer):
    return lambda _: time.sleep(2 * USUAL) or answer


@pytest.fixture
def cloud_with(configured, account, monkeypatch):
    monkeypatch.setattr("orchestrator.conf.services.TIMEOUT", USUAL)
    return lambda text="": Cloud.from_conf(configured(f"[neutron]\n{account}{text}"))


@pytest.fixture
def doubtful(monkeypatch):
    """After a sign of a restart, every empty list is asked for again."""
    monkeypatch.setattr(f"{RESTARTS}.STARTING_SECONDS", 3600)


def test_a_slow_write_is_waited_for_and_sent_once(mock, cloud_with):
    mock.routes["/ports"] = late((201, {"port": port_body("p")}))
    with waiting():
        assert cloud_with().network().create_port(NEW).id == "p"
    assert len(mock.seen) == 1


def test_slow_reads_are_waited_for_in_the_threads_that_make_them(mock, cloud_with):
    mock.routes["/networks"] = late((200, {"networks": [{"id": "n", "project_id": "t"}]}))
    mock.routes["/subnets"] = late((200, {"subnets": []}))
    with waiting():
        assert list(cloud_with().network().networks(["n"])) == ["n"]
    assert len(mock.seen) == 2


@pytest.mark.parametrize(
    ("option", "seconds", "wanted"),
    [("timeout = 0.3", 3600, True), ("", 0.4, True), ("", 0.1, True), ("", 3600, False)],
    ids=["the operator's timeout", "the deadline", "a near deadline", "a cancellation"],
)
def test_what_ends_the_wait_for_neutron(mock, cloud_with, option, seconds, wanted):
    mock.routes["/ports"] = lambda _: mock.closing.wait() and None
    network = cloud_with(option).network()
    network.transport.endpoint.url()
    with (
        waiting(seconds, lambda: wanted),
        pytest.raises(PortError, match="Neutron did not answer in time") as caught,
    ):
        network.create_port(NEW)
    assert caught.value.code is Code.UNAVAILABLE


@pytest.mark.parametrize("trouble", ["silence", "a closed connection", "a 503"])
@pytest.mark.parametrize("call", [("create_port", NEW), ("ports_of", "vm")])
def test_the_trouble_of_one_network_delays_no_other(mock, cloud_with, doubtful, trouble, call):
    mock.routes["/ports"] = {
        "silence": lambda _: mock.closing.wait() and None,
        "a closed connection": None,
        "a 503": (503, {}),
    }[trouble]
    mock.routes["/security-groups"] = 200, {"security_groups": []}
    mock.routes["/v2.0/"] = 200, {"resources": []}
    cloud = cloud_with()
    assert refusal(getattr(cloud.network(), call[0]), *call[1:]) is Code.UNAVAILABLE
    mock.seen.clear()
    assert cloud.network().security_groups() == {}
    assert len(mock.seen) == 1


def test_an_operation_whose_write_failed_doubts_the_next_denial(mock, cloud, doubtful):
    answers = [None, (404, {"NeutronError": {"type": "PortNotFound"}}), (204, b"")]
    mock.routes["/ports/p"] = lambda _: answers.pop(0)
    network = cloud.network()
    assert refusal(network.delete_port, PORT) is Code.UNAVAILABLE
    network.delete_port(PORT)
    assert answers == []


def test_a_doubted_answer_is_neither_believed_nor_repeated_at_the_deadline(mock, cloud, doubtful):
    mock.routes[""] = None
    assert refusal(cloud.network().security_groups) is Code.UNAVAILABLE
    mock.routes[""] = 200, {"security_groups": []}
    mock.seen.clear()
    left = iter([60, 0])
    with patience.applied(patience.Patience(lambda: next(left), lambda: True)):
        assert refusal(cloud.network().security_groups) is Code.UNAVAILABLE
    assert len(mock.seen) == 1


def test_a_neutron_that_answers_in_over_a_second_is_not_taken_for_a_restart(mock, cloud, doubtful):
    mock.routes["/ports"] = lambda _: time.sleep(1.1) or (200, {"ports": []})
    network = cloud.network()
    assert [network.ports_of("vm") for _ in range(2)] == [[], []]
    assert len(mock.seen) == 2


def test_a_write_as_the_user_carries_our_token_as_the_service_token(mock, cloud):
    mock.routes["/ports/p"] = 200, {"port": port_body("p")}
    mock.routes["/ports"] = 200, {"ports": [port_body("p")]}
    cloud.network(user_token="theirs").update_port(PORT, PortChange(dns_name="a"), as_user=True)
    assert [
        (seen.headers["X-Auth-Token"], seen.headers["X-Service-Token"]) for seen in mock.seen
    ] == [
        ("theirs", "service-token-1"),
        ("service-token-1", None),
    ]


@pytest.mark.parametrize(
    ("status", "host", "of_host"), [(500, "h1", True), (503, "h1", False), (500, "", False)]
)
def test_only_an_internal_error_in_a_bind_may_be_the_hosts(mock, cloud, status, host, of_host):
    mock.routes["/ports/p"] = status, {"NeutronError": {"type": "MechanismDriverError"}}
    with pytest.raises(PortError) as caught:
        cloud.network().update_port(PORT, PortChange(host=host))
    assert caught.value.code is Code.UNAVAILABLE
    assert isinstance(caught.value, FailedOnHost) is of_host
