"""Put our managers into each test. Only this module knows our internals."""

import inspect
import pkgutil
from collections import Counter
from importlib import metadata
from types import SimpleNamespace
from unittest import mock

import fixtures
from nova import baserpc, context, service, test
from nova.conductor import api
from nova.tests.fixtures import CastAsCallFixture
from oslo_service import _options as service_options

from orchestrator.clients import sessions
from orchestrator.conf import nova as nova_options
from orchestrator.monitoring.nova import Conductor
from orchestrator.nova import census, internals, main, services
from orchestrator.nova.conductor import manager, task_manager
from orchestrator.nova.conductor.binding import PortBinder
from orchestrator.nova.conductor.boot import Boot
from orchestrator.nova.conductor.moves import Move
from orchestrator.nova.conductor.request_threads import RequestThreads
from orchestrator.nova.conductor.rpc_clients import CURRENT
from orchestrator.nova.listener import Listener
from orchestrator.nova.ports import Ports
from orchestrator.nova.sweep import boots, cleaning, stopping
from orchestrator.periodic import Periodic
from tests.nova_suite import verdict
from tests.nova_suite.front import Front, Wrap

VERSION = metadata.version("nova")
COUNTS = Counter()


def install():
    """Change every later test. Returns the counts, which the caller clears between tests."""
    if reason := main.reason_to_run_stock(VERSION):
        raise SystemExit(reason)  # Checked once, because a test's mocks would fail this check.
    service.SERVICE_MANAGERS["nova-conductor"] = (
        "orchestrator.nova.conductor.manager.ConductorManager"
    )
    service.SERVICE_MANAGERS["nova-compute"] = "orchestrator.nova.compute.manager.ComputeManager"
    _remember_signatures()
    internals.Method.__call__ = _call_nova
    # Nova's fixture makes `target_cell` switch the cell of the whole process. Our sweep runs
    # beside the test, so it must keep the real function, which changes only its own context.
    for module in (boots, census, cleaning, stopping):
        module.nova_context = _NovaContext()
    manager.CACHE_SECONDS = 0  # Tests edit their Neutron as they go.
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
        self._case = case

    def _setUp(self):
        front = self.useFixture(Front(self._case))
        nova_options.register(services.CONF)  # Each test resets the defaults that this sets.
        services.CONF.register_opts(service_options.service_opts)  # Nova's launcher would.
        self._case.flags(auth_type="password", group="neutron")
        self.useFixture(fixtures.MockPatchObject(baserpc, "BaseRPCAPI", baserpc.BaseRPCAPI))
        for each in (
            (census.Census, "_list_conductors", _list_only_this_conductor),
            (sessions, "from_conf", lambda *_: front.adapters()),
            (Listener, "tell", lambda *_: None),
            (Periodic, "every", self._until_test_ends),
            (CastAsCallFixture, "setUp", _run_requests_inline),
            (api.ComputeTaskAPI, "schedule_and_build_instances", _count_boots),
            (Boot, "_prepare", _count_prepared),
            (PortBinder, "_commit", _count_bound),
            (Ports, "prepare_move", _count_moves),
            (Listener, "count_fallback", _count_fallbacks),
        ):
            self.useFixture(Wrap(*each))

    def _until_test_ends(self, every, periodic, *args):
        self.addCleanup(periodic.stop)
        every(periodic, *args)


def _list_only_this_conductor(list_conductors, found):
    """With two cells, Nova's fixture puts the conductor's row in a database that is no cell's."""
    found.conductors = {}
    list_conductors(found)
    row = Conductor(id=found.service, host="conductor", cell="cell1", up=True, heartbeat_at=0)
    found.conductors, found._cell_of[row.id] = {row.id: row}, next(iter(found.cells.values()))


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


def _count_prepared(prepare, boot, spec):
    """A boot that we refuse is on our path too. One that falls back has no hand-off."""
    COUNTS[verdict.PREPARED] += len(boot.builds)
    if not (hand_off := prepare(boot, spec)):
        COUNTS[verdict.PREPARED] -= len(boot.builds)
    return hand_off


def _count_bound(commit, binder, result):
    commit(binder, result)
    COUNTS[verdict.BOUND] += not binder._build.rescheduled


def _count_moves(prepare, *args):
    hand_off = prepare(*args)
    COUNTS[verdict.MOVES] += bool(hand_off.ports)
    return hand_off


def _count_fallbacks(count, counter, cause, servers=1):
    kind = verdict.MOVE_FALLBACK if isinstance(CURRENT.operation, Move) else verdict.BOOT_FALLBACK
    COUNTS[f"{kind}{getattr(cause, 'code', cause)}"] += servers
    count(counter, cause, servers)
