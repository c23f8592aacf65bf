"""Compare the ledger with Nova's databases, since deletes and aborts bypass the conductor."""

import contextlib
import datetime
from typing import Any

from nova import context as nova_context
from nova import exception, objects
from nova.compute import task_states, vm_states
from oslo_log import log
from oslo_utils import timeutils

from flows.errors import Code, Fault, PortError
from flows.model import HandOff, State
from orchestrator.nova import failing, translate
from orchestrator.nova.link import OPTIONS, Link
from orchestrator.store.rows import Review

LOG = log.getLogger(__name__)

SECONDS = 3.0
OVERLAP = datetime.timedelta(seconds=5)
MAX_ENDED = 1000
_MOVING = [
    "accepted",
    "pre-migrating",
    "migrating",
    "queued",
    "preparing",
    "running",
    "post-migrating",
    "finished",
    "confirming",
    "reverting",
]


class Sweep:
    """Runs in every conductor that has the API database. Each review goes to one of them."""

    def __init__(self, tasks: Any, link: Link) -> None:
        self._tasks, self._link = tasks, link
        self._since = timeutils.utcnow()
        self._unfinished: list[str] = []

    def run(self) -> None:
        now = timeutils.utcnow()
        ended, _ = _instances(
            {
                "changes-since": self._since - OVERLAP,
                "vm_state": [vm_states.DELETED, vm_states.ERROR],
            },
            [],
            MAX_ENDED,
        )
        named = [*self._unfinished, *(each.uuid for each in ended)]
        reviews = self._link.client().review(named[:MAX_ENDED])
        self._since, self._unfinished = now, []
        if not reviews:
            return
        found, complete = _instances(
            {"uuid": [each.hand_off.server for each in reviews]}, ["info_cache"]
        )
        # A move between cells leaves a deleted row beside the live one.
        instances = {each.uuid: each for each in sorted(found, key=lambda each: not each.deleted)}
        for review in reviews:
            instance = instances.get(review.hand_off.server)
            if complete or (instance and not instance.deleted):  # Silence never means "gone".
                try:
                    self._review(review, instance)
                except Exception as error:  # Placement's and the databases' own errors too.
                    self._unfinished.append(review.hand_off.server)
                    LOG.warning(
                        "Server %s will be looked at again: %s", review.hand_off.server, error
                    )

    def _review(self, review: Review, instance: Any) -> None:
        ours = review.hand_off
        if ours.state is not State.COMMITTED:
            # The service releases a lapsed hold by itself, and ports must be free before ERROR.
            if review.lapsed and ours.state is State.RELEASED:
                self._end_lapsed(ours, instance)
        elif instance is None or instance.deleted:
            if instance or failing.is_deleted(ours.server):
                self._free(ours.server)
        elif instance.vm_state == vm_states.ERROR and not (instance.host or instance.launched_at):
            if instance.task_state is None:
                failing.give_up(self._tasks, self._link, instance._context, instance)
        elif _waiting(instance):
            limit = OPTIONS.build_start_timeout
            if review.idle_seconds > limit and timeutils.is_older_than(
                instance.updated_at or instance.created_at, limit
            ):
                self._stop(
                    instance,
                    PortError(
                        Code.HOLD_EXPIRED,
                        (f"No compute host began to build the server within {limit} seconds."),
                    ),
                )
        elif _at_rest(instance):
            seen = translate.sighting(instance, ours.move_id)
            changed = (seen.host, set(seen.ports)) != (
                ours.host,
                {each.port.id for each in ours.ports},
            )
            if (changed or ours.move_id) and not _migrating(instance):
                self._link.client().follow(ours.server, seen)

    def _free(self, server: str) -> None:
        # The scheduler's claim can land after a delete has dropped the server's allocation.
        self._tasks.report_client.delete_allocation_for_instance(
            nova_context.get_admin_context(), server, force=True
        )
        self._link.client().release(server)

    def _end_lapsed(self, ours: HandOff, instance: Any) -> None:
        """Its conductor has died. Stock Nova would leave the server in BUILD for ever."""
        error = PortError.from_fault(ours.failure or Fault(Code.HOLD_EXPIRED, "Its hold lapsed."))
        context = nova_context.RequestContext(
            ours.request.user_id, ours.request.project_id, is_admin=True, overwrite=False
        )
        with contextlib.suppress(exception.BuildRequestNotFound):
            unplaced = objects.BuildRequest.get_by_instance_uuid(context, ours.server)
            if instance is None:
                self._bury(context, unplaced, error)
            else:
                _map(context, instance)
                unplaced.destroy()
        if instance and not instance.deleted and _waiting(instance):
            self._stop(instance, error)
        elif instance is None or instance.deleted:
            self._tasks.report_client.delete_allocation_for_instance(
                context, ours.server, force=True
            )
        self._link.client().abandon(ours.server)

    def _bury(self, context: Any, unplaced: Any, error: PortError) -> None:
        spec = objects.RequestSpec.get_by_instance_uuid(context, unplaced.instance_uuid)
        for mapping in unplaced.block_device_mappings:  # Stored ones come back without it.
            mapping._context = context
        self._tasks._bury_in_cell0(
            context,
            spec,
            translate.nova_error(error),
            build_requests=[unplaced],
            tags=unplaced.tags,
            block_device_mapping=unplaced.block_device_mappings,
        )

    def _stop(self, instance: Any, error: PortError) -> None:
        instance.vm_state, instance.task_state = vm_states.ERROR, None
        try:  # A compute that has begun meanwhile wins.
            instance.save(expected_task_state=[task_states.SCHEDULING])
        except exception.UnexpectedTaskStateError:
            return
        LOG.warning("Put in ERROR: %s", error.message, instance=instance)
        context = instance._context
        spec = objects.RequestSpec.get_by_instance_uuid(context, instance.uuid)
        failing.set_error(self._tasks, context, instance, spec, translate.nova_error(error))
        failing.give_up(self._tasks, self._link, context, instance)


def _instances(
    filters: dict[str, Any], joins: list[str], limit: int | None = None
) -> tuple[list[Any], bool]:
    """From every cell, deleted ones too; and whether every cell answered."""
    results = nova_context.scatter_gather_all_cells(
        nova_context.get_admin_context(),
        objects.InstanceList.get_by_filters,
        filters,
        expected_attrs=joins,
        limit=limit,
    )
    answers = [each for each in results.values() if not nova_context.is_cell_failure_sentinel(each)]
    return [instance for each in answers for instance in each], len(answers) == len(results)


def _map(context: Any, instance: Any) -> None:
    """Finish what the dead conductor had begun, so that the API finds the server in its cell."""
    mapping = objects.InstanceMapping.get_by_instance_uuid(context, instance.uuid)
    if mapping.cell_mapping is None:
        mapping.cell_mapping = objects.CellMapping.get_by_uuid(context, instance._context.cell_uuid)
        mapping.save()


def _waiting(instance: Any) -> bool:
    return (instance.vm_state, instance.task_state) == (vm_states.BUILDING, task_states.SCHEDULING)


def _at_rest(instance: Any) -> bool:
    return instance.task_state is None and instance.vm_state not in (
        vm_states.BUILDING,
        vm_states.RESIZED,
        vm_states.DELETED,
    )


def _migrating(instance: Any) -> bool:
    return bool(
        objects.MigrationList.get_by_filters(
            instance._context, {"instance_uuid": instance.uuid, "status": _MOVING}
        )
    )
