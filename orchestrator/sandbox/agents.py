"""Each host's OVS and SR-IOV agents: heartbeats, and reports of ports going up and down.

They use Neutron's RPC, as real agents do. The arguments name Neutron's configuration.
"""

import datetime
import logging
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import oslo_messaging
from oslo_config import cfg

from orchestrator.sandbox.pci import FUNCTIONS
from orchestrator.sandbox.switches import Switches
from orchestrator.sandbox.topology import FABRIC, HOSTS

LOG = logging.getLogger(__name__)

KBPS = {"egress": 10_000_000, "ingress": 10_000_000}
KPPS = 10_000
CONTEXT = {"is_admin": True, "user_id": None, "project_id": None}
CALL_SECONDS = 20


def states(host: str) -> Iterator[dict[str, Any]]:
    defaults = {"allocation_ratio": 1.0, "min_unit": 1, "step_size": 1, "reserved": 0}

    def state(binary: str, agent_type: str, devices: list[str], **more: Any) -> dict[str, Any]:
        return {
            "host": host,
            "topic": "N/A",
            "binary": binary,
            "agent_type": agent_type,
            "uuid": str(uuid.uuid4()),
            "resource_versions": {},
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
        [*FUNCTIONS],
        device_mappings={FABRIC: [*FUNCTIONS]},
    )


def _called(client: Any, method: str, **arguments: Any) -> bool:
    try:
        client.call(CONTEXT, method, **arguments)
    except oslo_messaging.MessagingException as error:
        LOG.warning("%s failed: %s", method, error)
        return False
    return True


def send_heartbeats(client: Any, switches: Switches, interval: float) -> None:
    starting = {(host, state["binary"]) for host in HOSTS for state in states(host)}
    while True:
        for host in HOSTS:
            for state in () if switches.silenced(host) else states(host):
                if (agent := (host, state["binary"])) in starting:
                    state["start_flag"] = True  # Its mere presence makes Neutron resync Placement.
                now = datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%f")
                if _called(client, "report_state", agent_state={"agent_state": state}, time=now):
                    starting.discard(agent)
        time.sleep(1 if starting else interval)


def report_ports(client: Any, switches: Switches) -> None:
    while True:
        for file, host, port_id, state in switches.pending():
            devices = {"devices_up": [], "devices_down": [], f"devices_{state}": [port_id]}
            agent = {"agent_id": f"agent-{host}", "host": host}
            if not _called(client, "update_device_list", **agent, **devices):
                break  # Try again, in the same order.
            file.unlink()
        time.sleep(0.05)


def main() -> None:
    cfg.CONF.register_opt(cfg.IntOpt("agent_down_time"))
    cfg.CONF()
    transport, switches = oslo_messaging.get_rpc_transport(cfg.CONF), Switches(Path.cwd())

    def client(topic: str, version: str) -> Any:
        target = oslo_messaging.Target(exchange="neutron", topic=topic, version=version)
        return oslo_messaging.get_rpc_client(transport, target, timeout=CALL_SECONDS)

    plugin = client("q-plugin", "1.5")
    threading.Thread(target=report_ports, args=[plugin, switches], daemon=True).start()
    send_heartbeats(client("q-reports-plugin", "1.0"), switches, cfg.CONF.agent_down_time / 3)


if __name__ == "__main__":
    main()
