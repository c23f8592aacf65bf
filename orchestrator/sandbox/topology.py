"""The simulated hosts, and the physical networks that they reach."""

HOSTS = {"a1": "rack-a", "a2": "rack-a", "b1": "rack-b", "b2": "rack-b"}
FABRIC = "fabric"
"""The physical network that every host reaches."""
PHYSNETS = (*dict.fromkeys(HOSTS.values()), FABRIC)


def hosts_on(physnet: str) -> set[str]:
    """The hosts that are wired to a physical network."""
    return {host for host, rack in HOSTS.items() if physnet in (rack, FABRIC)}
