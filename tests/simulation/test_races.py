"""Races that the engine once lost, each scripted. The oracle judges them as it does any episode."""

from dataclasses import replace

import pytest

from flows.model import Candidate, MoveKind, MoveRequest, Nic, Request
from flows.model.errors import Code, PortError
from flows.model.resources import FixedIp
from orchestrator.conductor.calls import Call, Context
from tests.simulation.callers import CALLER, Life
from tests.simulation.episode import Episode
from tests.simulation.oracle import USERS_PROFILE
from tests.simulation.scene import STRANGER

CPU = {"VCPU": 1}


class Script:
    """One server on roomy networks, with no fault but those that the test makes."""

    def __init__(self, life: Life) -> None:
        self.life, self.world, self.oracle = life, life.world, life.oracle
        self.project = self.world.add_project()
        self.plain = self.world.add_network(self.project, "10.0.0.0/24")
        life.deadlines = (60,)
        self.oracle.moving.add(life.server)
        life.scene.token = self.world.add_token(self.project)
        self.send = life.send

    def users_port(self, network):
        port = self.world.add_port(self.project, network, profile=USERS_PROFILE)
        self.oracle.users_port(port)
        return port

    def request(self, *nics, hosts=("a1",)):
        nics = nics or (Nic(network_id=self.plain.id),)
        return Request(
            server=self.life.server, project_id=self.project, nics=nics, hosts=hosts, resources=CPU
        )

    def boot(self, *nics):
        reply = self.send("allocate", request=self.request(*nics))
        self.oracle.told(reply, CPU)
        return reply.ports[0].port

    def migrate(self, host):
        self.oracle.told(
            self.send("move", move=MoveRequest(kind=MoveKind.LIVE, hosts=(host,))), CPU
        )

    def on(self, host):
        return Candidate(host=host, allocations={self.world.placement().host_provider(host): CPU})


def scripted(script):
    """Runs the function as the only life of an episode."""

    def test():
        ended = []
        Episode(0, crash_at=0).run(lambda life: ended.append(script(Script(life))))
        assert ended

    return test


def _delete_the_active_binding_late(it: Script):
    port = it.boot(Nic(port_id=it.users_port(it.plain).id))
    held = it.world.hold_back("delete_binding")
    it.oracle.expect_delays(it.life.server)
    it.migrate("a2")
    it.migrate("a1")
    held[0].run()
    assert it.world.port(port.id).host == ""
    it.world.state.harm.clear()


@scripted
def test_a_binding_that_a_late_delete_removed_is_made_again(it):
    _delete_the_active_binding_late(it)


@scripted
def test_a_port_whose_binding_a_late_delete_removed_is_still_handed_back(it):
    _delete_the_active_binding_late(it)
    it.life.release()


@scripted
def test_a_port_whose_binding_a_late_delete_removed_can_be_rescheduled(it):
    _delete_the_active_binding_late(it)
    it.oracle.guests.clear()
    assert it.send("bind", candidates=(it.on("b1"),))
    it.oracle.told(it.send("commit"), CPU)


@scripted
def test_a_late_create_leaves_no_twin_of_a_port_that_its_user_has_deleted(it):
    held = it.world.hold_back("create_port")
    port = it.boot()
    it.world.remove_port(port.id)
    it.oracle.lose(port.id)
    assert held[0].run().device_id == port.device_id


@scripted
def test_an_address_chosen_after_prepare_outlives_a_failed_bind(it):
    net = it.world.add_routed_network(
        it.project, {"rack-a": ["10.1.0.0/24"], "rack-b": ["10.2.0.0/24"]}
    )
    port = it.users_port(net)
    it.send("prepare", request=it.request(Nic(port_id=port.id)))
    port = it.world.edit_port(port.id, fixed_ips=(FixedIp(subnet_id=net.subnets[0].id),))
    it.oracle.choose(port.id, port.fixed_ips)
    it.world.kill_agent("a1")
    assert it.send("bind", candidates=(it.on("a1"), it.on("b1"), it.on("a2"))).host == "a2"
    it.send("abandon")


@scripted
def test_a_claim_that_replaced_the_callers_is_dropped_though_the_server_starts_afresh(it):
    it.send("prepare", request=it.request())
    it.world.kill_agent("a1")
    assert it.send("bind", candidates=(it.life.claim(it.on("a1")), it.on("a2"))).host == "a2"
    outage = it.world.refuse("allocation", times=1000)
    assert it.send("abandon").debts
    it.send("prepare", request=it.request())
    outage.cancel()
    it.send("abandon")


@scripted
def test_a_moves_claim_is_dropped_though_the_server_has_since_been_claimed_by_its_caller(it):
    it.boot()
    it.send("move", move=MoveRequest(hosts=("a2",)), finish=False)
    it.oracle.guests.clear()
    outage = it.world.refuse("allocation", times=1000)
    assert it.send("release").debts
    it.send("prepare", request=it.request())
    outage.cancel()
    held = it.world.allocation(it.life.consumer)
    it.world.placement().replace([replace(held, providers={})])
    it.send("bind", candidates=(it.life.claim(it.on("b1")),))
    it.oracle.told(it.send("commit"), CPU)


@scripted
def test_a_reschedule_claims_no_bandwidth_for_a_port_that_was_detached(it):
    policy = it.world.add_policy(1000)
    net = it.world.add_network(it.project, "10.1.0.0/24", physnet="fabric", qos_policy_id=policy)
    prepared = it.send("prepare", request=it.request(Nic(network_id=net.id)))
    it.send("bind", candidates=tuple(it.world.placement().candidates(CPU, prepared.constraints)))
    it.send("commit")
    it.send("detach", port_id=prepared.ports[0].port.id)
    it.oracle.told(it.send("reschedule"), CPU)


@scripted
def test_a_release_that_stalled_past_its_deadline_spares_the_next_server_of_that_name(it):
    episode = it.life.episode
    worker, now = episode.fleet.workers.pop(), episode.scheduler.now
    worker.frozen_until = now + 20
    call = Call(kind="release", server=it.life.server, caller=CALLER, key="old", deadline=now + 4)

    def serve():
        with pytest.raises(PortError, match="after its deadline"):
            worker.runner.submit(call, Context(request_id="req-old"))

    stalled = worker.submit(serve)
    episode.scheduler.sleep(5)
    assert episode.fleet.call(call, None).code is Code.DEADLINE_EXCEEDED
    it.boot()
    episode.scheduler.wait(stalled)


@scripted
def test_a_late_claim_of_an_earlier_server_does_not_displace_the_callers(it):
    late = it.world.hold_back("replace")
    it.oracle.expect_delays(it.life.server)
    it.boot()
    it.life.release()
    it.send("prepare", request=it.request())
    it.send("bind", candidates=(it.life.claim(it.on("b1")),))
    it.oracle.told(it.send("commit"), CPU)
    it.world.placement().replace([replace(it.world.allocation(it.life.consumer), providers={})])
    late[0].run()


def _lose_the_creates_reply_and(it: Script, meddle):
    def hook(call):
        meddle(call.run())
        raise PortError(Code.UNAVAILABLE, "No reply.")

    it.world.on("create_port", hook)
    return it.world.add_routed_network(
        it.project, {"rack-a": ["10.1.0.0/24"], "rack-b": ["10.2.0.0/24"]}
    )


@scripted
def test_a_port_that_was_taken_before_we_found_it_is_left_alone(it):
    def take(port):
        it.world.edit_port(port.id, device_id=STRANGER)
        it.oracle.lose(port.id)

    net = _lose_the_creates_reply_and(it, take)
    reply = it.send("allocate", request=it.request(Nic(network_id=net.id)))
    assert reply.ports[0].port.id not in it.oracle.lost
    it.oracle.told(reply, CPU)


@scripted
def test_an_address_chosen_before_we_found_the_port_stays(it):
    def choose(port):
        port = it.world.edit_port(port.id, fixed_ips=(FixedIp(subnet_id=net.subnets[1].id),))
        it.oracle.choose(port.id, port.fixed_ips)

    net = _lose_the_creates_reply_and(it, choose)
    reply = it.send("allocate", request=it.request(Nic(network_id=net.id), hosts=("a1", "b1")))
    assert reply.host == "b1"
    it.oracle.told(reply, CPU)


@scripted
def test_the_callers_claim_is_made_again_if_another_attempt_came_first(it):
    it.send("prepare", request=it.request())
    it.world.kill_agent("a1")
    assert it.send("bind", candidates=(it.on("a1"), it.life.claim(it.on("a2")))).host == "a2"
    it.oracle.told(it.send("commit"), CPU)


@scripted
def test_a_claim_that_a_late_write_has_just_wiped_is_not_taken_for_the_truth(it):
    it.oracle.expect_delays(it.life.server)
    it.boot()
    late = it.world.hold_back("replace")
    it.life.release()
    port = it.boot()
    it.world.before("ports_of", lambda _: late[0].run())
    it.oracle.guests.clear()
    it.oracle.told(it.send("detach", port_id=port.id), CPU)
