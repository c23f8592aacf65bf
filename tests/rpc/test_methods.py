"""Every method of the client reaches the worker, and its answer comes back typed."""

import logging
import uuid
from dataclasses import replace

from flows.model import NOVA, Candidate, MoveRequest, Sighting, Sign, Stage, State
from flows.model.errors import Code
from orchestrator.conductor.calls import Recovered
from orchestrator.monitoring.observing.messages import Moment, Seen
from orchestrator.rpc import wire
from orchestrator.rpc.endpoint import METHODS
from tests.fleet.rig import SERVER, ended, tell
from tests.lifecycle.rig import MISSING, refused


def test_every_method_works_over_the_bus(bus):
    sent = set()

    def send(method, *rest):
        sent.add(method)
        return bus.client.send(method, *rest)

    client = replace(bus.client, send=send)
    assert client.ping() == bus.worker.runner.worker
    assert client.dry_run(bus.request()).hand_off.host == "a1"

    assert client.prepare(bus.request("db")).state is State.PREPARED
    client.renew(["db"])
    assert client.bind("db", [Candidate(host="b1")]).state is State.BOUND
    assert client.commit("db").state is State.COMMITTED
    assert client.abandon("db").state is State.COMMITTED

    assert client.allocate(bus.request()).host == "a1"
    assert client.reschedule("web").host == "a2"
    for end, host in ((client.abort_move, "a2"), (client.finish_move, "b1")):
        assert client.prepare_move("web", MoveRequest(hosts=("b1",))).move_id
        assert client.bind_move("web").move_target.host == "b1"
        assert end("web").host == host
    assert client.move("web", MoveRequest(hosts=("b2",))).host == "b2"
    kept, added = (each.port.id for each in client.attach("web", bus.nic).ports)
    assert len(client.detach("web", added).ports) == 1
    followed = client.follow("web", Sighting(host="b2", ports={kept: True}))
    assert client.show("web").ports == followed.ports
    assert client.check_constraints("web").member_of == ()

    assert [each.server for each in client.list_servers()] == ["db", "web"]
    first = client.list_operations("web")[0]
    assert client.get_operation(first.id).outcome.hand_off.host == "a1"
    assert client.cancel_operation(first.id).state == "done"
    assert [use.server for use in client.port_uses([added])] == ["web"]
    assert client.report("a1", 1, paced=True) == 0.1
    client.extend_reports(["a1"], 90)
    assert client.gate().stage is Stage.CREATE
    with refused(Code.INVALID_REQUEST):
        client.capacity(resources={"VCPU": "many"})
    assert client.question("web", "its row is missing").undecided == "its row is missing"
    assert client.cleanup_status().undecided == 1
    assert client.adopt("web").undecided == ""
    assert client.get_record("web") in client.list_records()
    assert client.cloud_name() == bus.world.name
    assert client.pause_cleanup("a test").reason == "a test"
    with refused(Code.CLEANUP_PAUSED, "a test"):
        client.permit_cleanup("web", Sign.DELETED)
    assert not client.resume_cleanup().paused
    assert client.recover() == Recovered()
    assert [client.release(server).debts for server in ("db", "web")] == [(), ()]
    tell(client, "history", operation=ended())
    assert [each.state for each in client.list_operations(SERVER)] == ["failed"]
    tell(client, "fallback", reason="error", servers=2)
    client.report_audit({"ORPHAN_PORT": 1})
    tell(client, "observe", seen=Seen(moment=Moment.SERVED, servers=("seen",)))
    assert [each.server for each in client.observations(0)] == ["seen"]
    bus.world.has_credentials = False  # The doubles have no Keystone.
    assert client.status().fallbacks == {"error": 2}
    assert (sent, bus.ports()) == (set(METHODS), [])


def test_nobody_can_act_as_nova(bus):
    bus.client.allocate(bus.request())
    before, bus.world.calls[:] = bus.client.list_operations(), []
    for name in NOVA, f" {NOVA} ":
        nova = replace(bus.client, caller=name)
        for method in wire.OPERATIONS:
            arguments = {"request": bus.request(), "candidates": (), "move": MoveRequest()}
            arguments |= {"sighting": Sighting(host="a1", ports={}), "nic": bus.nic}
            with refused(Code.WRONG_CALLER, "port-nova-conductor"):
                nova._operate(method, "web", None, port_id=MISSING, reason="why", **arguments)
        for call, *arguments in (
            (nova.renew, ["web"]),
            (nova.report, "a1"),
            (nova.extend_reports, ["a1"], 60),
            (nova.gate,),
        ):
            with refused(Code.WRONG_CALLER, "port-nova-conductor"):
                call(*arguments)
    assert (bus.client.list_operations(), bus.world.calls) == (before, [])


def test_a_dry_run_gets_no_token_to_write_with(bus, monkeypatch):
    tokens, network = [], bus.world.network
    monkeypatch.setattr(
        bus.world, "network", lambda key=None, token=None: tokens.append(token) or network(key)
    )
    request = bus.request()
    assert bus.client.for_request(user_token="secret").dry_run(request).hand_off
    assert set(tokens) == {None}


def test_an_error_arrives_with_its_code_message_and_detail(bus):
    bus.world.refuse("create_port", Code.REJECTED)
    with refused(Code.REJECTED, Code.REJECTED.meaning) as caught:
        bus.client.allocate(bus.request())
    assert (caught.value.detail, caught.value.retryable) == ("injected", False)
    with refused(Code.OPERATION_NOT_FOUND, MISSING):
        bus.client.get_operation(MISSING)


def test_a_defect_is_reverted_and_its_traceback_stays_in_the_log(bus, caplog):
    bus.world.after("update_port", lambda _: {}["private"])
    with refused(Code.INTERNAL) as caught:
        bus.client.allocate(bus.request())
    assert "private" not in repr(caught.value.fault)
    assert "KeyError: 'private'" in caplog.text
    assert (bus.ports(), bus.world.state.allocations) == ([], {})


def test_a_newer_client_is_refused_clearly_and_its_extra_fields_are_ignored(bus, monkeypatch):
    with refused(Code.UNSUPPORTED, "teleport"):
        bus.client.send("teleport", {}, {}, 60)
    assert bus.client.send("list_servers", {}, {"colour": "red"}, 60)["result"] == []
    monkeypatch.setattr(wire, "VERSION", "1.999")
    with refused(Code.UNSUPPORTED, "too old"):
        bus.client.over(bus.transport, "tests").ping()


def test_the_request_id_reaches_every_gateway_call_and_the_journal(bus):
    request_id = f"req-{uuid.uuid4()}"
    request = bus.request()
    bus.client.for_request(request_id).allocate(replace(request, nics=request.nics * 2))
    assert {(call.service, call.request_id) for call in bus.world.calls} == {
        ("network", request_id),
        ("placement", request_id),
    }
    assert bus.client.list_operations()[0].request_id == request_id


def test_a_request_id_that_is_unfit_for_a_header_is_replaced(bus):
    bus.client.for_request("two\nlines").allocate(bus.request())
    [used] = {call.request_id for call in bus.world.calls}
    assert uuid.UUID(used.removeprefix("req-"))


def test_the_users_token_is_used_but_never_stored_or_logged(bus, caplog, monkeypatch):
    # One of oslo.messaging 18.4's debug lines has a broken format, on which pytest would raise.
    driver = logging.getLogger("oslo_messaging._drivers.amqpdriver")
    monkeypatch.setattr(driver, "filters", [lambda record: "%(log_msg) " not in record.msg])
    for name in ("", "oslo.messaging", "oslo_messaging", "taskflow", "sqlalchemy.engine"):
        caplog.set_level(logging.DEBUG, name)
    token = bus.world.add_token(bus.project)
    client = bus.client.for_request(user_token=token)
    client.allocate(bus.request(hostname="web"))
    bus.world.after("create_port", lambda _: 1 / 0)
    with refused(Code.INTERNAL):
        client.attach("web", bus.nic)
    stored = b"".join(path.read_bytes() for path in bus.ledger.parent.iterdir())
    assert bus.world.state.user_writes and bus.project.encode() in stored
    assert bus.project in caplog.text
    assert token.encode() not in stored
    assert token not in caplog.text + repr(client)
