"""Write the configuration files of the cloud's services."""

import json
import shutil
import sys
from pathlib import Path

import pci
from dataplane import services as dataplane
from settings import (
    BUSES,
    CA_FILE,
    CELLS,
    LIBVIRT,
    OPTIONS,
    OVN,
    PASSWORD,
    PORT,
    RACKS,
    ROOT,
    SERVER_PEM,
    TLS,
    TRANSPORT,
    URL,
    conf,
    db,
    nova_conf,
    nova_release,
)

FILTERS = [
    "ComputeFilter",
    "ComputeCapabilitiesFilter",
    "ImagePropertiesFilter",
    "ServerGroupAntiAffinityFilter",
    "ServerGroupAffinityFilter",
    "PciPassthroughFilter",
]


def write_configs():
    auth = f"""auth_type = password
auth_url = {URL["keystone"]}/v3
username = service
password = {PASSWORD}
project_name = service
user_domain_id = default
project_domain_id = default"""
    common = f"""[keystone_authtoken]
{auth}
interface = public
www_authenticate_uri = {URL["keystone"]}/v3
service_token_roles_required = true
memcached_servers = 127.0.0.1:{PORT["memcached"]}
memcache_use_advanced_pool = false
[oslo_concurrency]
lock_path = {ROOT}/lock
[oslo_messaging_rabbit]
rabbit_quorum_queue = {OPTIONS.get("CLOUD_QUEUES") == "quorum"}
"""
    release = nova_release()
    # Before 2025.1, Neutron serves its API itself.
    neutron_api = f"bind_host = 127.0.0.1\nbind_port = {PORT['neutron']}\napi_workers = 2\n"
    tunnel = "geneve" if OVN else "vxlan"
    texts = {
        "keystone": f"""[database]
connection = {db("keystone")}
[fernet_tokens]
key_repository = {ROOT}/fernet
[fernet_receipts]
key_repository = {ROOT}/fernet
[credential]
key_repository = {ROOT}/credential
[identity]
password_hash_rounds = 4
[token]
expiration = 36000
[cache]
backend = dogpile.cache.memcached
memcache_servers = 127.0.0.1:{PORT["memcached"]}
""",
        "placement": f"[placement_database]\nconnection = {db('placement')}\n{common}",
        "glance": f"""[DEFAULT]
enabled_backends = file:file
[database]
connection = {db("glance")}
[paste_deploy]
flavor = keystone
config_file = {sys.prefix}/etc/glance/glance-api-paste.ini
[glance_store]
default_backend = file
[file]
filesystem_store_datadir = {ROOT}/images
[os_glance_staging_store]
filesystem_store_datadir = {ROOT}/staging
[os_glance_tasks_store]
filesystem_store_datadir = {ROOT}/tasks
{common}""",
        "neutron": f"""[DEFAULT]
transport_url = {TRANSPORT}
core_plugin = ml2
service_plugins = {"ovn-router" if OVN else "router"},segments,qos,placement,trunk
api_paste_config = {sys.prefix}/etc/neutron/api-paste.ini
state_path = {ROOT}/state
dns_domain = lab.example.
dhcp_agent_notification = false
agent_down_time = {75 if LIBVIRT else 20}
{neutron_api if release < 31 else ""}rpc_workers = {0 if OVN else 1}
rpc_state_report_workers = {0 if OVN else 1}
send_events_interval = 1
[database]
connection = {db("neutron")}
[ml2]
type_drivers = flat,vlan,{tunnel}
{"project" if release >= 34 else "tenant"}_network_types = {tunnel}
mechanism_drivers = {"ovn" if OVN else "openvswitch,sriovnicswitch"}
extension_drivers = port_security,qos,dns
[ovs_driver]
vnic_type_prohibit_list = direct
[ml2_type_vlan]
network_vlan_ranges = rack-a,rack-b,fabric
[ml2_type_vxlan]
vni_ranges = 1:2000
{dataplane.NEUTRON_OPTIONS if OVN else ""}[quotas]
quota_port = -1
quota_network = -1
quota_subnet = -1
[nova]
{auth}
[placement]
{auth}
{common}""",
        "nova": f"""[DEFAULT]
transport_url = {TRANSPORT}
my_ip = 127.0.0.1
state_path = {ROOT}/state
compute_driver = fake.LabDriver
vif_plugging_is_fatal = false
vif_plugging_timeout = 0
service_down_time = 30
report_interval = 5
[api_database]
connection = {db("nova_api")}
[database]
connection = {db("nova_cell1")}
[wsgi]
api_paste_config = {sys.prefix}/etc/nova/api-paste.ini
[conductor]
workers = {OPTIONS.get("CLOUD_CONDUCTORS", 1)}
[scheduler]
workers = 1
query_placement_for_routed_network_aggregates = true
[filter_scheduler]
enabled_filters = {",".join(FILTERS)}
[quota]
instances = -1
cores = -1
ram = -1
[vnc]
enabled = false
[notifications]
notification_format = versioned
[oslo_messaging_notifications]
driver = log
[service_user]
send_service_user_token = true
{auth}
[neutron]
{auth}
[placement]
{auth}
{common}""",
    }
    for service, text in texts.items():
        Path(conf(service)).parent.mkdir(parents=True, exist_ok=True)
        Path(conf(service)).write_text(text)
    shutil.copy(conf("glance"), ROOT / "etc/glance/glance-api.conf")
    if release < 34:
        shutil.copy(f"{sys.prefix}/etc/glance/glance-api-paste.ini", ROOT / "etc/glance")
    if TLS:
        write_certificates()
    if CELLS:
        split_into_cells(texts["nova"])
    shutil.copy(f"{sys.prefix}/etc/nova/api-paste.ini", ROOT / "etc/nova")
    # A file of its own, so that a compute with a hypervisor that has no devices can leave it out.
    (ROOT / "etc/nova/pci.conf").write_text(f"[pci]\ndevice_spec = {json.dumps(pci.DEVICE_SPEC)}\n")
    for host in RACKS:
        (ROOT / "state" / host).mkdir(parents=True, exist_ok=True)
        (ROOT / f"etc/nova/{host}.conf").write_text(
            f"[DEFAULT]\nhost = {host}\nstate_path = {ROOT}/state/{host}\n"
            # A compute that is told of this database tries to reach the cells, and can die of it.
            # To Nova, even an empty value tells of it, so a cell's own file gets no such line.
            + ("" if CELLS else "[api_database]\nconnection =\n")
            + (dataplane.compute_options(host) if OVN else "")
        )
    (ROOT / "rabbitmq.conf").write_text(
        f"listeners.tcp.1 = 127.0.0.1:{PORT['rabbit']}\n"
        "distribution.listener.interface = 127.0.0.1\n"
    )
    users = {"admin": "admin", "demo": "demo", "service": "service"}
    (ROOT / "clouds.yaml").write_text(
        "clouds:\n"
        + "".join(
            f"  {user}:\n    auth: {{auth_url: '{URL['keystone']}/v3', username: {user}, "
            f"password: {PASSWORD}, project_name: {project}, user_domain_id: default, "
            "project_domain_id: default}\n"
            for user, project in users.items()
        )
    )


def write_certificates():
    import trustme  # Only a cloud with TLS needs it.

    authority = trustme.CA()
    authority.cert_pem.write_to_path(CA_FILE)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(SERVER_PEM)


def split_into_cells(single):
    """Make nova.conf that of the API level. A cell has no API database, and makes no upcall."""
    single += (
        "[filter_scheduler]\ntrack_instance_changes = false\n"
        "[workarounds]\ndisable_group_policy_check_upcall = true\n"
    )
    Path(conf("nova")).write_text(single.replace(db("nova_cell1"), db("nova_cell0")))
    for cell in CELLS:
        Path(nova_conf(cell)).write_text(
            single.replace(f"[api_database]\nconnection = {db('nova_api')}\n", "")
            .replace(db("nova_cell1"), db(f"nova_{cell}"))
            .replace(TRANSPORT, BUSES[cell])
        )
    (ROOT / "etc/nova/policy.yaml").write_text('"compute:servers:resize:cross_cell": "@"\n')
