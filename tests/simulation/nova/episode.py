"""One seed of Nova with the drop-in, from an empty cloud to one at rest."""

import contextlib
import itertools
import sys
import traceback
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from unittest import mock

import greenlet
from nova import exception
from nova.compute import rpcapi
from nova.conductor import manager
from nova.scheduler.client import query

from flows.model.errors import PortError
from orchestrator.clients import inventory
from orchestrator.nova import build_failure, census, internals, marks, ports, translate, vifs
from orchestrator.nova.conductor import (
    binding,
    boot,
    rpc_clients,
    scheduling,
    shortage,
    spilling,
    task_manager,
)
from orchestrator.nova.sweep import boots, changes, cleaning, rows, stopping
from tests.doubles.neutron import Neutron
from tests.doubles.state import PortRow
from tests.simulation.faults import LATEST
from tests.simulation.nova import stock
from tests.simulation.nova.conductors import Conductors, context_of
from tests.simulation.nova.database import START, Database
from tests.simulation.nova.users import Life, repair
from tests.simulation.oracle import Oracle, Violation
from tests.simulation.processes import Process
from tests.simulation.scene import Scene
from tests.simulation.stage import Stage

QUERIES = (
    "read changes with_ports_left waiting_for_build being_scheduled deleted_before_scheduling "
    "cells_of"
)


class NovaEpisode(Stage):
    def __init__(self, seed, *, servers=4, steps=12, tracing=False):
        super().__init__(seed, tracing=tracing)
        self._servers, self._steps = servers, steps
        self.oracle, self.database = Oracle(self), Database(self)
        self.scene = Scene(self)
        self.world.project = self.scene.project
        self.stock, self.conductors = stock.Stock(self), Conductors(self)

    def run(self):
        with contextlib.ExitStack() as stack:
            for owner, name, value in self._replacements():
                stack.enter_context(mock.patch.object(owner, name, value, create=owner is Neutron))
            self.play(self._main)
        return self

    def _main(self):
        scheduler = self.scheduler
        lives = [partial(Life(self).lead, self._steps) for _ in range(self._servers)]
        for task in [scheduler.spawn(each) for each in lives]:
            while not task.done:
                self.conductors.look_after()
                scheduler.wait(task, 5)
        self.log("the faults stop")
        self.faults.stop()
        self.meddling = 0
        self.scene.calm()
        self._rest(LATEST + 5)
        while scheduler.tasks.keys() - self._idle():
            self._rest(20)
        self._rest(35)
        self.oracle.judge_ports_at_rest()  # The sweep alone has freed them.
        # If two services are wrong at once, only an operator can tell which.
        for server, reviewed in itertools.product(self.database.rows, (False, True, True)):
            if not self.oracle.is_well(server):
                command = partial(repair, self, server, reviewed=reviewed)
                scheduler.wait(Process(self, "portctl").submit(command))
        self.oracle.judge_guests_at_rest()
        self.oracle.judge_allocations_at_rest()

    def _rest(self, seconds):
        self.conductors.look_after()
        self.scheduler.sleep(seconds)

    def _idle(self):
        """This task, and the loops of a sweep that is not frozen."""
        sweeper = self.conductors.sweeper
        loops = {
            task
            for task in self.scheduler.tasks
            if task.owner is sweeper and task.function.func == sweeper._repeat
        }
        return {
            greenlet.getcurrent(),
            *(loops if sweeper.frozen_until < self.scheduler.now else ()),
        }

    def _warn(self, message, *args, **_options):
        """The drop-in catches every exception in some places, and only logs it."""
        self.log(f"WARNING {message % args}")
        if not isinstance(sys.exc_info()[1], PortError | exception.NovaException | None):
            self.scheduler.fail(Violation("the engine has no defect", traceback.format_exc()))

    def _replacements(self):
        """Each place where the drop-in reaches Nova's own code, its objects, or the real time."""
        db, nova, scheduler = self.database, self.stock, self.scheduler
        nothing = lambda *_args, **_kwargs: None  # noqa: E731
        clock = SimpleNamespace(time=lambda: scheduler.now, monotonic=lambda: scheduler.now)
        objects = SimpleNamespace(
            BuildRequest=db.build_request,
            ComputeNode=SimpleNamespace(get_by_uuid=lambda *_: SimpleNamespace(hypervisor_type="")),
            Instance=SimpleNamespace(get_by_uuid=db.instance),
            InstanceActionEvent=SimpleNamespace(
                event_start=nothing, event_finish_with_failure=nothing
            ),
            VirtualInterfaceList=SimpleNamespace(get_by_instance_uuid=lambda *_: []),
        )
        contexts = SimpleNamespace(
            get_admin_context=lambda: context_of(None),
            target_cell=lambda context, _cell: contextlib.nullcontext(context),
        )
        scheduler_utils = SimpleNamespace(
            claim_resources=lambda *args: nova.claim(args[3], args[4]),
            populate_filter_properties=stock.note_host,
            fill_provider_mapping=nothing,
        )
        current, tasks = _PerTask(), manager.ComputeTaskManager
        for module in ports, inventory, boot, boots, changes, cleaning:
            yield module, "RealSystem", lambda *_: scheduler.owner
        for module in boot, binding, build_failure, cleaning, vifs:
            yield module, "objects", objects
        for module in binding, boot, boots, changes:
            yield module, "LOG", SimpleNamespace(info=nothing, warning=self._warn)
        for name in QUERIES.split():
            yield rows, name, getattr(db, name)
        yield from (
            (tasks, "report_client", None),
            (ports, "time", clock),
            (changes, "time", clock),
            (rows.timeutils, "utcnow", db.utcnow),
            (boot, "ThreadPoolExecutor", lambda *_, **__: _Pool(scheduler)),
            (rpc_clients, "CURRENT", current),
            (task_manager, "CURRENT", current),
            (boots, "nova_context", contexts),
            (cleaning, "nova_context", contexts),
            (cleaning, "Ports", _ports_of_the_sweep),
            (census, "in_cell", lambda _cell, read: read(None)),
            (marks, "replace_owner", db.replace_owner),
            (stopping, "stop_build", nova.stop_build),
            (Neutron, "find_ports", _find_ports),
            (Neutron, "changed_since", _changed_since),
            (PortRow, "clock", staticmethod(lambda: self.scheduler.now)),
            (vifs, "network_info", _network_info),
            (vifs, "save_info_cache", db.save_info_cache),
            (vifs, "create_virtual_interfaces", nothing),
            (translate, "request", lambda _context, instance, *_, **__: instance.request),
            (translate, "constrained", _constrained),
            (translate, "unconstrained", nothing),
            (
                translate,
                "candidate",
                lambda each, claimed: replace(each.candidate, claimed=claimed),
            ),
            (translate, "no_networks", lambda _: "none"),
            (translate, "networks", lambda *_: "as asked"),
            (binding, "scheduler_utils", scheduler_utils),
            (binding, "jsonutils", SimpleNamespace(loads=lambda candidate: candidate)),
            (scheduling, "any_host", nothing),
            (scheduling, "avoiding", lambda _context, _failed, select: select),
            (
                shortage,
                "time",
                SimpleNamespace(monotonic=lambda: self.scheduler.now, sleep=self.scheduler.sleep),
            ),
            (spilling, "is_needed", nothing),
            (internals, "cast_build", SimpleNamespace(arguments=dict)),
            (internals, "set_vm_state_and_notify", lambda _t, _c, server, *_: nova.fail(server)),
            (
                tasks,
                "_cleanup_when_reschedule_fails",
                lambda _t, _c, each, *_: nova.fail(each.uuid),
            ),
            (tasks, "schedule_and_build_instances", _method(nova.schedule_and_build_instances)),
            (tasks, "build_instances", _method(nova.build_instances)),
            (query.SchedulerQueryClient, "select_destinations", nova.select_destinations),
            (rpcapi.ComputeAPI, "build_and_run_instance", nova.send_build),
        )


def _method(function):
    return lambda *args, **kwargs: function(*args, **kwargs)


def _ports_of_the_sweep(services, _context, server, **options):
    return ports.Ports(services, context_of(server), server, **options)


def _find_ports(neutron, filters):
    [(name, values)] = filters.items()
    return [row.port for row in neutron.state.ports.values() if getattr(row.port, name) in values]


def _changed_since(neutron, server, moment):
    since, rows = (moment - START).total_seconds(), neutron.state.ports.values()
    return [row.port for row in rows if row.port.device_id == server and row.changed_at >= since]


def _network_info(_context, hand_off):
    return [stock.vif(each.port, preserved=not each.owned) for each in hand_off.ports]


def _constrained(spec, constraints, _skip=()):
    return SimpleNamespace(server=spec.server, constraints=constraints)


class _PerTask:
    """In place of the thread's own boot."""

    @property
    def operation(self):
        return getattr(greenlet.getcurrent(), "operation", None)

    @contextlib.contextmanager
    def running(self, operation):
        greenlet.getcurrent().operation = operation
        yield


class _Pool:
    def __init__(self, scheduler):
        self._scheduler, self._tasks = scheduler, []

    def submit(self, function):
        self._tasks.append(self._scheduler.owner.submit(function))
        return SimpleNamespace(result=lambda: None)  # The scheduler fails on a task's error.

    def shutdown(self):
        for task in self._tasks:
            self._scheduler.wait(task)
