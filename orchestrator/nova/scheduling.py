"""Ask Nova's scheduler within the ports' constraints."""

import functools
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from nova import exception, objects
from nova.scheduler import utils as scheduler_utils

from flows.model import Constraints
from orchestrator.nova import translate
from orchestrator.nova.link import CONF

Select = Callable[[Any], list[list[Any]]]
"""Asks Nova's scheduler with this request spec; gives each server's winner and alternates."""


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


def more_hosts(
    tasks: Any,
    client: Any,
    context: Any,
    instance: Any,
    spec: Any,
    skip: list[str],
    *,
    stored_spec: bool,
) -> list[Any]:
    """Ask the scheduler again, within the server's cell. It claims the first host that it gives.

    The spec that a compute sends back has lost fields, so `stored_spec` reads the first one. A
    cell's own conductor can reach neither that nor the scheduler.
    """
    if not CONF.api_database.connection:
        return []
    mapping = objects.InstanceMapping.get_by_instance_uuid(context, instance.uuid)
    wanted = (
        objects.RequestSpec.get_by_instance_uuid(context, instance.uuid)
        if stored_spec
        else spec.obj_clone()
    )
    if stored_spec:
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
        tasks.scheduler.select_destinations,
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
