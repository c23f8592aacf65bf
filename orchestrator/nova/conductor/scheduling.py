"""Ask Nova's scheduler within the ports' constraints."""

import contextlib
import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import oslo_messaging
from nova import baserpc, exception, objects
from nova import context as nova_context
from nova.objects import fields
from nova.scheduler import rpcapi as scheduler_rpcapi
from nova.scheduler import utils as scheduler_utils
from nova.scheduler.client import query
from oslo_log import log

from flows.model import Constraints, HandOff
from flows.model.errors import NO_HOST_CODES, Code, PortError
from orchestrator.clients.cache import SLOW_SECONDS, Cache
from orchestrator.nova import translate
from orchestrator.nova.conductor import hosts, versions
from orchestrator.nova.ports import Ports
from orchestrator.nova.services import CONF

LOG = log.getLogger(__name__)

Select = Callable[[Any], list[list[Any]]]
"""Calls Nova's scheduler with a request spec. Returns each server's host and alternates."""


PING_SECONDS = 5
_SCHEDULER_ANSWERS: Cache[None, bool] = Cache(SLOW_SECONDS)


@dataclass(frozen=True)
class Recheck:
    """The ports to look at again, if the scheduler finds no host."""

    context: Any
    ports: Ports
    moving: bool = False


def schedule_within(
    select: Select,
    spec: Any,
    constraints: Constraints,
    skip: Collection[str] = (),
    *,
    recheck: Recheck | None = None,
) -> list[list[Any]]:
    """Schedule within the constraints. If no host is left, find out whether they are the cause.

    They are a first guess, because an aggregate can lack hosts and a cached fact can be old.
    """
    if recheck:
        constraints = _only_known_hosts(recheck, constraints)
    try:
        return select(translate.constrained(spec, constraints, skip))
    except exception.NoValidHost as error:
        if not (constraints.reason and recheck):
            raise
        refusal = error
    other = any_host(recheck.context, translate.unconstrained(spec, constraints, skip))
    if other is None:
        raise refusal
    if is_bare_metal(recheck.context, other):  # Neutron knows its nodes, not its compute host.
        return select(translate.constrained(spec, Constraints(), skip))
    checked = _checked(recheck, constraints)
    try:
        return select(translate.constrained(spec, checked, skip))
    except exception.NoValidHost as error:
        if not (checked.member_of or checked.excluded_hosts or checked.groups):
            raise
        message = f"No valid host was found: {checked.reason}."
        raise translate.nova_error(PortError(Code.NO_VALID_HOST, message)) from error


def avoiding(context: Any, failed: Collection[str], select: Select) -> Select:
    """Use these hosts only if no other is left, wherever Nova does so after a failed build."""

    def is_weighed_down(host: str) -> bool:
        state = SimpleNamespace(aggregates=objects.AggregateList.get_by_host(context, host))
        name = "build_failure_weight_multiplier"
        return bool(
            scheduler_utils.get_weight_multiplier(state, name, CONF.filter_scheduler[name]) > 0
        )

    def select_others_first(spec: Any) -> list[list[Any]]:
        with contextlib.suppress(exception.NoValidHost):
            return select(translate.constrained(spec, Constraints(), avoided))
        return select(spec)

    avoided = list(filter(is_weighed_down, failed))
    return select_others_first if avoided else select


def read_group_again(context: Any, spec: Any) -> None:
    """Nova has listed the hosts of the server's group before we waited for Neutron."""
    if spec.instance_group:
        del spec.instance_group.hosts
        scheduler_utils.setup_instance_group(context, spec)


def any_host(context: Any, spec: Any) -> Any:
    """A host that fits, or None. The scheduler claims nothing, because it is given no server."""
    try:
        return query.SchedulerQueryClient().select_destinations(
            context, spec, None, return_objects=True
        )[0][0]
    except exception.NoValidHost:
        return None


def is_bare_metal(context: Any, selection: Any) -> bool:
    admin = context.elevated()
    cell = objects.CellMapping.get_by_uuid(admin, selection.cell_uuid)
    with nova_context.target_cell(admin, cell) as in_cell:
        node = objects.ComputeNode.get_by_uuid(in_cell, selection.compute_node_uuid)
    return bool(node.hypervisor_type == fields.HVType.IRONIC)


def _checked(recheck: Recheck, first: Constraints) -> Constraints:
    """The constraints without aggregates."""
    try:
        checked = recheck.ports.check_constraints()
    except PortError as error:
        if error.code in NO_HOST_CODES:
            raise translate.nova_error(error) from error
        LOG.warning(
            "The constraints of server %s could not be checked. %s",
            recheck.ports.server,
            error.message,
        )
        return first if recheck.moving else replace(first, member_of=(), excluded_hosts=())
    return _only_known_hosts(recheck, checked)


def _only_known_hosts(recheck: Recheck, checked: Constraints) -> Constraints:
    """A boot may try a host that has no agent, because its bind checks the host. A move may not."""
    if not recheck.moving or checked.suitable_hosts is None:
        return checked
    computes = {host for host, _version in versions.of_computes(recheck.context)}
    unknown = computes.difference(checked.suitable_hosts)
    return replace(checked, excluded_hosts=tuple(unknown.union(checked.excluded_hosts)))


def _scheduler_answers(context: Any) -> bool:
    """A cell's conductor can have the API database, and still have no scheduler on its bus."""

    def ping() -> bool:
        try:
            baserpc.BaseAPI(scheduler_rpcapi.RPC_TOPIC).ping(context, None, PING_SECONDS)
        except oslo_messaging.MessagingTimeout:
            return False
        return True

    return bool(_SCHEDULER_ANSWERS.get(None, ping))


def schedule_again(
    tasks: Any,
    ports: Ports,
    context: Any,
    instance: Any,
    spec: Any,
    skip: list[str],
    *,
    use_stored_spec: bool,
) -> list[Any]:
    """Ask the scheduler again, within the server's cell. It claims the first host that it returns.

    The request spec that a compute sends back lacks some fields, so a reschedule needs
    `use_stored_spec`. The conductor of a cell may reach neither that spec nor the scheduler.
    """
    if not CONF.api_database.connection or (use_stored_spec and not _scheduler_answers(context)):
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
        # Nova does not store the physical networks, which the NUMA filter needs.
        wanted.ensure_network_information(instance)
    if "requested_destination" not in wanted or not wanted.requested_destination:
        wanted.requested_destination = objects.Destination()
    wanted.requested_destination.cell = mapping.cell_mapping
    wanted.num_instances = 1
    scheduler_utils.setup_instance_group(context, wanted)
    if not ports.drop_claim():
        return []
    select = functools.partial(
        tasks.stock_query_client.select_destinations,
        context,
        instance_uuids=[instance.uuid],
        return_objects=True,
        return_alternates=True,
    )
    try:
        constraints, recheck = ports.read().constraints, Recheck(context, ports)
        return schedule_within(select, wanted, constraints, skip, recheck=recheck)[0]
    except exception.NoValidHost:
        return []


def alternates_for_unused_attempts(
    tasks: Any, ports: Ports, context: Any, instance: Any, spec: Any, properties: dict[str, Any]
) -> list[Any]:
    """New alternates for a reschedule, if our work has left it fewer than stock Nova would have.

    Some could not bind the ports, or the aggregates of a routed network have hidden them.
    """
    if names_host(spec) or not hosts.has_unused_attempts(properties, CONF.scheduler.max_attempts):
        return []
    skipped = properties.get(hosts.SKIPPED, [])
    skip = [*skipped, *hosts.tried(properties)]
    try:
        if not (skipped or _is_routed(ports.read())):
            return []
        found = schedule_again(tasks, ports, context, instance, spec, skip, use_stored_spec=True)
        # Nova claims the first host next, and would add that to the scheduler's claim.
        return found if ports.drop_claim() else []
    except Exception as error:
        LOG.warning("No more hosts could be found for the server. %s", error, instance=instance)
        return []


def names_host(spec: Any) -> bool:
    """Whether the user has asked for a host or a node."""
    asked = spec.requested_destination if "requested_destination" in spec else None
    return any(asked and name in asked and getattr(asked, name) for name in ("host", "node"))


def _is_routed(hand_off: HandOff) -> bool:
    return any(subnet.segment_id for network in hand_off.networks for subnet in network.subnets)
