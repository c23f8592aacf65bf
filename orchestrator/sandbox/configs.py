"""Write the files that configure the services and their clients. All of them hold a password."""

import json
from collections.abc import Mapping
from pathlib import Path

from orchestrator.sandbox import extra
from orchestrator.sandbox.topology import PHYSNETS

REGION = "sandbox"
UNLIMITED = (
    "default_quota",
    "quota_floatingip",
    "quota_network",
    "quota_port",
    "quota_rbac_policy",
    "quota_router",
    "quota_security_group",
    "quota_security_group_rule",
    "quota_subnet",
)

Auth = Mapping[str, str]
Sections = Mapping[str, Mapping[str, object]]


def write_services(root: Path, auth: Auth) -> None:
    """Configure Keystone, Neutron and Placement, which run with root as their directory."""
    client = {"auth_type": "password", **auth}
    authtoken = {**client, "interface": "public", "www_authenticate_uri": auth["auth_url"]}
    keys = {"key_repository": root / "keys"}
    keystone: Sections = {
        "DEFAULT": {"transport_url": "fake:/"},
        "database": _database("keystone"),
        "fernet_tokens": keys,
        "fernet_receipts": keys,
        "credential": keys,
        "identity": {"password_hash_rounds": 4},
        "cache": {"backend": "oslo_cache.dict"},
    }
    placement: Sections = {
        "placement_database": {**_database("placement"), "sync_on_startup": True},
        "keystone_authtoken": authtoken,
    }
    neutron = {
        **_neutron(root),
        "keystone_authtoken": authtoken,
        "nova": client,
        "placement": client,
    }
    _write_ini(root / "keystone.conf", keystone)
    _write_ini(root / "placement.conf", placement)
    _write_ini(root / "neutron.conf", neutron)
    bootstrap = {
        "admin_username": auth["username"],
        "admin_password": auth["password"],
        "project_name": auth["project_name"],
        "admin_role_name": "admin",
        "service_name": "keystone",
        "region_id": REGION,
        "public_url": auth["auth_url"],
        "internal_url": auth["auth_url"],
    }
    _write_private(root / "bootstrap.json", json.dumps(bootstrap))


def write_product(path: Path, auth: Auth) -> None:
    """Configure portctl and port-conductor, with the ledger beside the file."""
    client = {"auth_type": "password", **auth}
    database = {"connection": f"sqlite:///{path.with_name('ledger.sqlite')}"}
    _write_ini(path, {"database": database, "neutron": client, "placement": client})


def write_clouds(path: Path, accounts: Mapping[str, Auth]) -> None:
    clouds = {name: {"auth": auth, "region_name": REGION} for name, auth in accounts.items()}
    _write_private(path, json.dumps({"clouds": clouds}, indent=2) + "\n")  # JSON is YAML.


def _neutron(root: Path) -> Sections:
    return {
        "DEFAULT": {
            "core_plugin": "ml2",
            "service_plugins": "router,segments,qos,placement,trunk",
            "api_paste_config": extra.neutron_paste_config(),
            "state_path": root,
            "transport_url": "fake:/",
            "rpc_workers": 0,
            "dns_domain": "sandbox.example.",
            # Agents die only when silenced, not because the machine was busy or asleep.
            "agent_down_time": 14 * 24 * 3600,
            "dhcp_agent_notification": False,
            "send_events_interval": 1,
            "notify_nova_on_port_status_changes": False,
            "notify_nova_on_port_data_changes": False,
        },
        "database": _database("neutron"),
        "oslo_concurrency": {"lock_path": root},
        "ml2": {
            "type_drivers": "flat,vlan,vxlan",
            "project_network_types": "vxlan",
            "mechanism_drivers": "openvswitch,sriovnicswitch",
            "extension_drivers": "port_security,qos,dns",
        },
        # Otherwise the bridges offer bandwidth to SR-IOV ports too.
        "ovs_driver": {"vnic_type_prohibit_list": "direct"},
        "ml2_type_vlan": {"network_vlan_ranges": ",".join(f"{each}:1:1000" for each in PHYSNETS)},
        "ml2_type_vxlan": {"vni_ranges": "1:1000"},
        "quotas": dict.fromkeys(UNLIMITED, -1),
    }


def _database(name: str) -> dict[str, object]:
    return {"connection": f"sqlite:///{name}.db?timeout=30", "sqlite_synchronous": False}


def _write_ini(path: Path, sections: Sections) -> None:
    lines = []
    for section, options in sections.items():
        lines += [f"[{section}]", *(f"{key} = {value}" for key, value in options.items()), ""]
    _write_private(path, "\n".join(lines).replace("$", "$$"))  # oslo.config expands $name.


def _write_private(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text, encoding="utf-8")
