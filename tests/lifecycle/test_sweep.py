"""The real sweep and the real service, with Nova's databases as the test says."""

import math

import pytest

from flows.model import NOVA, Candidate, MoveKind, MoveRequest, Sighting, Stage
from orchestrator.nova.sweep import Sweep
from orchestrator.nova.verdicts import Finding, Instance, Phase
from tests.lifecycle.rig import VCPU
from tests.lifecycle.test_evidence import backup, listed


class Nova:
    def __init__(self, rig):
        self.rig, self.found = rig, {}
        self.sweep = Sweep(self, lambda: rig.caller(NOVA), 60).run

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
    nova.sweep()
    rig.assert_gone(server)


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
    nova.sweep()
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
