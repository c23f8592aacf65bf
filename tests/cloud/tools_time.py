"""Time the operator's commands on a small and a large cloud, beside plain lists of that cloud.

One server is booted on each host. The others are copies of its rows in the services' databases,
because real boots would take an hour. They stay there, so take the cloud down afterwards.
"""

import argparse
import ipaddress
import itertools
import re
import sys
import time
import uuid
from contextlib import closing
from pathlib import Path

sys.path[:0] = [str(Path(__file__).resolve().parent / each) for each in ("acceptance", "scenarios")]

import layouts  # noqa: E402
import pymysql  # noqa: E402
import tools  # noqa: E402
from harness import RACKS, Lab, cloud  # noqa: E402

CIDRS = {"rack-a": "198.19.64.0/19", "rack-b": "198.19.96.0/19"}
OF_SERVER = "block_device_mapping instance_extra instance_info_caches instance_system_metadata"
OF_PORT = "ipallocations ml2_port_bindings ml2_port_binding_levels securitygroupportbindings"
# Each table, the column that finds the original's rows, and what that column holds.
TABLES = [
    ("neutron.standardattributes", "id", "attributes"),
    ("neutron.ports", "id", "port"),
    *((f"neutron.{each}", "port_id", "port") for each in OF_PORT.split()),
    ("neutron.ipamallocations", "ip_address", "address"),
    ("nova_cell1.instances", "uuid", "server"),
    *((f"nova_cell1.{each}", "instance_uuid", "server") for each in OF_SERVER.split()),
    ("nova_cell1.virtual_interfaces", "instance_uuid", "server"),
    ("nova_api.instance_mappings", "instance_uuid", "server"),
    ("nova_api.request_specs", "instance_uuid", "server"),
    ("placement.consumers", "uuid", "server"),
    ("placement.allocations", "consumer_id", "server"),
]


def copy(cursor, port, number, address):
    cursor.execute("select standard_attr_id from neutron.ports where id = %s", [port["id"]])
    old = {
        "attributes": cursor.fetchone()["standard_attr_id"],
        "port": port["id"],
        "server": port["device_id"],
        "address": port["fixed_ips"][0]["ip_address"],
    }
    new = {old["port"]: str(uuid.uuid4()), old["server"]: str(uuid.uuid4())}
    mac = f"fa:16:00:00:{number // 256:02x}:{number % 256:02x}"
    new |= {old["address"]: address, port["mac_address"]: mac}
    pattern, attributes = re.compile("|".join(rf"{re.escape(each)}\b" for each in new)), None
    for table, column, key in TABLES:
        cursor.execute(f"select * from {table} where {column} = %s", [old[key]])
        for found in cursor.fetchall():
            row = {
                name: pattern.sub(lambda m: new[m[0]], value) if isinstance(value, str) else value
                for name, value in found.items()
                if not (name == "id" and isinstance(value, int))
            }
            if "standard_attr_id" in row:
                row["standard_attr_id"] = attributes
            if table.endswith("block_device_mapping"):
                row["uuid"] = str(uuid.uuid4())
            names = ", ".join(f"`{name}`" for name in row)
            cursor.execute(f"insert into {table} ({names}) values %s", [[*row.values()]])
            attributes = attributes or cursor.lastrowid


def plain_lists(lab):
    lab.find("ports")
    path = "/servers/detail?all_tenants=1"
    while page := lab.admin("GET", "nova", path)["servers"]:
        path = f"/servers/detail?all_tenants=1&marker={page[-1]['id']}"


def measure(lab, name, call):
    calls, began = len(lab.calls()), time.monotonic()
    call()
    return name, time.monotonic() - began, len(lab.calls()) - calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[20, 2000])
    lab, sizes = Lab(), parser.parse_args().sizes
    network = lab.routed(a=1, b=1)
    for subnet in lab.find("subnets", network_id=network["id"]):
        rack = lab.find("segments", id=subnet["segment_id"])[0]["physical_network"]
        large = layouts.add_subnet(lab, network, CIDRS[rack], segment_id=subnet["segment_id"])
        lab.remove("neutron", f"/subnets/{subnet['id']}")
    originals = []
    for host in RACKS:
        lab.prefer(host)
        originals += lab.ports(lab.boot(network))
    taken = {port["fixed_ips"][0]["ip_address"] for port in originals}
    free = {
        rack: (str(ip) for ip in list(ipaddress.ip_network(cidr))[2:] if str(ip) not in taken)
        for rack, cidr in CIDRS.items()
    }
    commands = [
        ("audit",),
        ("audit", "--host", "a1"),
        ("capacity",),
        ("capacity", "--by-subnet"),
        ("explain", originals[0]["device_id"]),
        ("drain-plan", "a1"),
        ("subnet", "holders", large["id"]),
        ("status",),
    ]
    count, turns = len(originals), itertools.cycle(originals)
    for size in sizes:
        with closing(cloud.connect("neutron")) as connection:
            for number, port in zip(range(count, size), turns, strict=False):
                address = next(free[RACKS[port["binding:host_id"]]])
                copy(connection.cursor(pymysql.cursors.DictCursor), port, number, address)
        count = size
        _, plain, _ = found = measure(lab, "list ports and servers", lambda: plain_lists(lab))
        for words in (None, *commands):
            if words:
                name = " ".join(word for word in words if len(word) < 30)
                found = measure(lab, name, lambda words=words: tools.portctl(*words))
            name, seconds, calls = found
            ratio = seconds / plain
            print(f"{size:>6} {name:24} {seconds:7.1f} s {ratio:6.2f} {calls:>6} calls", flush=True)


if __name__ == "__main__":
    main()
