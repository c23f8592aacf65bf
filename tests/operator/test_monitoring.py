"""Notifications, metrics and the health probe of a serving worker."""

import contextlib
import http.client
import json
import logging
import queue
import re
import socket
import threading
import uuid
from dataclasses import replace
from pathlib import Path

import oslo_messaging
import pytest
from prometheus_client.parser import text_string_to_metric_families

from flows.model import Nic, Request
from flows.model.errors import Code, PortError
from orchestrator import service
from orchestrator.clients.cloud import Cloud
from orchestrator.conductor.queries import Queries
from orchestrator.conf.loading import Configuration
from orchestrator.monitoring.notifications import Notifications
from orchestrator.periodic import Periodic
from orchestrator.rpc.client import Client
from orchestrator.rpc.endpoint import Endpoint
from orchestrator.store.database import Database
from tests.fleet.rig import answer, answering, ended, tell
from tests.lifecycle.rig import eventually

SAMPLES = Path(__file__).parents[2] / "doc/samples"
DATA = "port_orchestrator_object.data"
PATIENCE = 60


class Served:
    def __init__(self, estate, conf, worker, port):
        self.estate, self.conf, self.worker, self.port = estate, conf, worker, port
        self.database = Database.from_conf(conf)
        endpoint = Endpoint(Queries(self.database, worker.runner.system), lambda: worker)
        self.client = Client(lambda *call: endpoint.handle(*call[:3]), "k8s")
        self.network, self.token = estate.routed(), estate.add_token(estate.project)

    def allocate(self, server="web", **fields):
        nics = (Nic(network_id=self.network.id),)
        request = Request(server=server, project_id=self.estate.project, nics=nics)
        return self.client.for_request(user_token=self.token).allocate(replace(request, **fields))

    def get(self, path):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def metrics(self):
        return {
            (
                sample.name.removeprefix("port_orchestrator_"),
                *(value for name, value in sample.labels.items() if not name.endswith("_name")),
            ): sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
        }


@pytest.fixture
def serve(estate, config, caplog):
    caplog.set_level(logging.INFO, service.__name__)
    with contextlib.ExitStack() as stack:

        def start(options="", nova=None):
            config.write_text(
                f"[DEFAULT]\ntransport_url = kombu+memory:///{uuid.uuid4()}\n{options}"
            )
            conf = Configuration("port-conductor", [f"--config-file={config}"])
            stack.callback((transport := conf.rpc_transport()).cleanup)
            pinged = nova and stack.enter_context(answering(transport, nova))
            worker = stack.enter_context(service.serving(conf, transport))
            port = re.search(r"on 127\.0\.0\.1 port (\d+)", caplog.text)
            served = Served(estate, conf, worker, port and int(port[1]))
            served.pinged = pinged
            stack.callback(served.database.close)
            return served

        yield start


def shape(value):
    if isinstance(value, dict):
        return {key: shape(each) for key, each in value.items()}
    return [shape(each) for each in value] if isinstance(value, list) else type(value)


def test_all_is_off_unless_configured(serve):
    served = serve()
    assert (served.worker.runner.observers, served.port) == ([], None)


def test_notifications_reach_the_bus_as_the_samples_show(serve):
    served = serve(
        "[oslo_messaging_notifications]\ndriver = messagingv2\ntransport_url = kombu+memory:///\n"
    )
    heard = queue.SimpleQueue()

    class Listener:
        def info(self, context, publisher_id, event_type, payload, metadata):
            heard.put({"priority": "INFO", "event_type": event_type, "payload": payload})

        def error(self, context, publisher_id, event_type, payload, metadata):
            heard.put({"priority": "ERROR", "event_type": event_type, "payload": payload})

    transport = oslo_messaging.get_notification_transport(served.conf)
    targets = [oslo_messaging.Target(topic="notifications")]
    listener = oslo_messaging.get_notification_listener(transport, targets, [Listener()])
    listener.start()
    try:
        done = served.allocate()
        with pytest.raises(PortError):
            served.allocate("db", resources={"VCPU": 1000})
        events = [heard.get(timeout=PATIENCE) for _ in range(4)]
    finally:
        listener.stop()
        listener.wait()
    by_name = {(each["payload"][DATA]["server"], each["event_type"]): each for each in events}
    for server, phase in (("web", "start"), ("web", "end"), ("db", "start"), ("db", "error")):
        event = by_name[server, f"port_orchestrator.allocate.{phase}"]
        sample = json.loads((SAMPLES / f"allocate-{phase}.json").read_text())
        assert shape(event["payload"]) == shape(sample["payload"])
        assert (event["priority"], event["event_type"]) == (
            sample["priority"],
            sample["event_type"],
        )
    ended = by_name["web", "port_orchestrator.allocate.end"]["payload"][DATA]
    assert (ended["host"], ended["ports"][0]["id"]) == (done.host, done.ports[0].port.id)
    assert served.token not in json.dumps(events)


def test_a_stuck_or_broken_bus_neither_blocks_nor_fails_an_operation(serve):
    served, entered, freed, sent = serve(), threading.Event(), threading.Event(), []

    def publish(event_type, payload):
        if not entered.is_set():
            entered.set()
            freed.wait()
            raise ConnectionError
        sent.append(event_type.removeprefix("port_orchestrator."))

    notifications = Notifications(publish, backlog=2)
    served.worker.runner.observers.append(notifications)
    served.allocate()
    assert entered.wait(PATIENCE)
    served.client.release("web")
    assert (sent, notifications.dropped) == ([], 1)
    freed.set()
    notifications.close(PATIENCE)
    assert (sent, notifications.dropped) == (["allocate.end", "release.start"], 2)


def test_portctl_alone_sends_no_notifications(estate, config, portctl, monkeypatch):
    config.write_text("[oslo_messaging_notifications]\ndriver = messagingv2\n")
    monkeypatch.setattr(oslo_messaging, "Notifier", lambda *_: pytest.fail("made a notifier"))
    network = estate.plain()
    ran = portctl("allocate", "web", "--project", estate.project, "--nic", f"net-id={network.id}")
    assert ran.status == 0, ran.err


def test_metrics(serve, estate):
    served = serve("[monitoring]\nport = 0\n", answer())
    estate.kill_agent("a1")
    served.allocate(hosts=("a1", "a2", "b1"))
    served.client.reschedule("web")
    with pytest.raises(PortError):
        served.allocate("db", resources={"VCPU": 1000})
    estate.refuse("delete_port", Code.REJECTED, times=1000)
    served.client.release("web")
    tell(served.client, "history", operation=ended())
    tell(served.client, "fallback", reason="policy", servers=3)
    eventually(lambda: ("stage", "plain", "bind") in served.metrics())
    network = served.network
    expected = {
        ("operations_total", "allocate", "ok"): 1,
        ("operations_total", "allocate", "NO_VALID_HOST"): 1,
        ("reschedules_total", "caller"): 1,
        ("step_seconds_count", "commit"): 2,
        ("operations_total", "prepare", "NO_FREE_ADDRESS"): 1,
        ("fallbacks_total", "policy"): 3,
        ("debts",): 1,
        ("stage", "plain", "bind"): 1,
        ("stage", "plain", "create"): 0,
        ("free_addresses", network.id, "rack-a", network.segments[0].id): 253,
        ("free_addresses", network.id, "rack-b", network.segments[1].id): 252,
        ("source_up", "neutron"): 1,
    }
    found = served.metrics()
    assert {key: found.get(key) for key in expected} == expected
    assert found["reschedules_total", "BINDING_FAILED"] >= 1


def test_counters_start_at_zero_so_that_the_first_error_is_a_rise(serve):
    found = serve("[monitoring]\nport = 0\n").metrics()
    assert found["operations_total", "bind", "INTERNAL"] == 0
    assert found["operations_total", "settle", "ok"] == 0
    assert found["reschedules_total", "BINDING_FAILED"] == 0
    assert found["fallbacks_total", "unavailable"] == 0
    assert not [key for key in found if key[0] in ("stage", "stock_conductor")]


def test_without_neutron_the_worker_is_healthy_and_its_metrics_say_so(serve, estate):
    served = serve("[monitoring]\nport = 0\n")
    estate.refuse("GET")
    found = served.metrics()
    assert (found["source_up", "neutron"], found["source_up", "ledger"]) == (0, 1)
    assert (served.get("/healthz"), served.get("/other")[0]) == ((200, "ok\n"), 404)


def test_without_its_ledger_the_worker_is_not_healthy(serve):
    served = serve("[monitoring]\nport = 0\n")
    with served.database.transaction() as connection:
        for table in ("operations", "servers"):
            [name] = connection.exec_driver_sql(
                f"SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE '%{table}'"
            ).scalars()
            connection.exec_driver_sql(f"ALTER TABLE {name} RENAME TO lost_{name}")
    assert served.get("/healthz")[0] == 503
    assert served.metrics()["source_up", "ledger"] == 0


def test_a_taken_port_is_named(serve):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(PortError) as refused:
        serve(f"[monitoring]\nport = {taken.getsockname()[1]}\n")
    assert "[monitoring] cannot listen" in refused.value.message


def test_a_worker_asks_neutron_nothing_between_calls(serve, monkeypatch):
    """With OVN, a list of agents can make Neutron take a controller that lags for dead."""
    jobs, asked = [], []
    monkeypatch.setattr(Periodic, "every", lambda _, _seconds, job: jobs.append(job))
    serve().allocate()
    monkeypatch.setattr(Cloud, "network", lambda *_: asked.append("Neutron"))
    for job in jobs:
        job()
    assert jobs and not asked
