"""Ask Nova's scheduler within the ports' constraints."""

import functools
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from nova import exception, objects
from nova.scheduler import utils as scheduler_utils
from oslo_log import log

from flows.model import Constraints
from orchestrator.nova import translate
from orchestrator.nova.decisions import hosts
from orchestrator.nova.port_service import CONF

LOG = log.getLogger(__name__)

Select = Callable[[Any], list[list[Any]]]
"""Calls Nova's scheduler with a request spec. Returns each server's host and alternates."""


def schedule_within(
    select: Select, spec: Any, constraints: Constraints, skip: Collection[str] = ()
) -> list[list[Any]]:
    try:
        return select(translate.constrained(spec, constraints, skip))
    except exception.NoValidHost as error:
        if not constraints.reason:
            raise
        raise exception.NoValidHost(
            message=f"No valid host was found: {constraints.reason}."
        ) from error


def schedule_again(
    tasks: Any,
    client: Any,
    context: Any,
    instance: Any,
    spec: Any,
    skip: list[str],
    *,
    use_stored_spec: bool,
) -> list[Any]:
    """Ask the scheduler again, within the server's cell. It claims the first host that it returns.

    The request spec that a compute sends back lacks some fields, so a reschedule needs
    `use_stored_spec`. The conductor of a cell can reach neither that spec nor the scheduler.
    """
    if not CONF.api_database.connection:
        return []
    mapping = objects.InstanceMapping.get_by_instance_uuid(context, instance.uuid)
    wanted = (
        objects.RequestSpec.get_by_instance_uuid(context, instance.uuid)
        if use_stored_spec
        else spec.obj_clone()
    )
    if use_stored_spec:
        wanted.requested_resources = (
            spec.requested_resources if "requested_resources" in spec else []
        )
    if "requested_destination" not in wanted or not wanted.requested_destination:
        wanted.requested_destination = objects.Destination()
    wanted.requested_destination.cell = mapping.cell_mapping
    wanted.num_instances = 1
    scheduler_utils.setup_instance_group(context, wanted)
    tasks.report_client.delete_allocation_for_instance(context, instance.uuid, force=True)
    select = functools.partial(
        tasks.stock_query_client.select_destinations,
        context,
        instance_uuids=[instance.uuid],
        return_objects=True,
        return_alternates=True,
    )
    try:
        constraints = client.prepare(client.show(instance.uuid).request).constraints
        return schedule_within(select, wanted, replace(constraints, reason=""), skip)[0]
    except exception.NoValidHost:
        return []


def alternates_for_unused_attempts(
    tasks: Any, client: Any, context: Any, instance: Any, spec: Any, properties: dict[str, Any]
) -> list[Any]:
    """New alternates for a reschedule, in place of those that could not bind the ports."""
    if not hosts.has_unused_attempts(properties, CONF.scheduler.max_attempts):
        return []
    skip = [*properties[hosts.SKIPPED], *hosts.tried(properties)]
    try:
        found = schedule_again(tasks, client, context, instance, spec, skip, use_stored_spec=True)
        # Nova claims the first host next, and would add that to the scheduler's claim.
        tasks.report_client.delete_allocation_for_instance(context, instance.uuid, force=True)
    except Exception as error:
        LOG.warning("No more hosts could be found for the server. %s", error, instance=instance)
        return []
    return found
