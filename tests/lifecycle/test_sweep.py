"""The real sweep and the real service, with Nova's databases as the test says."""

import math
from collections import Counter
from dataclasses import replace

import pytest

from flows.model import NOVA, Candidate, MoveKind, MoveRequest, Sighting, Stage
from flows.model.errors import Code, PortError
from orchestrator.nova import deletions
from orchestrator.nova.sweep import SECONDS, Sweep
from orchestrator.nova.verdicts import Compute, Finding, Instance, Phase
from tests.lifecycle.rig import MISSING, VCPU, Killed, die, eventually, refused
from tests.lifecycle.test_evidence import backup, listed


class Nova:
    def __init__(self, rig):
        self.rig, self.found = rig, {}
        self.compute, self.calls = Compute.IDLE, Counter()
        self.sweep = self.new_process()

    def new_process(self):
        client = self.rig.caller(NOVA)

        def send(method, *rest):
            self.calls[method] += 1
            return client.send(method, *rest)

        return Sweep(self, lambda: replace(client, send=send), 60, self.rig.clock.now).run

    def sweep_for(self, seconds, *others):
        for _ in range(int(seconds / SECONDS)):
            for sweep in (self.sweep, *others):
                sweep()
            self.rig.clock.sleep(SECONDS)

    def queued_for_delete(self, servers):
        return [server for server in servers if server in self.found]

    def compute_of(self, ours):
        return self.compute

    def ended_lately(self, limit):
        return list(self.found)

    def find(self, servers):
        return {server: self.found[server] for server in servers}

    def is_migrating(self, server):
        return False

    def stop_build(self, ours, error):
        return True

    def forget_ports(self, server):
        """There is no info cache."""

    def drop_allocation(self, server):
        self.rig.claim(server, Candidate(host="a1"))

    def shows(self, server, phase, host=None, ports=(), age=1000):
        seen = Sighting(host=host, ports=dict.fromkeys(ports, True), project_id=self.rig.project)
        instance = Instance(phase=phase, sighting=seen, unchanged_seconds=age)
        self.found[server] = Finding(instance=instance)

    def boot(self, *nics, **fields):
        client = self.rig.caller(NOVA)
        server = client.prepare(self.rig.request(*nics, **fields)).server
        client.bind(server, [self.rig.claim(server, self.rig.candidate("a1"))])
        return server, [each.port.id for each in client.commit(server).ports]


@pytest.mark.parametrize("stage", [Stage.CREATE, Stage.BIND])
def test_a_build_that_never_begins_is_stopped_and_freed(rig, stage):
    nova = Nova(rig)
    server, [port] = nova.boot(rig.plain(), max_stage=stage)
    for name in ("one", "two"):
        rig.world.edit_port(port, name=name)
    rig.wait(1000)
    nova.shows(server, Phase.WAITING)
    nova.sweep_for(15, nova.new_process())
    rig.assert_gone(server)


def overdue_build(rig, compute):
    nova = Nova(rig)
    server, _ = nova.boot(rig.plain())
    rig.wait(1000)
    nova.shows(server, Phase.WAITING)
    nova.compute = compute
    return nova, server


def test_a_build_in_the_queue_of_a_live_compute_waits_however_long(rig):
    nova, server = overdue_build(rig, Compute.WORKING)
    for compute, seconds in [(Compute.WORKING, 300), (Compute.IDLE, 6), (Compute.WORKING, 3)] * 2:
        nova.compute = compute  # Between two builds it seems idle.
        nova.sweep_for(seconds)
    assert len(rig.ports()) == 1 and rig.held(server) == {"a1": VCPU}
    assert nova.calls.keys() == {"review"}


def test_a_compute_counts_as_down_only_while_the_sweep_could_have_heard_it(rig):
    nova, server = overdue_build(rig, Compute.DOWN)
    nova.sweep_for(45)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(PortError):
        patch.setattr(nova, "find", unreachable)
        nova.sweep()
    nova.sweep_for(45)
    assert len(rig.ports()) == 1
    nova.sweep_for(21)
    rig.assert_gone(server)


def unreachable(*_):
    raise PortError(Code.UNAVAILABLE, "It does not answer.")


def deleted_servers(nova, count):
    network = nova.rig.plain()
    for _ in range(count):
        nova.found[nova.boot(network)[0]] = Finding(deleted=True)


def test_one_process_releases_each_deleted_server_however_slow_the_releases_are(rig):
    nova = Nova(rig)
    deleted_servers(nova, 20)
    others = [nova.new_process() for _ in range(3)]

    def slowly(server):
        rig.clock.sleep(2)
        for sweep in others:
            sweep()

    nova.drop_allocation = slowly
    nova.sweep_for(15)
    assert rig.ports() == []
    assert (nova.calls["permit_cleanup"], nova.calls["release"]) == (20, 20)


def test_another_process_takes_the_servers_of_one_that_died(rig):
    nova = Nova(rig)
    deleted_servers(nova, 2)
    rig.clock.sleep(100_000)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(nova, "drop_allocation", die)
        nova.new_process()()
    nova.ended_lately = lambda limit: []
    nova.sweep_for(24)
    assert rig.ports() == []


def test_a_server_that_cannot_be_freed_is_tried_ever_more_rarely_by_one_process(rig):
    nova = Nova(rig)
    deleted_servers(nova, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nova, "drop_allocation", unreachable)
        nova.sweep_for(600, nova.new_process())
    assert nova.calls["permit_cleanup"] < 40
    nova.sweep_for(36)
    assert rig.ports() == []


def test_a_stale_info_cache_is_followed_ever_more_rarely(rig):
    nova = Nova(rig)
    server, ports = nova.boot(rig.plain())
    nova.shows(server, Phase.AT_REST, "a1", [*ports, MISSING])
    nova.ended_lately = lambda limit: []
    nova.sweep_for(600)
    assert 0 < nova.calls["follow"] < 20


def test_a_server_that_has_run_keeps_its_port_when_novas_database_goes_back(rig):
    nova = Nova(rig)
    server, ports = nova.boot(rig.plain())
    nova.shows(server, Phase.AT_REST, "a1", ports)
    nova.sweep()
    rig.wait(1000)
    nova.shows(server, Phase.WAITING)
    nova.sweep()
    assert [port.id for port in rig.ports()] == ports and rig.held(server) == {"a1": VCPU}
    assert "may have run" in listed(rig, server).undecided


def test_a_server_with_no_port_keeps_its_allocation_when_novas_database_goes_back(rig):
    nova = Nova(rig)
    server, _ = nova.boot(mode="none")
    rig.wait(1000)
    nova.shows(server, Phase.WAITING)
    nova.sweep_for(15)
    assert rig.held(server) == {"a1": VCPU} and listed(rig, server).undecided


def test_a_port_in_use_is_not_taken_back_to_an_old_host_when_all_databases_are_restored(rig):
    nova = Nova(rig)
    server, [port] = nova.boot(rig.plain())
    seen = Sighting(host="a1", ports={port: True})
    rig.caller(NOVA).prepare_move(server, MoveRequest(kind=MoveKind.LIVE), seen)
    restore = backup(rig)
    rig.wait(500)
    rig.world.edit_port(port, host="b1")
    rig.world.touch(port, status="ACTIVE")
    restore()
    nova.shows(server, Phase.AT_REST, "a2", [port], age=550)
    nova.sweep()
    assert (rig.world.port(port).host, listed(rig, server).move_id) == ("b1", None)


def test_while_paused_the_sweep_frees_no_deleted_server_and_pays_no_debt(rig):
    nova = Nova(rig)
    deleted, _ = nova.boot(rig.plain())
    lapsed = rig.caller(NOVA).prepare(rig.request(rig.plain())).server
    rig.world.refuse("delete_port", times=math.inf)
    rig.wait(31)
    rig.world.heal()
    rig.client.pause_cleanup()
    rig.wait(40)
    nova.found[deleted] = Finding(deleted=True)
    nova.shows(lapsed, Phase.AT_REST, "a1")
    nova.sweep()
    assert len(rig.ports()) == 2
    rig.client.resume_cleanup()
    nova.sweep()
    rig.wait(40)
    rig.assert_gone(deleted)


def test_f35_a_server_that_is_deleted_while_it_is_scheduled_is_freed_under_its_hold(rig):
    nova, client, network = Nova(rig), rig.caller(NOVA), rig.plain()
    deleted, unproven, alive = (client.prepare(rig.request(network)) for _ in range(3))
    with deletions.watching(nova, client, [each.server for each in (deleted, unproven, alive)]):
        nova.found = {deleted.server: Finding(deleted=True), unproven.server: Finding()}
        eventually(lambda: len(list(client.list_servers())) == 2)
    eventually(lambda: len(rig.ports()) == 2)
    assert {port.id for port in rig.ports()} == {e.ports[0].port.id for e in (unproven, alive)}


def test_the_fault_of_a_boot_whose_conductor_died_in_prepare_says_so(rig):
    nova, client, faults = Nova(rig), rig.caller(NOVA), []
    request = rig.request(rig.plain())
    rig.world.before("networks", lambda _: client.cancel_operation(running(client).id))
    with refused(Code.CANCELLED):
        client.prepare(request)
    nova.found[request.server] = Finding(requested=True)
    nova.stop_build = lambda ours, error: faults.append(error.message) or True
    rig.wait(40)
    nova.sweep_for(6)
    assert faults == [f"The service that was building server {request.server} stopped answering."]


def running(client):
    return client.list_operations(running=True)[0]
