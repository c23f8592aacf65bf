"""Put our managers and a port service into each test. Only this module knows our internals."""

import functools
import inspect
import pkgutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from types import SimpleNamespace
from unittest import mock

import fixtures
from nova import context, service, test
from nova.conductor import api
from nova.tests.fixtures import CastAsCallFixture
from oslo_config import cfg

from flows.model.errors import Code, PortError
from orchestrator import conf as service_options
from orchestrator.clients import sessions
from orchestrator.conductor.queries import Queries
from orchestrator.conductor.worker import Worker
from orchestrator.conf import nova as nova_options
from orchestrator.nova import databases, internals, main, port_service, task_manager
from orchestrator.nova.boot import Boot
from orchestrator.nova.census import Census
from orchestrator.nova.fallbacks import Fallbacks
from orchestrator.nova.moves import Move
from orchestrator.nova.port_binding import PortBinder
from orchestrator.nova.request_threads import RequestThreads
from orchestrator.nova.rpc_clients import CURRENT
from orchestrator.periodic import Periodic
from orchestrator.rpc.endpoint import Endpoint
from orchestrator.store import schema
from orchestrator.store.database import Database
from tests.nova_suite import verdict
from tests.nova_suite.front import Front, Wrap

VERSION = metadata.version("nova")
COUNTS = Counter()


def install():
    """Change every later test. Returns the counts, which the caller clears between tests."""
    if reason := main.reason_to_run_stock(VERSION):
        raise SystemExit(reason)  # Checked once, because a test's mocks would fail this check.
    service.SERVICE_MANAGERS["nova-conductor"] = "orchestrator.nova.conductor.ConductorManager"
    service.SERVICE_MANAGERS["nova-compute"] = "orchestrator.nova.compute.ComputeManager"
    _remember_signatures()
    internals.Method.__call__ = _call_nova
    # Nova's fixture makes `target_cell` switch the cell of the whole process. Our sweep runs
    # beside the test, so it must keep the real function, which changes only its own context.
    databases.nova_context = _NovaContext()
    set_up = test.TestCase.setUp

    def set_up_with_drop_ins(case):
        set_up(case)
        case.useFixture(DropIns(case))

    test.TestCase.setUp = set_up_with_drop_ins
    return COUNTS


class _NovaContext:
    target_cell = staticmethod(context.target_cell)

    def __getattr__(self, name):
        return getattr(context, name)


class DropIns(fixtures.Fixture):
    def __init__(self, case):
        self._case, self._endpoint, self._lock = case, None, threading.Lock()

    def _setUp(self):
        self._threads = ThreadPoolExecutor(100)
        self.addCleanup(self._threads.shutdown)
        self._front = self.useFixture(Front(self._case))
        nova_options.register(port_service.CONF)  # Each test resets the defaults that this sets.
        self._case.flags(auth_type="password", group="neutron")
        # With two cells, Nova's fixture puts the conductor's row where the census cannot find it.
        self.useFixture(fixtures.MockPatchObject(Census, "service", "conductor"))
        for each in (
            (Census, "cells", lambda *_, **__: None),
            (sessions, "from_conf", lambda *_: self._front.adapters()),
            (port_service, "Sender", lambda *_: self._send),
            (Periodic, "every", self._until_test_ends),
            (CastAsCallFixture, "setUp", _run_requests_inline),
            (api.ComputeTaskAPI, "schedule_and_build_instances", _count_boots),
            (Boot, "_prepare", _count_prepared),
            (PortBinder, "_bind_and_commit", _count_bound),
            (Move, "_ask_service", _count_moves),
            (Fallbacks, "count", _count_fallbacks),
        ):
            self.useFixture(Wrap(*each))

    def _until_test_ends(self, every, periodic, *args):
        self.addCleanup(periodic.stop)
        every(periodic, *args)

    def _send(self, method, request_context, arguments, _seconds):
        """This stands for the message bus. The port service starts with the first call."""
        if self._front.ended:
            raise PortError(Code.UNAVAILABLE, "The test has ended.")
        with self._lock:
            self._endpoint = self._endpoint or self._start_port_service()
        # On the caller's thread, the endpoint would replace Nova's request context.
        call = self._threads.submit(self._endpoint.handle, method, request_context, arguments)
        return call.result()

    def _start_port_service(self):
        conf = cfg.ConfigOpts()
        service_options.register(conf)
        conf([], default_config_files=[], default_config_dirs=[])
        conf.set_override("check_ovn_controllers", False, "conductor")
        conf.set_override("cache_seconds", 0, "conductor")  # Tests edit the fixture as they go.
        name = "query_placement_for_routed_network_aggregates"
        conf.set_override(name, port_service.CONF.scheduler[name], "scheduler")
        database, now = Database("sqlite://"), time.time()
        _sqlite(_empty_ledger()).backup(_sqlite(database))
        with database.transaction() as connection:  # A new ledger would hold clean-up back.
            row = {"id": 1, "epoch": 1, "beats": 0, "seen_at": now, "serving_since": now - 86400}
            connection.execute(schema.service.insert().values(row))
        worker = Worker.from_conf(conf, database)
        worker.start()
        self.addCleanup(worker.stop)
        queries = Queries(database, worker.runner.system, conf.conductor.hold_seconds)
        return Endpoint(queries, lambda: worker)


@functools.cache
def _empty_ledger():
    (database := Database("sqlite://")).ensure_current()
    return database


def _sqlite(database):
    with database.engine.connect() as connection:
        return connection.connection.driver_connection


def _remember_signatures():
    """The drop-ins read a method's parameters at each call, but a test's mock has none."""
    signatures = {
        each.path: inspect.signature(pkgutil.resolve_name(each.path))
        for each in internals.EXPECTED
        if isinstance(each, internals.Method) and int(VERSION.partition(".")[0]) in each.releases
    }

    def arguments(method, *args, **kwargs):
        call = signatures[method.path].bind(None, *args, **kwargs)
        call.apply_defaults()
        return dict(list(call.arguments.items())[1:])

    internals.Method.arguments = arguments


def _call_nova(method, receiver, /, *args, call=internals.Method.__call__, **kwargs):
    """A test's mock of a method expects no `self`."""
    if isinstance(found := pkgutil.resolve_name(method.path), mock.NonCallableMock):
        return found(*args, **kwargs)
    return call(method, receiver, *args, **kwargs)


def _run_requests_inline(set_up, fixture):
    """With CastAsCallFixture, a test expects the conductor's work to end before the API answers."""
    set_up(fixture)
    fixture.useFixture(fixtures.MockPatchObject(RequestThreads, "start", lambda _, work: work()))
    # It expects a cold migration's error too, which we drop because nobody waits for a real cast.
    nothing = SimpleNamespace(ExpectedException=())
    fixture.useFixture(fixtures.MockPatchObject(task_manager, "oslo_messaging", nothing))


def _count_boots(cast, *args, **kwargs):
    call = inspect.signature(cast).bind(*args, **kwargs).arguments
    none = call["requested_networks"] and call["requested_networks"].no_allocate
    COUNTS[verdict.NO_NETWORK if none else verdict.BOOTS] += len(call["build_requests"])
    return cast(*args, **kwargs)


def _count_prepared(prepare, boot):
    """A boot that we refuse is on our path too. One that falls back has no hand-off."""
    COUNTS[verdict.PREPARED] += len(boot.builds)
    if not (hand_off := prepare(boot)):
        COUNTS[verdict.PREPARED] -= len(boot.builds)
    return hand_off


def _count_bound(bind, binder):
    bind(binder)
    COUNTS[verdict.BOUND] += not (binder._build.rescheduled or binder._direct)


def _count_moves(ask, *args):
    hand_off = ask(*args)
    COUNTS[verdict.MOVES] += bool(hand_off and hand_off.ports)
    return hand_off


def _count_fallbacks(count, counter, cause, servers=1):
    kind = verdict.MOVE_FALLBACK if isinstance(CURRENT.operation, Move) else verdict.BOOT_FALLBACK
    COUNTS[f"{kind}{getattr(cause, 'code', cause)}"] += servers
    count(counter, cause, servers)
