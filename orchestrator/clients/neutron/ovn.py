"""Make Neutron notice an ovn-controller that has crashed, so that it stops binding ports there.

With OVN, Neutron checks its controllers only when somebody lists agents. It limits those checks to
two in each `agent_down_time`, however often it is asked.
"""

from orchestrator.clients.cache import Cache
from orchestrator.clients.neutron.transport import NeutronTransport

SECONDS = 20.0
DETECTION_SECONDS = 600.0


class LivenessPrompt:
    def __init__(self) -> None:
        self._has_ovn: Cache[None, bool] = Cache(DETECTION_SECONDS)

    def send(self, neutron: NeutronTransport) -> None:
        def list_controllers(**filters: str) -> bool:
            query = {"binary": "ovn-controller", "fields": "id", **filters}
            reply = neutron.call("GET", "/agents", query=query, expect=(404,))
            return bool(reply.ok and reply["agents"])

        if self._has_ovn.get(None, list_controllers):
            list_controllers(host="-")  # No host has this name, so the reply is small.
