"""Processes of `port-nova-conductor`. Each runs our own task manager, and one runs the sweep."""

import contextlib
from types import SimpleNamespace

from flows.model import Constraints, Stage
from flows.model.errors import Code, PortError
from orchestrator.monitoring.nova import Answer
from orchestrator.nova import marks
from orchestrator.nova.conductor import rpc_clients
from orchestrator.nova.conductor.boot_queue import BootQueue
from orchestrator.nova.conductor.hosts import FailedHosts
from orchestrator.nova.conductor.task_manager import ComputeTaskManager
from orchestrator.nova.sweep.boots import SILENT_SECONDS, Boots
from orchestrator.nova.sweep.changes import Changes
from orchestrator.nova.sweep.cleaning import Cleaner
from tests.simulation.nova.database import CELL, Instance
from tests.simulation.processes import Process

SWEEP_SECONDS = 3  # The real sweep reads the changes every second, which finds nothing more.


def context_of(server, token=None):
    """Every gateway call names its server, by way of the request id."""
    context = SimpleNamespace(global_id=server, auth_token=token, update_store=None)
    context.elevated = lambda: context
    return context


class Conductor(Process):
    def __init__(self, episode, host, number):
        super().__init__(episode, f"{host}.{number}")
        self.host = host
        self.longest_stall = episode.chance.choice((10, 10, 60, 2 * SILENT_SECONDS))
        nothing = lambda *_args, **_kwargs: None  # noqa: E731
        tasks = self.tasks = object.__new__(ComputeTaskManager)
        vars(tasks).update(
            services=SimpleNamespace(
                cloud=episode.world, listener=SimpleNamespace(tell=nothing, count_fallback=nothing)
            ),
            gate=SimpleNamespace(
                census=SimpleNamespace(
                    cells={CELL.uuid: CELL}, in_each_cell=_in_each_cell, ask=self._ask
                ),
                stage=episode.site.stage,
                project_exists=lambda _: True,
                nova_has=lambda _: False,
            ),
            chooser=SimpleNamespace(
                stage_of_boot=lambda *_: Stage.BIND,
                computes_are_upgraded=lambda: True,
                follows_move=lambda _: True,
            ),
            boot_queue=BootQueue(None),
            failed_hosts=FailedHosts(),
            owner=marks.Owner(host, self.name),
            query_client=object.__new__(rpc_clients.SchedulerQueryClient),
            compute_rpcapi=object.__new__(rpc_clients.ComputeAPI),
            _threads=SimpleNamespace(start=self.submit, waiting=contextlib.nullcontext),
            _lock=contextlib.nullcontext(),
        )
        tasks.compute_rpcapi._tasks = tasks

    def boot(self, server):
        instance = Instance(self.episode.database, server)
        self.tasks.schedule_and_build_instances(
            context_of(server, self.episode.scene.token),
            build_requests=[
                SimpleNamespace(
                    id=1, instance_uuid=server, instance=instance, block_device_mappings=()
                )
            ],
            request_specs=[_Spec(server=server, constraints=Constraints(), instance_group=None)],
            requested_networks=None,
        )

    def reschedule(self, instance, properties, ctxt, request_spec, host_list, **_):
        self.episode.operations["reschedule in Nova"] += 1
        self.tasks.build_instances(
            ctxt,
            [instance],
            request_spec=_Spec(**vars(request_spec)),
            filter_properties=properties,
            host_lists=[list(host_list)],
        )

    def sweep(self):
        cleaner = Cleaner(self.tasks)
        for every, job in (
            (15, Boots(self.tasks, cleaner)),
            (SWEEP_SECONDS, Changes(self.tasks, cleaner)),
        ):
            self.submit(self._repeat, every, job.run)

    def _repeat(self, seconds, job):
        while self.episode.conductors.sweeper is self:
            with contextlib.suppress(PortError):
                job()
            self.pause(seconds)

    def _ask(self, service, question):
        self.pause(0.01)
        asked = self.episode.conductors.on[service]
        if asked.dead or asked.frozen_until > self.now():
            raise PortError(Code.UNAVAILABLE, "A conductor does not answer.")
        ended = tuple(each for each in question.processes if each != asked.name)
        return Answer(settings=None, ended=ended)


class _Spec(SimpleNamespace):
    def __contains__(self, _name):
        return False


def _in_each_cell(_databases, query):
    return {CELL.uuid: query(CELL, None), "cell0": {}}


class Conductors:
    """Two hosts with one process each. A process that has died is soon replaced."""

    def __init__(self, episode):
        self._episode, self._started, self.sweeper = episode, 0, None
        self.on = {host: self._start(host) for host in ("c1", "c2")}

    def _start(self, host):
        self._started += 1
        return Conductor(self._episode, host, self._started)

    def any(self):
        self.look_after()
        return self.on[self._episode.chance.choice(list(self.on))]

    def look_after(self):
        """Another process sweeps if one is dead or frozen. For a while, both can be at work."""
        now = self._episode.scheduler.now
        self.on = {host: self._start(host) if each.dead else each for host, each in self.on.items()}
        if not self.sweeper or self.sweeper.dead or self.sweeper.frozen_until > now + 60:
            self.sweeper = min(self.on.values(), key=lambda each: each.frozen_until)
            self.sweeper.sweep()
