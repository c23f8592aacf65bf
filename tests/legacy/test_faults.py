"""What needs the double's hooks, or no service at all."""

import logging
import threading
import uuid
from dataclasses import replace

import pytest
from oslo_config import cfg

from flows.model import MoveRequest, Nic, Sighting, State
from flows.model.errors import Code
from orchestrator import conf as options
from orchestrator.clients import nova_network
from orchestrator.rpc.local import local_client
from tests.legacy.conftest import addresses
from tests.legacy.double import refusal
from tests.legacy.test_lifecycle import refused

ID = str(uuid.UUID(int=1))


def fail(run):
    raise refusal("DBError")


def keep_failing(cell, method):
    def again(run):
        cell.hooks[method] = again
        fail(run)

    cell.hooks[method] = again


def test_none_calls_nothing(rig):
    given = rig.client.allocate(replace(rig.request(mode="none"), server="not-an-instance"))
    assert (given.state, given.host, given.ports) == (State.COMMITTED, "a1", ())
    assert rig.finish(given).ports == ()
    rig.client.release(given.server)
    assert rig.cell.calls == []


def test_what_needs_neutron_is_refused_before_any_write(rig):
    nic = Nic(network_id=ID)
    for request in (
        rig.request(Nic(port_id=ID)),
        rig.request(replace(nic, subnet_id=ID)),
        rig.request(replace(nic, fixed_ips=("10.0.0.2", "10.0.0.3"))),
        rig.request(replace(nic, fixed_ips=("fd00::2",))),
        rig.request(nic, nic),
        rig.request(nic, security_groups=("web",)),
        replace(rig.request(nic), server="web-1"),
    ):
        for call in (rig.client.prepare, rig.client.allocate):
            error = refused(call, request)
            assert error.code is Code.UNSUPPORTED and "needs Neutron" in error.message
        assert "needs Neutron" in rig.client.dry_run(request).refusal
    assert (rig.cell.calls, rig.world.writes, list(rig.client.list_servers())) == ([], [], [])

    given = rig.client.allocate(rig.request(rig.network()[0]))
    for call, *arguments in (
        (rig.client.move, MoveRequest()),
        (rig.client.prepare_move, MoveRequest()),
        (rig.client.attach, nic),
        (rig.client.detach, ID),
        (rig.client.follow, Sighting(host="a2", ports={})),
    ):
        assert refused(call, given.server, *arguments).code is Code.UNSUPPORTED
    assert rig.client.show(given.server) == given


def test_a_dry_run_names_the_host_and_writes_nothing(rig):
    assert rig.client.dry_run(rig.request(ID)).hand_off.host == "a1"
    assert (rig.cell.calls, rig.world.writes) == ([], [])


def test_the_ledger_has_the_host_before_the_call(rig):
    request, seen = rig.request(rig.network()[0]), []

    def look(run):
        seen.append(rig.worker.runner.ledger.get(request.server).allotment.host)
        return run()

    rig.cell.hooks["allocate_for_instance"] = look
    rig.client.allocate(request)
    assert seen == ["a1"]


def test_a_deallocation_that_fails_is_a_debt(rig):
    given = rig.client.allocate(rig.request(rig.network()[0]))
    keep_failing(rig.cell, "deallocate_for_instance")
    (debt,) = rig.client.release(given.server).debts
    assert "nova-network" in debt.subject and rig.client.recover().owed == 1
    rig.cell.hooks.clear()
    assert rig.client.recover().owed == 0
    assert not rig.cell.addresses(given.server)


def test_an_old_debt_spares_the_new_addresses(rig):
    given = rig.client.allocate(rig.request(rig.network()[0]))
    rig.cell.hooks["deallocate_for_instance"] = fail
    moved = rig.client.reschedule(given.server)
    assert moved.host == "a2" and moved.debts
    assert rig.client.recover().owed == 0
    assert rig.cell.addresses(given.server) == addresses(moved) != []


def test_a_call_that_times_out_is_not_repeated(rig):
    request, done, answer = rig.request(rig.network()[0]), threading.Event(), threading.Event()
    rig.set(timeout=0.1)

    def keep_silent(run):
        run()
        done.set()
        answer.wait(60)

    def hold_up_the_next_read(run):
        rig.cell.hooks["get_instance_nw_info"] = lambda run: done.wait(60) and run()
        return run()

    rig.cell.hooks["get_instance_nw_info"] = hold_up_the_next_read
    rig.cell.hooks["allocate_for_instance"] = keep_silent
    try:
        given = rig.client.allocate(replace(request, hosts=("a1",)))
    finally:
        answer.set()
    assert rig.cell.calls.count("allocate_for_instance") == 1
    assert rig.cell.addresses(given.server) == addresses(given) != []


def test_multi_host_passes_over_a_host_whose_service_is_down(rig, monkeypatch):
    def client(host, *, on_host, timeout, patient=rig.cells.client):
        return patient(host, on_host=on_host, timeout=0.1 if host == "a1" else timeout)

    monkeypatch.setattr(rig.cells, "client", client)
    rig.set(multi_host=True)
    given = rig.client.allocate(rig.request(rig.network()[0]))  # Only a2 has a nova-network.
    assert (given.host, given.debts) == ("a2", ())
    assert rig.cell.calls == ["get_instance_nw_info", "allocate_for_instance"]


@pytest.mark.parametrize("then", ["release", "finish"])
def test_what_a_failed_compute_leaves_is_released_or_completed(rig, then):
    rig.conf.set_override("rpc_pin", "0", "upgrade")
    (roomy, _), (full, _) = rig.network(), rig.network(30)
    first = rig.finish(rig.client.allocate(rig.request(full)))
    given = rig.client.allocate(rig.request(roomy, full))
    assert refused(rig.finish, given).code is Code.SEGMENT_EXHAUSTED
    assert "deallocate_for_instance" not in rig.cell.calls
    if then == "release":
        rig.client.release(given.server)
        assert not rig.cell.addresses(given.server)
    else:
        rig.client.release(first.server)
        assert len(addresses(rig.finish(given))) == len(rig.cell.addresses(given.server)) == 2


def test_a_malformed_reply_is_an_error(rig):
    rig.cell.hooks["allocate_for_instance"] = lambda run: [{"id": run()[0]["id"]}]
    request = rig.request(rig.network()[0])
    assert refused(rig.client.allocate, request).code is Code.REJECTED
    assert not rig.cell.addresses(request.server)


def configured(**values) -> cfg.ConfigOpts:
    conf = cfg.ConfigOpts()
    options.register(conf)
    conf([], default_config_files=[])
    for name, value in values.items():
        conf.set_override(name, value, "nova_network")
    return conf


def test_it_needs_no_credentials_and_warns_once(rig, monkeypatch, caplog):
    monkeypatch.undo()  # The real `Cloud`, which has no account.
    nova_network._warn_once.cache_clear()
    conf = configured(transport_url=rig.cell.url, exchange=rig.cell.exchange)
    conf.set_override("backend", "nova-network", "conductor")
    conf.set_override("connection", "sqlite://", "database")
    network, _ = rig.network()
    caplog.clear()
    for _ in range(2):
        with local_client(conf, "test") as client:
            request = replace(rig.request(network), resources={})
            assert client.allocate(request).ports
            assert client.reschedule(request.server).host == "a2"
            assert not client.release(request.server).debts
    warnings = [
        each.message
        for each in caplog.records
        if each.levelno >= logging.WARNING and each.name.startswith("orchestrator")
    ]
    assert len(warnings) == 1 and "deprecated" in warnings[0]


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"cell": ["rabbit://nova:secret@127.0.0.1/"]},
        {"cell": ["a* b*"]},
        {"transport_url": "secret"},
        {"transport_url": "nothing://nova:secret@127.0.0.1/"},
    ],
)
def test_bad_options_are_named_without_the_password(values):
    error = refused(nova_network.Cells, configured(**values))
    assert error.code is Code.MISCONFIGURED
    assert "[nova_network]" in error.message and "secret" not in error.message + error.detail
