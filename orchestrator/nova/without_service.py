"""The conductor's own work on a server's ports, for when the port service has failed."""

from dataclasses import replace
from typing import Any

from nova import objects
from oslo_log import log

from flows.model import HandOff, Request, Stage
from flows.model.errors import PortError
from orchestrator.nova import translate
from orchestrator.nova.port_service import PortService

LOG = log.getLogger(__name__)

BOUND_DIRECTLY = "port_orchestrator_direct"
"""In system_metadata: the ledger may not know where the ports are, so reschedules bypass it too."""

LEFTOVERS = "port_orchestrator_leftovers"
"""In filter_properties: the service may have made ports that this build does not use."""


def ports_of(service: PortService, context: Any, instance: Any) -> HandOff:
    """The hand-off of a server that has had a build attempt, from Nova's records and Neutron."""
    rows = objects.VirtualInterfaceList.get_by_instance_uuid(context, instance.uuid)
    tags = {row.uuid: row.tag for row in rows}
    given = service.direct(context).recall(
        Request(
            server=instance.uuid,
            project_id=instance.project_id,
            user_id=instance.user_id,
            hostname=instance.hostname,
        ),
        Stage(instance.system_metadata[translate.KEY]),
        # A port that the info cache has lost is taken for the user's, which is never deleted.
        dict.fromkeys(tags, False) | translate.sighting(instance).ports,
    )
    return replace(
        given, ports=tuple(replace(each, tag=tags.get(each.port.id)) for each in given.ports)
    )


def delete_leftovers(service: PortService, context: Any, server: str, project_id: str) -> None:
    """They may hold an address or the quota that the compute needs for the server's new ports."""
    try:
        service.direct(context).delete_unused(server, project_id)
    except PortError as error:
        LOG.warning(
            "The unused ports of server %s could not be deleted now, and will be deleted when the "
            "port service is back. %s",
            server,
            error.message,
        )
