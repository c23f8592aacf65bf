"""Start OVN's databases, and give each host its own Open vSwitch and, if asked, its libvirt."""

import uuid
from pathlib import Path

from dataplane import namespaces
from dataplane.namespaces import PUBLIC, UNDERLAY, inside, ip, namespace, on
from dataplane.services import SOCKETS
from processes import run, start, until
from settings import LIBVIRT, RACKS, ROOT

DEVICES = ["null", "zero", "random", "urandom", "ptmx", "net"]


def up():
    """Start all but the ovn-controllers. Neutron needs the computes' providers before those."""
    for folder in ("ovn", "instances"):
        (ROOT / folder).mkdir()
    for name in SOCKETS:
        schema = f"/usr/share/ovn/ovn-{name}.ovsschema"
        run("ovsdb-tool", "create", ROOT / f"ovn/{name}.db", schema)
    start("ovn-nb", "ovn-sb", "ovn-northd")
    namespaces.add("wires")  # The physical switches.
    for wire in {"underlay", "fabric", *RACKS.values()}:
        ip("wires", f"link add {wire} up type bridge")
    for host, rack in RACKS.items():
        home = ROOT / "hosts" / host
        for folder in ("run/openvswitch", "run/ovn", "var/lib", "var/log", "var/cache", "etc"):
            (home / folder).mkdir(parents=True)
        names = {"localhost": "127.0.0.1", **UNDERLAY}
        (home / "etc/hosts").write_text("".join(f"{names[each]} {each}\n" for each in names))
        namespaces.add(host)
        start_switch(host, rack, home)
        if LIBVIRT:
            start_libvirt(host, home)
    add_outside()
    start("host-relay", *(["taps"] if LIBVIRT else []))


def add_outside():
    """A machine on the fabric, which is the gateway of the network `public`."""
    namespaces.add("outside")
    peer = f"peer name eth0 netns {namespace('outside')}"
    ip("wires", f"link add outside up master fabric type veth {peer}")
    ip("outside", "link set eth0 up", f"address add {PUBLIC}.1/24 dev eth0")
    # Open vSwitch in user space does not finish the checksums that the kernel leaves to a device.
    run(*inside("outside", "ethtool", "--offload", "eth0", "tx", "off"))


def start_switch(host, rack, home):
    """The bridges are in user space, so the kernel needs neither openvswitch nor geneve."""
    run("ovsdb-tool", "create", home / "ovs.db", "/usr/share/openvswitch/vswitch.ovsschema")
    start(f"{host}-ovsdb")
    until("ovsdb", (home / "run/openvswitch/db.sock").exists)
    start(f"{host}-vswitchd")
    settings = {
        "system-id": host,
        "hostname": host,
        "ovn-remote": SOCKETS["sb"],
        "ovn-encap-type": "geneve",
        "ovn-encap-ip": UNDERLAY[host],
        "ovn-bridge-datapath-type": "netdev",
        "ovn-bridge-mappings": f"{rack}:br-rack,fabric:br-fabric",
        "ovn-cms-options": "enable-chassis-as-gw,"
        "resource_provider_bandwidths=br-fabric:10000000:10000000,"
        f"resource_provider_hypervisors=br-fabric:{host}",
    }
    words = ["init", "--", "set", "Open_vSwitch", "."]
    words += [f'external_ids:{key}="{value}"' for key, value in settings.items()]
    for name, wire in {"rack": rack, "fabric": "fabric", "underlay": "underlay"}.items():
        peer = f"peer name {name} netns {namespace(host)}"
        ip("wires", f"link add {host}-{name} up master {wire} type veth {peer}")
        ip(host, f"link set {name} up")
        words += f"-- add-br br-{name} -- set Bridge br-{name} datapath_type=netdev".split()
        words += ["--", "add-port", f"br-{name}", name]
    run(*on(host, "ovs-vsctl", "--timeout=60", *words))
    # In user space, a tunnel finds its way out only if its address is on an OVS bridge.
    ip(host, f"address add {UNDERLAY[host]}/24 dev br-underlay", "link set br-underlay up")


def start_libvirt(host, home):
    folder = home / "etc/libvirt"
    for path in (folder, home / "dev/pts", home / "dev/shm"):
        path.mkdir(parents=True)
    run("cp", "-a", *(f"/dev/{name}" for name in DEVICES), home / "dev")
    # Debian's libvirt needs this user, whatever qemu.conf says.
    for name, rest in {"passwd": "0::/:/bin/false", "group": ""}.items():
        known = Path("/etc", name).read_text()
        (home / "etc" / name).write_text(f"{known}libvirt-qemu:x:0:{rest}\n")
    (folder / "libvirtd.conf").write_text(
        f'listen_tls = 0\nlisten_tcp = 1\nlisten_addr = "{UNDERLAY[host]}"\n'
        'auth_tcp = "none"\nauth_unix_rw = "none"\nauth_unix_ro = "none"\n'
        f'host_uuid = "{uuid.uuid4()}"\n'
    )
    (folder / "qemu.conf").write_text(
        'user = "root"\ngroup = "root"\nsecurity_driver = "none"\n'
        "cgroup_controllers = []\nnamespaces = []\n"
    )
    start(f"{host}-virtlogd", f"{host}-libvirtd")
