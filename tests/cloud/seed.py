"""Fill the cloud with the sandbox's resources, and wait for what its services report."""

from datetime import datetime, timezone

from orchestrator.sandbox import seed

from api import Api
from processes import run, until
from settings import HERE, LIBVIRT, OVN, RACKS, ROOT


def providers(admin, query=""):
    return admin("GET", "placement", "/resource_providers" + query)["resource_providers"]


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


def guest_system(cloud):
    """Upload a kernel and a ramdisk. Return the fields that make an image boot from them."""
    run(HERE / "dataplane/build-guest", ROOT / "guest")
    fields = {"os_command_line": "console=ttyS0 quiet nokaslr ipv6.disable=1"}
    for part, kind in {"kernel": "aki", "ramdisk": "ari"}.items():  # Glance refuses them as raw.
        data = (ROOT / "guest" / part).read_bytes()
        fields[f"{part}_id"] = seed.image(
            cloud, part, data, disk_format=kind, container_format=kind
        )
    return fields


def resources(cloud):
    if LIBVIRT:
        seed.image(cloud, data=bytes(1 << 20), **guest_system(cloud))
        seed.flavors(cloud, small_mib=128)
    else:
        seed.image(cloud)
        seed.flavors(cloud)
    seed.usual_networks(cloud, [f"overlay{index}" for index in range(4)], dhcp=OVN)
