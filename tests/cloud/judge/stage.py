"""Arrange the cloud's networks as Tempest expects them, and put them back afterwards."""

from contextlib import ExitStack, contextmanager

from dataplane.namespaces import PUBLIC
from settings import SWITCHES


@contextmanager
def arranged(admin):
    """Yield the external network. With a subnet pool, it lets Neutron make `auto` networks."""
    with ExitStack() as undo:

        def share(network, shared):
            admin("PUT", "neutron", f"/networks/{network['id']}", {"network": {"shared": shared}})

        def make(kind, **fields):
            made = admin.create("neutron", f"/{kind}s", kind, **fields)
            undo.callback(admin, "DELETE", "neutron", f"/{kind}s/{made['id']}")
            return made

        # Many tests name no network, so each project must see only its own.
        for network in admin("GET", "neutron", "/networks?shared=true")["networks"]:
            share(network, False)
            undo.callback(share, network, True)
        external = {"provider:network_type": "flat", "provider:physical_network": "fabric"}
        external |= {"router:external": True, "is_default": True}
        public = make("network", name="public", **external)
        admin.create(
            "neutron",
            "/subnets",
            "subnet",
            network_id=public["id"],
            cidr=f"{PUBLIC}.0/24",
            ip_version=4,
            enable_dhcp=False,
        )
        pool = {"prefixes": ["198.18.64.0/18"], "default_prefixlen": 26}
        make("subnetpool", name="auto", shared=True, is_default=True, **pool)
        yield public


@contextmanager
def reporting_ports():
    """Have the simulated agents report plugged ports, because a scenario waits for `ACTIVE`."""
    SWITCHES.vif_plugged.write_text("plug 120")
    try:
        yield
    finally:
        SWITCHES.vif_plugged.unlink()
