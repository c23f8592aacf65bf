"""Send the servers of a request that do not fit into one cell's segments to other cells.

The scheduler does not count addresses, and a server cannot leave its cell once Nova has stored it.
So with several cells, the addresses are counted between those two steps.
"""

from collections.abc import Iterable
from typing import Any

from nova import context as nova_context
from nova.scheduler.client import query, report
from oslo_log import log

from flows.model import HandOff
from flows.scheduling.batches import Room
from orchestrator.nova import translate
from orchestrator.nova.decisions.fallback import Build

LOG = log.getLogger(__name__)


def is_needed(spec: Any, prepared: HandOff) -> bool:
    """The members of a server group stay, since the scheduler must see them all at once."""
    nova_context.load_cells()
    return (
        any(not each.port.fixed_ips for each in prepared.ports)
        and not ("instance_group" in spec and spec.instance_group)
        and sum(not cell.is_cell0() for cell in nova_context.CELLS) > 1
    )


def spread(
    context: Any,
    spec: Any,
    prepared: HandOff,
    room: Room,
    builds: Iterable[Build],
    host_lists: list[list[Any]],
) -> None:
    """Replace the hosts of each server for which the servers before it leave no address."""
    left_over = [
        (build, hosts)
        for build, hosts in zip(builds, host_lists, strict=True)
        if not room.take(hosts[0].service_host)
    ]
    placement = report.report_client_singleton()
    for build, hosts in left_over:
        wanted = translate.constrained(spec, prepared.constraints, room.hosts_without_room())
        wanted.num_instances = 1
        try:
            placement.delete_allocation_for_instance(context, build.server, force=True)
            (hosts[:],) = query.SchedulerQueryClient().select_destinations(
                context, wanted, [build.server], return_objects=True, return_alternates=True
            )
        except Exception as error:  # The bind will try the first hosts, and say why they fail.
            LOG.info("Server %s stays in its first cell. %s", build.server, error)
            build.claim_lost = True
            return
        room.take(hosts[0].service_host)
