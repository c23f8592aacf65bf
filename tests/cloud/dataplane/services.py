"""The commands of the data plane's processes, and what Nova and Neutron are told about them."""

import sys

from dataplane.namespaces import UNDERLAY, on
from settings import BIN, HERE, LIBVIRT, RACKS, ROOT

SOCKETS = {name: f"unix:{ROOT}/ovn/{name}.sock" for name in ("nb", "sb")}
NEUTRON_OPTIONS = {
    "DEFAULT": {
        "service_plugins": "ovn-router,segments,qos,placement,trunk",
        "rpc_workers": 0,
        "rpc_state_report_workers": 0,
    },
    "ml2": {
        "type_drivers": "flat,vlan,geneve",
        "project_network_types": "geneve",
        "mechanism_drivers": "ovn",
    },
    "ml2_type_geneve": {"vni_ranges": "1:2000", "max_header_size": 38},
    "ovn": {
        "ovn_nb_connection": SOCKETS["nb"],
        "ovn_sb_connection": SOCKETS["sb"],
        "ovn_metadata_enabled": True,
        "dns_servers": "127.0.0.1",
    },
}


def commands():
    python = ["env", f"PYTHONPATH={HERE}", sys.executable, "-m"]
    found = {
        "agents": [*python, "dataplane.controllers"],
        "host-relay": [*python, "dataplane.host_relay"],
        "taps": [*python, "dataplane.taps"],
        "ovn-northd": [
            "ovn-northd",
            *(f"--ovn{name}-db={socket}" for name, socket in SOCKETS.items()),
            f"--unixctl={ROOT}/ovn/northd.ctl",
        ],
    }
    for name, socket in SOCKETS.items():
        stem = f"{ROOT}/ovn/{name}"
        found[f"ovn-{name}"] = [
            "ovsdb-server",
            f"{stem}.db",
            f"--remote=p{socket}",
            f"--unixctl={stem}.ctl",
        ]
    for host in RACKS:
        database = f"{ROOT}/hosts/{host}/ovs.db"
        programs = {
            "ovsdb": ["ovsdb-server", database, "--remote=punix:/run/openvswitch/db.sock"],
            "vswitchd": ["ovs-vswitchd", "--pidfile", "--disable-system"],
            "ovn": ["ovn-controller", "--pidfile"],
            "virtlogd": ["virtlogd"],
            "libvirtd": ["libvirtd", "--listen"],
        }
        found |= {f"{host}-{name}": on(host, *words) for name, words in programs.items()}
    return found


def compute_options(host):
    helper = {"helper_command": f"{BIN}/privsep-helper"}  # The default needs sudo and rootwrap.
    options = {
        "DEFAULT": {"vif_plugging_is_fatal": True, "vif_plugging_timeout": 40},
        "os_vif_ovs": {"ovsdb_connection": "unix:/run/openvswitch/db.sock"},
        "vif_plug_ovs_privileged": helper,
        "nova_sys_admin": helper,
    }
    if LIBVIRT:
        options["DEFAULT"] |= {
            "instances_path": ROOT / "instances",
            "force_config_drive": True,
            "shutdown_timeout": 0,  # The guest ignores a request to shut down.
        }
        options["libvirt"] = {
            "virt_type": "qemu",
            "cpu_mode": "none",
            "live_migration_scheme": "tcp",
            "live_migration_inbound_addr": UNDERLAY[host],
        }
    return options
