"""Create the users, catalog, image, flavors and networks that README.md lists."""

from datetime import datetime, timezone

from api import Api
from processes import require, run, until
from settings import HERE, LIBVIRT, OVN, PASSWORD, RACKS, ROOT, URL


def identity():
    admin = Api()
    roles = {role["name"]: role["id"] for role in admin("GET", "keystone", "/roles")["roles"]}
    for name, grants in {"service": ("admin", "service"), "demo": ("member",)}.items():
        project = admin.create("keystone", "/projects", "project", name=name, domain_id="default")
        user = admin.create("keystone", "/users", "user", name=name, password=PASSWORD)
        for role in grants:
            admin(
                "PUT",
                "keystone",
                f"/projects/{project['id']}/users/{user['id']}/roles/{roles[role]}",
            )
    endpoints = {
        "placement": URL["placement"],
        "network": URL["proxy"],
        "image": URL["glance"],
        "compute": URL["nova"] + "/v2.1",
    }
    for kind, url in endpoints.items():
        service = admin.create("keystone", "/services", "service", type=kind, name=kind)
        for interface in ("public", "internal"):
            admin.create(
                "keystone",
                "/endpoints",
                "endpoint",
                service_id=service["id"],
                interface=interface,
                url=url,
                region_id="lab",
            )


def providers(admin, query=""):
    return admin("GET", "placement", "/resource_providers" + query)["resource_providers"]


def wait_for_computes():
    def reported():
        require(*RACKS)
        return len(providers(admin, "?resources=VCPU:1")) == len(RACKS)

    admin = Api()
    until("computes", reported, 300)


def wait_for_heartbeats(since, hosts=RACKS):
    """Wait until each of these computes has reported in after the given time."""

    def fresh(service):
        reported = datetime.fromisoformat(service["updated_at"] or "1970-01-01")
        return (
            service["host"] not in hosts
            or reported.replace(tzinfo=timezone.utc).timestamp() > since
        )

    admin = Api()
    until(
        "computes",
        lambda: all(
            map(fresh, admin("GET", "nova", "/os-services?binary=nova-compute")["services"])
        ),
    )


def routed_network(admin, name, vlan, cidrs, dhcp=False):
    """Create a shared network with one VLAN segment per rack; cidrs maps rack to its subnets."""

    def place(rack):
        return {"network_type": "vlan", "physical_network": rack, "segmentation_id": vlan}

    first, *others = cidrs
    network = admin.create(
        "neutron",
        "/networks",
        "network",
        name=name,
        shared=True,
        **{f"provider:{key}": value for key, value in place(first).items()},
    )
    for rack in others:
        admin.create("neutron", "/segments", "segment", network_id=network["id"], **place(rack))
    for segment in admin("GET", "neutron", f"/segments?network_id={network['id']}")["segments"]:
        for cidr in cidrs[segment["physical_network"]]:
            admin.create(
                "neutron",
                "/subnets",
                "subnet",
                network_id=network["id"],
                cidr=cidr,
                ip_version=4,
                segment_id=segment["id"],
                enable_dhcp=dhcp,
                name=f"{name}-{segment['physical_network']}",
            )
        until(
            "segment inventory",
            lambda uuid=segment["id"]: providers(admin, f"?uuid={uuid}&resources=IPV4_ADDRESS:1"),
        )
    return network


def image(admin, name, data, **fields):
    usual = {"name": name, "disk_format": "raw", "container_format": "bare", "visibility": "public"}
    made = admin("POST", "glance", "/images", usual | fields)["id"]
    headers = {"Content-Type": "application/octet-stream"}
    admin("PUT", "glance", f"/images/{made}/file", data=data, headers=headers)
    return made


def guest_system(admin):
    """Upload a kernel and a ramdisk. Return the fields that make an image boot from them."""
    run(HERE / "dataplane/build-guest", ROOT / "guest")
    fields = {"os_command_line": "console=ttyS0 quiet nokaslr ipv6.disable=1"}
    for part, kind in {"kernel": "aki", "ramdisk": "ari"}.items():  # Glance refuses them as raw.
        data = (ROOT / "guest" / part).read_bytes()
        fields[f"{part}_id"] = image(admin, part, data, disk_format=kind, container_format=kind)
    return fields


def resources():
    admin = Api()
    devices = len(RACKS) * (1 if OVN else 4)
    until(
        "agents",
        lambda: len(providers(admin, "?resources=NET_BW_EGR_KILOBIT_PER_SEC:1")) == devices,
    )
    if LIBVIRT:
        image(admin, "tiny", bytes(1 << 20), **guest_system(admin))
    else:
        image(admin, "tiny", bytes(1024))
    small = 128 if LIBVIRT else 64
    for name, ram in {"small": small, "large": small + 64}.items():
        admin.create("nova", "/flavors", "flavor", id=name, name=name, ram=ram, vcpus=1, disk=1)
    for index in range(4):
        network = admin.create(
            "neutron", "/networks", "network", name=f"overlay{index}", shared=True
        )
        admin.create(
            "neutron",
            "/subnets",
            "subnet",
            network_id=network["id"],
            ip_version=4,
            cidr=f"198.18.{index * 4}.0/22",
            enable_dhcp=OVN,
        )
    fabric = admin.create(
        "neutron",
        "/networks",
        "network",
        name="fabric",
        shared=True,
        **{
            "provider:network_type": "vlan",
            "provider:physical_network": "fabric",
            "provider:segmentation_id": 10,
        },
    )
    admin.create(
        "neutron",
        "/subnets",
        "subnet",
        network_id=fabric["id"],
        ip_version=4,
        cidr="198.18.32.0/22",
        enable_dhcp=OVN,
    )
    racks = {"rack-a": ["198.19.0.0/24"], "rack-b": ["198.19.1.0/24"]}
    routed_network(admin, "routed", 100, racks, dhcp=OVN)
    # With DHCP, OVN's metadata port would take the one address.
    routed_network(admin, "tight", 101, {"rack-a": ["198.19.2.0/30"], "rack-b": ["198.19.3.0/24"]})
    policy = admin.create("neutron", "/qos/policies", "policy", name="min-bw", shared=True)
    admin.create(
        "neutron",
        f"/qos/policies/{policy['id']}/minimum_bandwidth_rules",
        "minimum_bandwidth_rule",
        min_kbps=1_000_000,
        direction="egress",
    )
