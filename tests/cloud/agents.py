"""Each host's OVS and SR-IOV agents: heartbeats, and reports of ports going up and down."""

import datetime
import threading
import time
import uuid

import oslo_messaging
from oslo_config import cfg

import wiring
from cloud import RACKS, conf

KBPS = {"egress": 10_000_000, "ingress": 10_000_000}
CONTEXT = {"is_admin": True, "user_id": None, "project_id": None}


def states(host, rack):
    common = {"host": host, "topic": "N/A", "resource_versions": {}}
    defaults = {"allocation_ratio": 1.0, "min_unit": 1, "step_size": 1, "reserved": 0}
    yield {
        **common,
        "binary": "neutron-openvswitch-agent",
        "agent_type": "Open vSwitch agent",
        "configurations": {
            "bridge_mappings": {rack: "br-rack", "fabric": "br-fabric"},
            "tunnel_types": ["vxlan"],
            "datapath_type": "system",
            "resource_provider_bandwidths": {"br-rack": KBPS, "br-fabric": KBPS},
            "resource_provider_inventory_defaults": defaults,
            "resource_provider_packet_processing_without_direction": {host: {"any": 10_000}},
            "resource_provider_packet_processing_inventory_defaults": defaults,
            "resource_provider_hypervisors": {"br-rack": host, "br-fabric": host},
        },
    }
    yield {
        **common,
        "binary": "neutron-sriov-nic-agent",
        "agent_type": "NIC Switch agent",
        "configurations": {
            "device_mappings": {"fabric": ["pf0", "pf1"]},
            "resource_provider_bandwidths": {"pf0": KBPS, "pf1": KBPS},
            "resource_provider_inventory_defaults": defaults,
            "resource_provider_hypervisors": {"pf0": host, "pf1": host},
        },
    }


def client(topic, version):
    target = oslo_messaging.Target(exchange="neutron", topic=topic, version=version)
    return oslo_messaging.get_rpc_client(transport, target, timeout=20)


def send_heartbeats():
    reports = client("q-reports-plugin", "1.0")
    started = set()
    while True:
        for host, rack in RACKS.items():
            if wiring.silenced(host):
                continue
            for state in states(host, rack):
                key = host, state["binary"]
                state["uuid"] = str(uuid.uuid4())
                if key not in started:
                    state["start_flag"] = True  # Its mere presence makes Neutron resync Placement.
                now = datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%f")
                try:
                    reports.call(
                        CONTEXT, "report_state", agent_state={"agent_state": state}, time=now
                    )
                    started.add(key)
                except oslo_messaging.MessagingException as error:
                    print(error, flush=True)
        time.sleep(7)


def report_ports():
    plugin = client("q-plugin", "1.5")
    while True:
        for file, host, port_id, state in wiring.pending():
            devices = {"devices_up": [], "devices_down": [], f"devices_{state}": [port_id]}
            try:
                plugin.call(
                    CONTEXT, "update_device_list", agent_id=f"agent-{host}", host=host, **devices
                )
            except oslo_messaging.MessagingException as error:
                print(error, flush=True)
                break  # Try again, in the same order.
            file.unlink()
        time.sleep(0.05)


cfg.CONF([], default_config_files=[conf("neutron")])
transport = oslo_messaging.get_rpc_transport(cfg.CONF)
threading.Thread(target=report_ports, daemon=True).start()
send_heartbeats()
