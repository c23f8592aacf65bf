"""The gateway to Placement."""

from orchestrator.clients.placement.gateway import Caches, Placement
from orchestrator.clients.placement.transport import PlacementTransport

__all__ = ["Caches", "Placement", "PlacementTransport"]
