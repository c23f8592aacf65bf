"""Observe mode records stock Nova's boots, and `portctl report` compares them with ours."""

import time
from dataclasses import replace

import pytest

from flows.model import Nic, Request, Rights
from orchestrator.clients.servers import Server
from orchestrator.monitoring.observing.messages import Moment, Seen
from orchestrator.store import observations
from tests.doubles.builder import Sub
from tests.fleet.rig import tell
from tests.lifecycle.rig import MISSING

NOTHING = {
    **dict.fromkeys(["builds_in_full_rack", "builds_in_wrong_rack", "builds_on_dead_agent"], 0),
    **dict.fromkeys(["ports_remade", "guarantees_unclaimed", "refused_early"], 0),
    **dict.fromkeys(["left_to_nova", "not_judged"], 0),
    **dict.fromkeys(["ports_leaked", "wrongly_refused"], []),
}
FULL = [Sub("10.1.0.0/24", size=0)]


class Stock:
    """Tells the service what a conductor would see of stock Nova's boots."""

    def __init__(self, estate, client):
        self.estate, self.client = estate, client

    def tell(self, moment, *servers, **fields):
        calls = len(self.estate.calls)
        tell(self.client, "observe", seen=Seen(moment=moment, servers=servers, **fields))
        assert not [each for each in self.estate.calls[calls:] if each.write]

    def request(self, *nics, server=None, **fields):
        server = server or self.estate.state.new_id()
        request = Request(
            server=server,
            project_id=self.estate.project,
            nics=tuple(each if isinstance(each, Nic) else Nic(network_id=each.id) for each in nics),
            rights=Rights(any_network=True, roles=("member", "reader")),
        )
        self.tell(Moment.REQUESTED, server, request=replace(request, **fields))
        return server

    def boot(self, *nics, fails_on=(), served=True, **fields):
        server = self.request(*nics, **fields)
        for host in fails_on:
            self.tell(Moment.CLAIMED, server, host=host)
            aborts = host == fails_on[-1] and not served  # Nova has cleared the host by then.
            self.tell(Moment.FAILED, server, host="" if aborts else host)
        if served:
            self.tell(Moment.CLAIMED, server, host="b2")
            self.tell(Moment.SERVED, server)
        return server


@pytest.fixture
def stock(estate, conductor):
    return Stock(estate, conductor)


@pytest.fixture
def findings(portctl):
    def read(*words, status=0):
        ran = portctl("report", *words)
        assert ran.status == status, ran.err
        return {key: value for key, value in ran.rows.items() if NOTHING.get(key, value) != value}

    return read


def test_ordinary_boots_raise_no_alarm_and_leave_no_record(estate, stock, portctl, findings):
    stock.boot(estate.plain(), estate.routed())
    stock.boot(Nic(port_id=estate.add_port(estate.project, estate.plain()).id))
    stock.boot(estate.plain(), served=False)
    stock.tell(Moment.SERVED, "a-server-that-was-not-observed")
    counts = portctl("report").rows
    assert (counts["boots"], counts["served"], findings()) == (3, 2, {})
    assert not list(stock.client.list_servers()) and stock.client.list_operations() == []


def test_each_wasted_build_gets_its_cause(estate, stock, findings):
    stock.boot(estate.routed(a=FULL), fails_on=["a1", "a2"])
    fixed = Nic(network_id=estate.routed().id, fixed_ips=("10.2.0.20",))
    stock.boot(fixed, fails_on=["a1"], served=False)
    estate.kill_agent("b1")
    stock.boot(estate.plain(), estate.plain(), fails_on=["b1", "a1"])
    assert findings() == {
        "builds_in_full_rack": 2,
        "builds_in_wrong_rack": 1,
        "builds_on_dead_agent": 1,
        "ports_remade": 2 + 2 * 2,
    }


def test_a_repeated_call_and_a_failed_claim_count_nothing(estate, stock, findings):
    server = stock.boot(estate.routed(a=FULL), fails_on=["a1", "a1"])
    stock.tell(Moment.FAILED, server, host="b1")
    assert findings() == {"builds_in_full_rack": 1, "ports_remade": 1}


def test_a_refusal_is_an_alarm_only_if_nova_served_the_boot(estate, stock, portctl, findings):
    network = estate.routed(a=FULL, b=(), name="tight")
    stock.boot(network, fails_on=["a1"], served=False)
    assert findings() == {"refused_early": 1, "builds_in_full_rack": 1}
    told, untold = stock.boot(network), stock.boot(network, served=False)
    estate.launch(untold)
    refused = findings(status=1)["wrongly_refused"]
    assert {each["server"] for each in refused} == {told, untold}
    assert "tight" in refused[0]["reason"] and told in portctl("report", format="table").out


def test_novas_own_work_on_a_boot_is_not_taken_for_a_reason_to_refuse_it(estate, stock, findings):
    server, port = estate.boot("a1", estate.plain())
    stock.boot(Nic(port_id=port), server=server)
    gone = Request(server="gone", project_id=estate.project, nics=(Nic(port_id=MISSING),))
    stock.tell(Moment.REQUESTED, "gone", request=gone, at=time.time() - 60)
    stock.tell(Moment.SERVED, "gone")
    assert findings() == {"not_judged": 2}


def test_what_we_would_leave_to_nova_and_an_unclaimed_guarantee(estate, stock, findings):
    stock.boot(estate.plain(), security_groups=("unknown",))
    stock.boot(estate.guaranteed())
    stock.boot(Nic(port_id=estate.add_port(estate.project, estate.guaranteed()).id))
    assert findings() == {"left_to_nova": 1, "guarantees_unclaimed": 1}


def test_only_ports_of_observed_servers_that_cannot_use_them_are_leaks(estate, stock, findings):
    network = estate.plain()
    boots = dict(estate.boot("a1", network) for _ in range(6))
    running, broken, deleted, archived, failed, unobserved = boots
    for server in (running, broken, deleted, archived, failed):
        stock.request(network, server=server)
    estate.become(broken, state="error")
    estate.servers[failed] = Server(id=failed, state="error")
    for server in (deleted, archived, unobserved):
        estate.delete(server)
    del estate.deleted[archived]
    leaks = {each["server"]: each["port"] for each in findings()["ports_leaked"]}
    assert leaks == {server: boots[server] for server in (deleted, archived, failed)}


def test_nothing_is_called_a_leak_while_a_cell_is_down(estate, stock, portctl):
    stock.request(estate.plain(), server=estate.boot("a1", estate.plain())[0])
    estate.lost_cell.add("a1")
    ran = portctl("report")
    assert (ran.status, ran.out) == (3, "")


def test_since_paging_and_purge(estate, stock, portctl, monkeypatch):
    monkeypatch.setattr(observations, "PAGE", 2)
    network = estate.plain()
    for _ in range(5):
        stock.boot(network, fails_on=["a1"])
    assert portctl("report", "--since", "1h").rows["ports_remade"] == 5
    tomorrow = time.strftime("%Y-%m-%d", time.gmtime(time.time() + 86400 * 2))
    later = portctl("report", "--since", tomorrow)
    assert later.rows["boots"] == 0 and "No boot was observed" in later.err
    assert portctl("report", "--since", "last week").status == 2
    assert portctl("db", "purge", "--before", tomorrow).status == 0
    assert portctl("report").rows["boots"] == 0


def test_a_guarantee_that_no_host_has_free_is_a_refusal(estate, stock, findings):
    server = stock.boot(estate.plain(physnet="fabric", qos_policy_id=estate.add_policy(10**9)))
    assert server in str(findings(status=1)["wrongly_refused"])


def test_a_guarantee_that_no_host_reports_is_no_gain(estate, stock, findings):
    stock.boot(estate.plain(qos_policy_id=estate.add_policy(1000)))
    found = findings()
    assert found["left_to_nova"] == 1 and "guarantees_unclaimed" not in found
