"""Send a server to another cell if its hosts have dead agents, or no address left for it.

The scheduler knows neither, and a server cannot leave its cell once Nova has stored it. So with
several cells, both are checked between those two steps.

A boot waits for the agents for at most 2 seconds.
"""

import itertools
from collections.abc import Iterable
from typing import Any

from nova.scheduler.client import query
from oslo_log import log

from flows.model import HandOff, Stage
from flows.model.errors import PortError
from flows.scheduling.batches import BatchCapacity
from orchestrator.nova import services, translate
from orchestrator.nova.conductor import scheduling

LOG = log.getLogger(__name__)


def is_needed(prepared: HandOff, cells: Iterable[Any]) -> bool:
    """A boot that binds on the compute must not wait for Neutron at this point."""
    return (
        bool(prepared.ports)
        and prepared.request.max_stage is Stage.BIND
        and sum(not cell.is_cell0() for cell in cells) > 1
    )


def spread(
    context: Any,
    spec: Any,
    prepared: HandOff,
    room: BatchCapacity,
    builds: Iterable[Any],
    host_lists: list[list[Any]],
) -> None:
    """Replace the hosts of each server that does not fit, for as long as there are others.

    If a server keeps its hosts, its bind will try them and say why they fail.
    """
    names = [[each.service_host for each in hosts] for hosts in host_lists]
    fits = room.fits(names, _known_dead(room, set(itertools.chain(*names))))
    for build, hosts, stays in zip(builds, host_lists, fits, strict=True):
        if stays or scheduling.is_bare_metal(context, hosts[0]):  # Its host's agents do not bind.
            continue
        wanted = translate.constrained(spec, prepared.constraints, room.hosts_to_avoid())
        wanted.num_instances = 1
        if scheduling.any_host(context, wanted) is None:
            return
        build.claim_lost = True
        if not build.ports.drop_claim():
            return
        (hosts[:],) = query.SchedulerQueryClient().select_destinations(
            context, wanted, [build.server], return_objects=True, return_alternates=True
        )
        build.claim_lost = False
        room.take(hosts[0].service_host)


def _known_dead(room: BatchCapacity, hosts: set[str]) -> set[str]:
    """Stock Nova makes no such call, so a boot waits only a moment for it."""
    try:
        with services.briefly():
            return room.dead_hosts(hosts)
    except PortError:
        LOG.info("Neutron did not list the hosts' agents in time, so they are taken to be alive.")
        return set()
