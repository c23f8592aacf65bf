"""nova-conductor, with its calls to the scheduler and to computes passing through us."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

from nova import context as nova_context
from nova import exception
from nova.compute import rpcapi as compute_rpcapi
from nova.compute import task_states
from nova.compute import utils as compute_utils
from nova.conductor import manager
from nova.scheduler.client import query
from oslo_log import log

from flows.errors import PortError
from flows.model import HAND_OFF_VERSION, MoveKind
from orchestrator.nova import failing, hand_over, holds, scheduling, sweep, translate, versions
from orchestrator.nova.boot import Boot, Build
from orchestrator.nova.link import CONF, OPTIONS, Link
from orchestrator.nova.moves import Move
from orchestrator.nova.turns import Turns

LOG = log.getLogger(__name__)

_BEGINS_A_BUILD = [task_states.SCHEDULING, None], (task_states.SCHEDULING, None)


class _Current(threading.local):
    """What this thread's request is doing. Nova's own code runs between our steps."""

    work: Boot | Move | None = None

    @contextlib.contextmanager
    def doing(self, work: Boot | Move) -> Iterator[None]:
        self.work = work
        try:
            yield
        finally:
            self.work = None


_CURRENT = _Current()


class _Scheduler(query.SchedulerQueryClient):
    def select_destinations(self, context: Any, spec_obj: Any, *args: Any, **kwargs: Any) -> Any:
        stock = super().select_destinations

        def select(spec: Any) -> Any:
            return stock(context, spec, *args, **kwargs)

        work = _CURRENT.work
        return work.schedule(select, spec_obj) if work else select(spec_obj)


class _Computes(compute_rpcapi.ComputeAPI):
    def __init__(self, tasks: "ComputeTaskManager", link: Link) -> None:
        super().__init__()
        self._tasks, self._link = tasks, link

    def build_and_run_instance(self, ctxt: Any, **cast: Any) -> None:
        work = _CURRENT.work
        if (
            not isinstance(work, Boot)
            or hand_over.HandOver(self._tasks, self._link, work, ctxt, cast).ready()
        ):
            super().build_and_run_instance(ctxt, **cast)

    def check_can_live_migrate_destination(
        self, ctxt: Any, instance: Any, destination: str, *args: Any
    ) -> Any:
        if isinstance(_CURRENT.work, Move):
            _CURRENT.work.force(destination)
        return super().check_can_live_migrate_destination(ctxt, instance, destination, *args)

    def prep_resize(self, *args: Any, request_spec: Any, **kwargs: Any) -> None:
        if isinstance(_CURRENT.work, Move):  # Also for an alternate, which skips the scheduler.
            _CURRENT.work.head_for(
                {
                    group: found[0]
                    for group, found in (request_spec.get_request_group_mapping() or {}).items()
                    if found
                }
            )
        super().prep_resize(*args, request_spec=request_spec, **kwargs)


class ComputeTaskManager(manager.ComputeTaskManager):
    def __init__(self, link: Link, held: holds.Holds) -> None:
        super().__init__()
        self._link, self._holds = link, held
        self._turns = Turns(OPTIONS.max_concurrent_boots)
        self.scheduler, self.query_client = self.query_client, _Scheduler()  # type: ignore[has-type]
        self.compute_rpcapi = _Computes(self, link)

    @contextlib.contextmanager
    def _booting(self, context: Any, builds: list[Build]) -> Iterator[None]:
        boot = Boot(self._link, self._holds, context, builds)
        new = builds[0].request is not None  # A reschedule has had its turn.
        with (
            self._holds.holding(list(boot.builds)),
            contextlib.closing(boot),
            self._turns.taking(boot.announce) if new else contextlib.nullcontext(),
            _CURRENT.doing(boot),
        ):
            yield

    def _holdbacks(self, context: Any) -> dict[str, bool]:
        """This conductor's own settings, each with whether it keeps the stage at `compute`."""
        return {
            "[neutron] auth_type": not CONF.neutron.auth_type,
            "[upgrade_levels] compute": not versions.pin_allows_hand_off(
                context, self.compute_rpcapi
            ),
        }

    def schedule_and_build_instances(
        self,
        context: Any,
        build_requests: Any,
        request_specs: Any,
        image: Any,
        admin_password: Any,
        injected_files: Any,
        requested_networks: Any,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        scope: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if translate.has_device_profile(request_specs[0], requested_networks):
            LOG.info("Taking stock Nova's path, as the request has a device profile.")
        elif held_back := [name for name, does in self._holdbacks(context).items() if does]:
            LOG.info("Taking stock Nova's path, because of %s.", " and ".join(held_back))
        elif not (requested_networks and requested_networks.no_allocate):
            scope = self._booting(
                context,
                [
                    Build(
                        each.instance_uuid,
                        translate.request(
                            context,
                            each.instance,
                            spec,
                            requested_networks,
                            count=len(build_requests),
                        ),
                    )
                    for each, spec in zip(build_requests, request_specs, strict=True)
                ],
            )
        with scope:
            super().schedule_and_build_instances(
                context,
                build_requests,
                request_specs,
                image,
                admin_password,
                injected_files,
                requested_networks,
                *args,
                **kwargs,
            )

    def build_instances(self, context: Any, instances: Any, **kwargs: Any) -> None:
        """A reschedule. The ledger remembers the NICs, since the compute was told of none."""
        if not kwargs.get("host_lists") or translate.MARK not in instances[0].system_metadata:
            super().build_instances(context, instances, **kwargs)
            return
        (instance,), (alternates,) = instances, kwargs["host_lists"]
        if not alternates:
            alternates += self._hosts_for_unspent_attempts(
                context, instance, kwargs["request_spec"], kwargs["filter_properties"]
            )
        with self._booting(context, [Build(instance.uuid, selections=list(alternates))]):
            super().build_instances(context, instances, **kwargs)

    def _hosts_for_unspent_attempts(
        self, context: Any, instance: Any, spec: Any, properties: dict[str, Any]
    ) -> list[Any]:
        """Alternates that could not bind have used up the list, but must not cost an attempt."""
        skipped, retry = properties.get(hand_over.SKIPPED), properties["retry"]
        if not skipped or retry["num_attempts"] >= CONF.scheduler.max_attempts:
            return []
        try:
            found = scheduling.more_hosts(
                self,
                self._link.client(context),
                context,
                instance,
                spec,
                [*skipped, *(host for host, _node in retry["hosts"])],
                stored_spec=True,
            )
            # Nova is about to claim the first, and would double the scheduler's claim.
            self.report_client.delete_allocation_for_instance(context, instance.uuid, force=True)
        except Exception as error:
            LOG.warning("No further hosts could be found: %s", error, instance=instance)
            return []
        return found

    def _cleanup_when_reschedule_fails(self, context: Any, instance: Any, *args: Any) -> None:
        if translate.MARK in instance.system_metadata:  # Nova's own clean-up is off for `none`.
            failing.give_up(self, self._link, context, instance)
        super()._cleanup_when_reschedule_fails(context, instance, *args)

    @contextlib.contextmanager
    def _moving(self, context: Any, instance: Any, kind: MoveKind) -> Iterator[Move]:
        move = Move(self, self._link, context, instance, kind)
        with _CURRENT.doing(move):
            yield move

    def _cold_migrate(self, context: Any, instance: Any, *args: Any) -> None:
        with self._moving(context, instance, MoveKind.COLD) as move:
            try:
                super()._cold_migrate(context, instance, *args)
            except exception.NoValidHost as error:  # Nova has put its own words in place of ours.
                if move.refusal:
                    raise exception.NoValidHost(message=move.refusal) from error
                raise

    def _live_migrate(self, context: Any, instance: Any, *args: Any) -> None:
        with self._moving(context, instance, MoveKind.LIVE):
            super()._live_migrate(context, instance, *args)

    def unshelve_instance(self, context: Any, instance: Any, **kwargs: Any) -> None:
        with self._moving(context, instance, MoveKind.UNSHELVE) as move:
            super().unshelve_instance(context, instance, **kwargs)
        if move.refusal:  # Nova only logs it.
            compute_utils.add_instance_fault_from_exc(
                context, instance, exception.NoValidHost(message=move.refusal), sys.exc_info()
            )

    def rebuild_instance(self, context: Any, instance: Any, **kwargs: Any) -> None:
        with (
            self._moving(context, instance, MoveKind.EVACUATE)
            if kwargs["recreate"]
            else contextlib.nullcontext()
        ):
            super().rebuild_instance(context, instance, **kwargs)

    def _allocate_for_evacuate_dest_host(
        self, context: Any, instance: Any, host: str, request_spec: Any = None
    ) -> None:
        try:
            if isinstance(_CURRENT.work, Move):
                _CURRENT.work.force(host)
        except exception.NoValidHost as error:
            self._set_vm_state_and_notify(
                context,
                instance.uuid,
                "rebuild_server",
                {"vm_state": instance.vm_state, "task_state": None},
                error,
                request_spec,
            )
            raise
        super()._allocate_for_evacuate_dest_host(context, instance, host, request_spec)


class ConductorManager(manager.ConductorManager):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if not CONF.neutron.auth_type:
            if OPTIONS.require_credentials:
                raise SystemExit(
                    "port-nova-conductor: nova.conf has no [neutron] credentials, "
                    "and [port_orchestrator] require_credentials is set."
                )
            LOG.warning(
                "nova.conf has no [neutron] credentials, so the computes will create and "
                "bind all ports."
            )
        super().__init__(*args, **kwargs)
        self._link = Link()
        self._holds = holds.Holds(self._link)
        self.additional_endpoints.remove(self.compute_task_mgr)  # type: ignore[has-type]
        self.compute_task_mgr = ComputeTaskManager(self._link, self._holds)
        self.additional_endpoints.append(self.compute_task_mgr)

    def post_start_hook(self) -> None:
        super().post_start_hook()
        self._link.every(holds.RENEW_SECONDS, self._holds.renew)
        self._link.every(holds.ABANDON_SECONDS, self._holds.abandon_unwanted)
        self._link.every(OPTIONS.report_interval, self._report)
        if CONF.api_database.connection:
            self._link.every(sweep.SECONDS, sweep.Sweep(self.compute_task_mgr, self._link).run)

    def object_action(
        self, context: Any, objinst: Any, objmethod: str, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        """A compute begins a build even on a server in ERROR, whose ports may have gone by then."""
        if (
            kwargs.get("expected_task_state") in _BEGINS_A_BUILD
            and "system_metadata" in objinst
            and translate.MARK in objinst.system_metadata
        ):
            kwargs = {**kwargs, "expected_task_state": [task_states.SCHEDULING]}
        return super().object_action(context, objinst, objmethod, args, kwargs)

    def _report(self) -> None:
        """Tell the gate, and so `portctl upgrade check`, of settings that only we can see."""
        held = self.compute_task_mgr._holdbacks(nova_context.get_admin_context())
        for name, holds_back in held.items():
            self._link.client().report(
                f"{name} of nova-conductor on {self.host}",
                0 if holds_back else HAND_OFF_VERSION,
                3 * OPTIONS.report_interval,
            )

    def graceful_shutdown(self, timeout: float) -> None:
        super().graceful_shutdown(timeout)
        with contextlib.suppress(PortError):
            self._holds.abandon_unwanted()
        self._link.stop()
