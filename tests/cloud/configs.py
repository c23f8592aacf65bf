"""How the test cloud's configuration differs from the sandbox's, for each of its options."""

import shutil

from orchestrator.sandbox import configs
from orchestrator.sandbox.configs import merged

from dataplane import services as dataplane
from settings import (
    BUSES,
    CA_FILE,
    CELLS,
    LAYOUT,
    LIBVIRT,
    OPTIONS,
    OVN,
    PORT,
    RACKS,
    ROOT,
    SERVER_PEM,
    SWITCHES,
    SYSTEM,
    TLS,
    db,
    nova_release,
)

NEUTRON, NOVA = LAYOUT.conf("neutron"), LAYOUT.conf("nova")


def write_configs():
    files = configs.files(LAYOUT)
    for path, sections in [*for_scenarios(), *for_system_servers(), *for_release(), *for_ovn()]:
        files[path] = merged(files[path], sections)
    if CELLS:
        split_into_cells(files)
    configs.write(LAYOUT, files)
    if OVN:
        shutil.rmtree(SWITCHES.reports)
    if TLS:
        write_certificates()
    if CELLS:
        (ROOT / "etc/nova/policy.yaml").write_text('"compute:servers:resize:cross_cell": "@"\n')
    (ROOT / "rabbitmq.conf").write_text(
        f"listeners.tcp.1 = 127.0.0.1:{PORT['rabbit']}\n"
        "distribution.listener.interface = 127.0.0.1\n"
    )


def for_scenarios():
    """Dead services are noticed soon, no burst fills a host, and notifications are logged."""
    down_time = 75 if LIBVIRT else 20
    yield NEUTRON, {"DEFAULT": {"agent_down_time": down_time}}
    nova = {
        "DEFAULT": {
            "service_down_time": 30,
            "report_interval": 5,
            "initial_cpu_allocation_ratio": 64,
        },
        "conductor": {"workers": OPTIONS.get("CLOUD_CONDUCTORS", 1)},
        "notifications": {"notification_format": "versioned"},
        "oslo_messaging_notifications": {"driver": "log"},
    }
    yield NOVA, nova


def for_system_servers():
    if not SYSTEM:
        return
    memcached = f"127.0.0.1:{PORT['memcached']}"
    common = {
        "keystone_authtoken": {"memcached_servers": memcached, "memcache_use_advanced_pool": False},
        "oslo_messaging_rabbit": {"rabbit_quorum_queue": OPTIONS.get("CLOUD_QUEUES") == "quorum"},
    }
    for path in (LAYOUT.conf("placement"), LAYOUT.conf("glance", "glance-api"), NEUTRON, NOVA):
        yield path, common
    cache = {"backend": "dogpile.cache.memcached", "memcache_servers": memcached}
    yield LAYOUT.conf("keystone"), {"cache": cache}
    yield NEUTRON, {"DEFAULT": {"rpc_workers": 1, "rpc_state_report_workers": 1}}


def for_release():
    if nova_release() < 34:
        yield NEUTRON, {"ml2": {"tenant_network_types": "geneve" if OVN else "vxlan"}}
    if nova_release() < 31:  # Neutron serves its API itself.
        api = {"bind_host": "127.0.0.1", "bind_port": PORT["neutron"], "api_workers": 2}
        yield NEUTRON, {"DEFAULT": api}


def for_ovn():
    if OVN:
        yield NEUTRON, dataplane.NEUTRON_OPTIONS
        for host in RACKS:
            yield LAYOUT.conf("nova", host), dataplane.compute_options(host)


def write_certificates():
    import trustme  # Only a cloud with TLS needs it.

    authority = trustme.CA()
    authority.cert_pem.write_to_path(CA_FILE)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(SERVER_PEM)


def split_into_cells(files):
    """Make nova.conf that of the API level. A cell has no API database, and makes no upcall."""
    no_upcalls = {
        "filter_scheduler": {"track_instance_changes": False},
        "workarounds": {"disable_group_policy_check_upcall": True},
    }
    files[NOVA] = merged(files[NOVA], no_upcalls, {"database": {"connection": db("nova_cell0")}})
    for cell in CELLS:
        own = {"DEFAULT": {"transport_url": BUSES[cell]}}
        own["database"] = {"connection": db(f"nova_{cell}")}
        files[LAYOUT.conf("nova", cell)] = merged(files[NOVA], own)
    for name in (*CELLS, *RACKS):  # To Nova, even an empty value tells of that database.
        del files[LAYOUT.conf("nova", name)]["api_database"]
