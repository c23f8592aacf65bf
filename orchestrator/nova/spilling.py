"""Send a server to another cell if its hosts have no live agent, or no address left for it.

The scheduler knows neither, and a server cannot leave its cell once Nova has stored it. So with
several cells, both are checked between those two steps.
"""

from collections.abc import Iterable
from typing import Any

from nova import context as nova_context
from nova.scheduler.client import query, report
from oslo_log import log

from flows.model import HandOff
from flows.scheduling.batches import Room
from orchestrator.nova import scheduling, translate
from orchestrator.nova.decisions.fallback import Build

LOG = log.getLogger(__name__)


def is_needed(spec: Any, prepared: HandOff, servers: int) -> bool:
    """Several members of a server group stay, since the scheduler must see them all at once."""
    nova_context.load_cells()
    return (
        bool(prepared.ports)
        and not (servers > 1 and "instance_group" in spec and spec.instance_group)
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
    """Replace the hosts of each server that does not fit, for as long as there are others.

    If a server keeps its hosts, its bind will try them and say why they fail.
    """
    fits = room.fits([[each.service_host for each in hosts] for hosts in host_lists])
    placement = report.report_client_singleton()
    for build, hosts, stays in zip(builds, host_lists, fits, strict=True):
        if stays:
            continue
        wanted = translate.constrained(spec, prepared.constraints, room.hosts_to_avoid())
        wanted.num_instances = 1
        try:
            if scheduling.any_host(context, wanted) is None:
                return
            build.claim_lost = True
            placement.delete_allocation_for_instance(context, build.server, force=True)
            (hosts[:],) = query.SchedulerQueryClient().select_destinations(
                context, wanted, [build.server], return_objects=True, return_alternates=True
            )
        except Exception as error:
            LOG.info("Server %s stays in its first cell. %s", build.server, error)
            return
        build.claim_lost = False
        room.take(hosts[0].service_host)
