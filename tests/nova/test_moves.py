"""When a move is refused."""

import pytest

from flows.model.errors import Code, PortError
from flows.model.resources import RequestGroup, ResourceRequest
from orchestrator.nova.conductor import move_limits as moves
from tests.nova.samples import error, hand_off, port


def too_old(**changes):
    move = {"rpc_pin_allows": True, "source": "new", "target": None, **changes}
    return moves.hosts_too_old("port-1", [("old", 58), ("new", 59)], **move)


def test_old_hosts_are_skipped():
    assert too_old() == too_old(source=None, target="new") == {"old"}


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"rpc_pin_allows": False}, "allows RPC version 5.2"),
        ({"source": "old"}, "current host has service version 59"),
        ({"target": "old"}, "target host has service version 59"),
    ],
)
def test_a_refusal_names_the_port_and_what_to_upgrade(change, remedy):
    with pytest.raises(PortError, match=f"port-1.*{remedy}") as raised:
        too_old(**change)
    assert moves.is_refusal(raised.value)


@pytest.mark.parametrize("code", [Code.UNAVAILABLE, Code.INTERNAL, Code.UNDECIDED])
def test_a_failure_of_the_port_service_refuses_no_move(code):
    assert not moves.is_refusal(error(code))


def test_the_port_with_a_resource_request_is_found():
    asks = ResourceRequest(groups=(RequestGroup(id="g", resources={"NET_BW": 1}),))
    ports = port("plain"), port("qos", resource_request=asks)
    assert moves.port_with_resource_request(hand_off(ports=ports)) == "qos"
    assert moves.port_with_resource_request(hand_off()) is None
