"""The simulated hosts, and what their agents report."""

from collections.abc import Iterator
from typing import Any

HOSTS = {"a1": "rack-a", "a2": "rack-a", "b1": "rack-b", "b2": "rack-b"}
FABRIC = "fabric"
"""The physical network that every host reaches."""
PHYSNETS = (*dict.fromkeys(HOSTS.values()), FABRIC)
INVENTORY = {"VCPU": {"total": 64}, "MEMORY_MB": {"total": 262144}, "DISK_GB": {"total": 2000}}
KBPS = {"egress": 10_000_000, "ingress": 10_000_000}
KPPS = 10_000
FUNCTIONS = ["pf0", "pf1"]


def hosts_on(physnet: str) -> set[str]:
    """The hosts that are wired to a physical network."""
    return {host for host, rack in HOSTS.items() if physnet in (rack, FABRIC)}


def agent_states(host: str) -> Iterator[dict[str, Any]]:
    """What the host's OVS and SR-IOV agents would report."""
    defaults = {"allocation_ratio": 1.0, "min_unit": 1, "step_size": 1, "reserved": 0}

    def state(binary: str, agent_type: str, devices: list[str], **more: Any) -> dict[str, Any]:
        return {
            "host": host,
            "topic": "N/A",
            "binary": binary,
            "agent_type": agent_type,
            "configurations": {
                "resource_provider_bandwidths": dict.fromkeys(devices, KBPS),
                "resource_provider_hypervisors": dict.fromkeys(devices, host),
                "resource_provider_inventory_defaults": defaults,
                **more,
            },
        }

    yield state(
        "neutron-openvswitch-agent",
        "Open vSwitch agent",
        ["br-rack", "br-fabric"],
        bridge_mappings={HOSTS[host]: "br-rack", FABRIC: "br-fabric"},
        tunnel_types=["vxlan"],
        datapath_type="system",
        resource_provider_packet_processing_without_direction={host: {"any": KPPS}},
        resource_provider_packet_processing_inventory_defaults=defaults,
    )
    yield state(
        "neutron-sriov-nic-agent",
        "NIC Switch agent",
        FUNCTIONS,
        device_mappings={FABRIC: FUNCTIONS},
    )
