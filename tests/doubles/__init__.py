"""Neutron and Placement in memory, held to the real ones by `tests/contract`.

    world = World(seed=1)                       # Hosts a1, a2 in rack-a and b1, b2 in rack-b.
    project = world.add_project()
    net = world.add_routed_network(project, {"rack-a": [Sub("10.1.0.0/24", size=1)],
                                             "rack-b": ["10.2.0.0/24", slaac("fd02::/64")]})
    world.kill_agent("a1")
    world.state.admin_only.add("create_port")   # A policy that is stricter than the default.
    world.lose_reply("create_port")
    network, placement, site = world.network(), world.placement(), world.site()

A `World` also stands in for `orchestrator.clients.cloud.Cloud`.
"""

from tests.doubles.builder import Builder, Sub, slaac
from tests.doubles.tap import Call, Tap, unavailable
from tests.doubles.world import World

__all__ = ["Builder", "Call", "Sub", "Tap", "World", "slaac", "unavailable"]
