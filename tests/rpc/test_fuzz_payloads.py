"""Whatever a message holds, the answer is a result or a clear error, and no work is left over."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flows.model import MoveRequest, Nic, Sighting, Sign
from flows.model.errors import Code
from orchestrator.monitoring.observing.messages import Moment, Seen
from orchestrator.rpc import wire
from orchestrator.rpc.client import Client
from orchestrator.rpc.endpoint import FROM_NOVA, METHODS
from tests.doubles import World
from tests.fleet.rig import ended
from tests.lifecycle.rig import MISSING, VCPU, Rig
from tests.rpc.mutations import VALUES, broken, seeded


class Captured(Exception):
    pass


class Scene:
    """Servers in each state, and a valid message for each method that takes arguments."""

    def __init__(self):
        self.rig = rig = Rig(World(), seed=0)
        client, net = rig.client, rig.routed(qos_policy_id=rig.world.add_policy(1000))
        port_id = rig.boot(net, server="running", resources=VCPU).ports[0].port.id
        rig.boot(net, server="moving", resources=VCPU)

        def candidate(told):
            found = rig.candidate("a2", told.constraints)
            return replace(found, zone="az", profiles={told.ports[0].port.id: {"key": "value"}})

        target = candidate(client.prepare_move("moving", MoveRequest()))
        winner = candidate(client.prepare(rig.request(net, server="prepared")))
        nic = Nic(network_id=net.id, subnet_id=net.subnets[0].id, tag="t")
        request = rig.request(
            nic,
            rig.port(net),
            server="new",
            security_groups=("default",),
            hostname="new",
            user_id="user",
            hosts=("a1",),
            resources=VCPU,
        )
        move = MoveRequest(move_id=MISSING, hosts=("a2",), resources=VCPU)
        seen = Sighting(host="a1", ports={port_id: True}, move_id=MISSING)
        operation_id = client.list_operations()[0].id
        self.calls = {
            **dict.fromkeys(["prepare", "allocate", "dry_run"], (request,)),
            **dict.fromkeys(["commit", "abandon", "check_constraints"], ("prepared",)),
            **dict.fromkeys(["reschedule", "show", "list_operations", "report"], ("running",)),
            **dict.fromkeys(["finish_move", "abort_move"], ("moving",)),
            **dict.fromkeys(["get_operation", "cancel_operation"], (operation_id,)),
            **dict.fromkeys(["release", "follow", "adopt"], ("running", seen)),
            "renew": (["prepared"],),
            **dict.fromkeys(["list_servers", "list_records", "gate", "capacity", "ping"], ()),
            "get_record": ("running",),
            "pause_cleanup": ("a reason",),
            "permit_cleanup": ("running", Sign.STOPPED),
            "question": ("running", "a reason"),
            "bind": ("prepared", [winner]),
            "prepare_move": ("running", move, seen),
            "bind_move": ("moving", [target]),
            "move": ("running", move),
            "attach": ("running", nic, ["default"]),
            "detach": ("running", port_id),
            "port_uses": ([port_id],),
            "extend_reports": (["a1"], 60),
            "history": {"operation": ended()},
            "fallback": {"reason": "error", "servers": 2},
            "observe": {
                "seen": Seen(moment=Moment.REQUESTED, servers=("new",), request=request, host="a1")
            },
            "observations": (0.0,),
            "report_audit": ({"ORPHAN_PORT": 1},),
        }

    def message(self, method):
        if method in FROM_NOVA:
            return json.loads(json.dumps(wire.encode(self.calls[method])))

        def send(_method, _context, arguments, _seconds):
            raise Captured(arguments)

        with pytest.raises(Captured) as captured:
            list(getattr(Client(send, self.rig.client.caller), method)(*self.calls[method]))
        arguments = json.loads(json.dumps(captured.value.args[0]))
        if "deadline" in arguments:
            arguments |= {"deadline": self.rig.clock.now() + 60, "key": "key"}
        return arguments

    def answer(self, method, arguments, context=None):
        reply = self.rig.endpoint_of(self.rig.worker).handle(method, context or {}, arguments)
        json.dumps(reply)
        if error := reply["error"]:
            assert Code(error["code"]) not in (Code.INTERNAL, Code.MISCONFIGURED), error
            assert 0 < len(error["message"].encode()) < 1000
        assert reply["repeat_with"] is None
        return reply

    def assert_sound(self):
        client = self.rig.client
        assert client.list_operations(running=True) == []
        for each in list(client.list_servers()):
            assert self.rig.caller(each.caller).release(each.server).debts == ()
        assert len(self.rig.ports()) == 1


NOTHING_TO_BREAK = {"status", "recover", "cleanup_status", "resume_cleanup", "cloud_name"}
FUZZED = sorted(set(METHODS) - NOTHING_TO_BREAK)


@pytest.mark.slow
@seeded(60)
@given(st.data())
def test_a_broken_message_gets_a_clear_answer_and_leaves_the_ledger_sound(data):
    scene = Scene()
    for number in range(16):
        method = data.draw(st.sampled_from(FUZZED))
        message = scene.message(method)
        if "key" in message:
            message["key"] += str(number)
        scene.answer(method, broken(data, message))
    scene.assert_sound()


@pytest.fixture(scope="module")
def scene():
    return Scene()


@pytest.mark.parametrize("method", FUZZED)
def test_each_fuzzed_method_has_a_message_with_something_to_break(scene, method):
    assert scene.message(method)


@seeded(100)
@given(request_id=VALUES, token=VALUES)
def test_a_broken_context_is_ignored(scene, request_id, token):
    context = {"request_id": request_id, "auth_token": token}
    assert scene.answer("show", {"server": "running"}, context)["error"] is None
