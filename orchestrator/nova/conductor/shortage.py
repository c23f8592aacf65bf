"""Ask again for the last addresses or ports, at the time when stock Nova would ask.

Stock Nova makes a port only once the scheduler has answered. Until then, a deleted server can
free what is missing, and so can a boot that has reserved it and finds no host.
"""

import time
from collections.abc import Collection
from typing import Any

from flows.model import Constraints, Request, markers
from flows.model.errors import Code, PortError
from flows.runtime.gateways import Network
from orchestrator.nova import translate
from orchestrator.nova.conductor import scheduling

CODES = frozenset({Code.NO_FREE_ADDRESS, Code.ADDRESS_IN_USE, Code.OVER_QUOTA})
WAIT_SECONDS = 30.0
POLL_SECONDS = 0.5


def is_shortage(outcome: object) -> bool:
    return isinstance(outcome, PortError) and outcome.code in CODES


def wait_for_scheduler(context: Any, spec: Any) -> None:
    scheduling.any_host(context, translate.unconstrained(spec, Constraints(), ()))


def wait_for_other_boots(network: Network, request: Request, ours: Collection[str]) -> None:
    """Raises if ports that may be in the way are still reserved when the time is over."""
    networks = {nic.network_id for nic in request.nics}

    def reserved() -> set[str]:
        return {
            port.id
            for port in network.ports_marked(markers.RESERVED)
            if markers.is_spare(port)
            and port.device_id not in ours
            and (port.project_id == request.project_id or port.network_id in networks)
        }

    until, left = time.monotonic() + WAIT_SECONDS, reserved()
    while left:
        if time.monotonic() > until:
            raise PortError(Code.UNAVAILABLE, "Other boots have reserved the last ports.")
        time.sleep(POLL_SECONDS)
        left &= reserved()
