"""Tell Tempest what the running cloud can do."""

from settings import LIBVIRT, OVN, PASSWORD, RACKS, REGION, URL


def tempest_conf(admin, workspace, public):
    image = admin("GET", "glance", "/images?name=tiny")["images"][0]["id"]
    extensions = [each["alias"] for each in admin("GET", "neutron", "/extensions")["extensions"]]
    return f"""[DEFAULT]
log_file = {workspace}/tempest.log
[oslo_concurrency]
lock_path = {workspace}/lock
[auth]
admin_username = admin
admin_password = {PASSWORD}
admin_project_name = admin
admin_domain_name = Default
[identity]
uri_v3 = {URL["keystone"]}/v3
region = {REGION}
[compute]
image_ref = {image}
image_ref_alt = {image}
flavor_ref = small
flavor_ref_alt = large
min_compute_nodes = {len(RACKS)}
max_microversion = latest
build_timeout = {180 if LIBVIRT else 60}
[compute-feature-enabled]
resize = true
snapshot = false
metadata_service = false
block_migration_for_live_migration = {not LIBVIRT}
live_migrate_back_and_forth = true
[placement]
max_microversion = latest
[network]
project_network_cidr = 198.18.128.0/17
public_network_id = {public["id"]}
floating_network_name = {public["name"]}
[network-feature-enabled]
api_extensions = {",".join(extensions)}
port_security = true
qos_placement_physnet = fabric
qos_min_bw_and_pps = {not OVN}
provider_net_base_segmentation_id = 4000
[validation]
run_validation = {LIBVIRT}
image_ssh_user = root
image_ssh_password = {PASSWORD}
image_alt_ssh_user = root
image_alt_ssh_password = {PASSWORD}
ssh_timeout = 120
[service_available]
neutron = true
cinder = false
swift = false
horizon = false
"""
