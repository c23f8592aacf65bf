"""Ping a guest from a port of its subnet, on any host."""

import subprocess
from contextlib import ExitStack, contextmanager, suppress

from dataplane import namespaces
from dataplane.namespaces import inside, ip, namespace, on
from processes import run, until


@contextmanager
def neighbour(admin, subnet_id, host, **fields):
    """Plug a new port into a new namespace. Yield a function that pings an address from there."""
    subnet = admin("GET", "neutron", f"/subnets/{subnet_id}")["subnet"]
    fields |= {"fixed_ips": [{"subnet_id": subnet_id}], "binding:host_id": host}
    with ExitStack() as undo:
        own = admin.create("neutron", "/ports", "port", network_id=subnet["network_id"], **fields)
        path, name = f"/ports/{own['id']}", f"probe{own['id'][:8]}"
        undo.callback(admin, "DELETE", "neutron", path)
        namespaces.add(name)
        undo.callback(namespaces.remove, name)
        address = f"{own['fixed_ips'][0]['ip_address']}/{subnet['cidr'].partition('/')[2]}"
        ip(host, f"link add {name} up type veth peer name eth0 netns {namespace(name)}")
        ip(name, f"link set eth0 address {own['mac_address']} up", f"addr add {address} dev eth0")
        identity = ["set", "Interface", name, f"external_ids:iface-id={own['id']}"]
        run(*on(host, "ovs-vsctl", "add-port", "br-int", name, "--", *identity))
        undo.callback(run, *on(host, "ovs-vsctl", "del-port", name))
        until("the probe", lambda: admin("GET", "neutron", path)["port"]["status"] == "ACTIVE", 60)

        def ping(target, seconds):
            """Whether a reply comes in time. With a deadline, ping gives up at its first error."""
            once = inside(name, "ping", "-nq", "-c1", "-W0.3", target)
            with suppress(TimeoutError):
                return until(
                    "a reply",
                    lambda: subprocess.run(once, capture_output=True).returncode == 0,
                    seconds,
                    every=0.05,
                )
            return False

        yield ping


def answers(admin, port, host, seconds=20):
    [address, *_] = port["fixed_ips"]
    alike = {key: port[key] for key in ("project_id", "security_groups")}
    with neighbour(admin, address["subnet_id"], host, **alike) as ping:
        return ping(address["ip_address"], seconds)
