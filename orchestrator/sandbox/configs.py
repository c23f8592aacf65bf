"""Write the files that configure the services and their clients. Most of them hold a password."""

import base64
import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from orchestrator.sandbox import extra, pci
from orchestrator.sandbox.layout import ACCOUNTS, REGION, Layout
from orchestrator.sandbox.switches import Switches
from orchestrator.sandbox.topology import HOSTS, PHYSNETS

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
FILTERS = (
    "ComputeFilter",
    "ComputeCapabilitiesFilter",
    "ImagePropertiesFilter",
    "ServerGroupAntiAffinityFilter",
    "ServerGroupAffinityFilter",
    "PciPassthroughFilter",
)

Sections = dict[str, dict[str, object]]
Files = dict[Path, Sections]


def merged(*layers: Sections) -> Sections:
    """An option of a later layer wins."""
    names = dict.fromkeys(name for layer in layers for name in layer)
    return {
        name: {key: value for layer in layers for key, value in layer.get(name, {}).items()}
        for name in names
    }


def files(layout: Layout) -> Files:
    """The options of every service, which a caller may change before it calls `write`."""
    common: Sections = {
        "DEFAULT": {"transport_url": layout.transport_url},
        "keystone_authtoken": {
            **_client(layout),
            "interface": "public",
            "www_authenticate_uri": layout.url("keystone") + "/v3",
            "service_token_roles_required": True,
        },
        "oslo_concurrency": {"lock_path": layout.root / "lock"},
    }
    services = {
        layout.conf("keystone"): _keystone(layout),
        layout.conf("placement"): _placement(layout),
        layout.conf("glance", "glance-api"): _glance(layout),
        layout.conf("neutron"): _neutron(layout),
        layout.conf("nova"): _nova(layout),
    }
    return {
        **{path: merged(common, sections) for path, sections in services.items()},
        **{layout.conf("nova", host): _compute(layout, host) for host in HOSTS},
        # A file of its own, so that a compute whose hypervisor has no devices can leave it out.
        layout.conf("nova", "pci"): {"pci": {"device_spec": json.dumps(pci.DEVICE_SPEC)}},
    }


def write(layout: Layout, options: Files) -> None:
    """Fill the cloud's directory with all that its services need to start."""
    root, switches = layout.root, Switches(layout.root)
    states = (root / "state" / host for host in HOSTS)
    for folder in (root / "lock", switches.directory, switches.guests, switches.reports, *states):
        folder.mkdir(parents=True)
    for path, sections in options.items():
        write_ini(path, sections)
    # These two services look for the file beside their configuration.
    shutil.copy(extra.installed_file("nova", "api-paste.ini"), root / "etc/nova")
    shutil.copy(extra.installed_file("glance", "glance-api-paste.ini"), root / "etc/glance")
    for key in ("keys/0", "keys/1"):
        _write_private(root / key, base64.urlsafe_b64encode(os.urandom(32)).decode())
    admin = layout.auth("admin")
    bootstrap = {
        "admin_username": admin["username"],
        "admin_password": admin["password"],
        "project_name": admin["project_name"],
        "admin_role_name": "admin",
        "service_name": "keystone",
        "region_id": REGION,
        "public_url": admin["auth_url"],
        "internal_url": admin["auth_url"],
    }
    _write_private(root / "etc/keystone/bootstrap.json", json.dumps(bootstrap))
    users = {"sandbox": "service", **{user: user for user in ACCOUNTS}}
    clouds = {
        name: {"auth": layout.auth(user), "region_name": REGION} for name, user in users.items()
    }
    _write_private(root / "clouds.yaml", json.dumps({"clouds": clouds}, indent=2))  # JSON is YAML.


def product(layout: Layout) -> Sections:
    """For portctl. With a ``transport_url`` added, it is for port-conductor too."""
    return {
        "database": {"connection": f"sqlite:///{layout.root / 'ledger.sqlite'}"},
        "neutron": _client(layout),
        "placement": _client(layout),
    }


def _client(layout: Layout) -> dict[str, object]:
    return {"auth_type": "password", **layout.auth("service")}


def _database(layout: Layout, name: str) -> dict[str, object]:
    return {"connection": layout.database_url(name), "sqlite_synchronous": False}


def _keystone(layout: Layout) -> Sections:
    keys: dict[str, object] = {"key_repository": layout.root / "keys"}
    return {
        "database": _database(layout, "keystone"),
        "fernet_tokens": keys,
        "fernet_receipts": keys,
        "credential": keys,
        "identity": {"password_hash_rounds": 4},
        "token": {"expiration": 36000},
        "cache": {"backend": "oslo_cache.dict"},
    }


def _placement(layout: Layout) -> Sections:
    return {"placement_database": {**_database(layout, "placement"), "sync_on_startup": True}}


def _glance(layout: Layout) -> Sections:
    stores = ("file", "os_glance_staging_store", "os_glance_tasks_store")
    return {
        "DEFAULT": {"enabled_backends": "file:file"},
        "database": _database(layout, "glance"),
        "paste_deploy": {
            "flavor": "keystone",
            "config_file": layout.root / "etc/glance/glance-api-paste.ini",
        },
        "glance_store": {"default_backend": "file"},
        **{each: {"filesystem_store_datadir": layout.root / "images" / each} for each in stores},
    }


def _neutron(layout: Layout) -> Sections:
    return {
        "DEFAULT": {
            "core_plugin": "ml2",
            "service_plugins": "router,segments,qos,placement,trunk",
            "api_paste_config": extra.installed_file("neutron", "api-paste.ini"),
            "state_path": layout.root / "state",
            "dns_domain": "sandbox.example.",
            # Agents die only when they are silenced, not because the machine was busy or asleep.
            "agent_down_time": 14 * 24 * 3600,
            "dhcp_agent_notification": False,
            "send_events_interval": 1,
        },
        "database": _database(layout, "neutron"),
        "ml2": {
            "type_drivers": "flat,vlan,vxlan",
            "project_network_types": "vxlan",
            "mechanism_drivers": "openvswitch,sriovnicswitch",
            "extension_drivers": "port_security,qos,dns",
        },
        # Otherwise the bridges offer bandwidth to SR-IOV ports too.
        "ovs_driver": {"vnic_type_prohibit_list": "direct"},
        "ml2_type_vlan": {"network_vlan_ranges": ",".join(f"{each}:1:1000" for each in PHYSNETS)},
        "ml2_type_vxlan": {"vni_ranges": "1:2000"},
        "quotas": dict.fromkeys(UNLIMITED, -1),
        "nova": _client(layout),
        "placement": _client(layout),
    }


def _nova(layout: Layout) -> Sections:
    return {
        "DEFAULT": {
            "my_ip": "127.0.0.1",
            "state_path": layout.root / "state",
            "compute_driver": "fake.LabDriver",
            "initial_cpu_allocation_ratio": 1.0,
            "vif_plugging_is_fatal": False,
            "vif_plugging_timeout": 0,
        },
        "api_database": _database(layout, "nova_api"),
        "database": _database(layout, "nova_cell1"),
        "conductor": {"workers": 1},
        "scheduler": {"workers": 1, "query_placement_for_routed_network_aggregates": True},
        "filter_scheduler": {"enabled_filters": ",".join(FILTERS)},
        "quota": dict.fromkeys(("instances", "cores", "ram"), -1),
        "vnc": {"enabled": False},
        "notifications": {"notification_format": "unversioned"},
        "service_user": {"send_service_user_token": True, **_client(layout)},
        "neutron": _client(layout),
        "placement": _client(layout),
    }


def _compute(layout: Layout, host: str) -> Sections:
    return {
        "DEFAULT": {"host": host, "state_path": layout.root / "state" / host},
        # A compute that is told of this database tries to reach the cells, and can die of it.
        "api_database": {"connection": ""},
    }


def write_ini(path: Path, sections: Mapping[str, Mapping[str, object]]) -> None:
    lines = []
    for section, options in sections.items():
        lines += [f"[{section}]", *(f"{key} = {value}" for key, value in options.items()), ""]
    _write_private(path, "\n".join(lines).replace("$", "$$"))  # oslo.config expands $name.


def _write_private(path: Path, text: str) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    path.write_text(text, encoding="utf-8")
