"""The gateway to Neutron. Nothing outside this package imports neutronclient."""

from orchestrator.clients.neutron.gateway import Neutron
from orchestrator.clients.neutron.restarts import Restarts
from orchestrator.clients.neutron.topology import Caches
from orchestrator.clients.neutron.transport import NeutronTransport

__all__ = ["Caches", "Neutron", "NeutronTransport", "Restarts"]
