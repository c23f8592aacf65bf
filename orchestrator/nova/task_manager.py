"""Nova's compute tasks, each run as a boot or a move of ours."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from nova import exception
from nova.compute import utils as compute_utils
from nova.conductor import manager
from oslo_log import log

from flows.model import MoveKind
from orchestrator.nova import failing, hand_over, holds, scheduling, translate, versions
from orchestrator.nova.boot import Boot, Build
from orchestrator.nova.link import CONF, OPTIONS, Link
from orchestrator.nova.moves import Move
from orchestrator.nova.outbound import CURRENT, Computes, Scheduler
from orchestrator.nova.turns import Turns

LOG = log.getLogger(__name__)


class ComputeTaskManager(manager.ComputeTaskManager):
    def __init__(self, link: Link, held: holds.Holds) -> None:
        super().__init__()
        self._link, self._holds = link, held
        self._turns = Turns(OPTIONS.max_concurrent_boots)
        self.scheduler, self.query_client = self.query_client, Scheduler()  # type: ignore[has-type]
        self.compute_rpcapi = Computes(self, link)

    @contextlib.contextmanager
    def _booting(self, context: Any, builds: list[Build]) -> Iterator[None]:
        boot = Boot(self._link, self._holds, context, builds)
        new = not builds[0].rescheduled  # A reschedule has had its turn.
        with (
            self._holds.holding(list(boot.builds)),
            contextlib.closing(boot),
            self._turns.taking(boot.announce) if new else contextlib.nullcontext(),
            CURRENT.doing(boot),
        ):
            yield

    def holdbacks(self, context: Any) -> dict[str, bool]:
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
        elif held_back := [name for name, does in self.holdbacks(context).items() if does]:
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
        with CURRENT.doing(move):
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
            if isinstance(CURRENT.work, Move):
                CURRENT.work.force(host)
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
