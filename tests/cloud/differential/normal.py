"""Replace ids, MACs and the addresses that Neutron chose with names that both sides share."""

import ipaddress
import json
import re

UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
ADDRESS = r"198\.19\.\d+\.\d+|2001:db8:[0-9a-f:]+"
FIRST_POOL_ADDRESS = 10  # Those below it have a role, such as the gateway.
MARKER = "port-orchestrator:SERVER"  # On a port that we made for this server. Stock sets none.
VOLATILE = {"created_at", "updated_at", "revision_number"}
UNORDERED = {"fixed_ips", "security_groups", "dns_assignment", "subnets", "ips", "services"}


def server(seen, result):
    """A server's ports are named after their places in its info cache, and listed in that order."""
    order = [vif["id"] for vif in seen["info_cache"]]
    ports = sorted(seen["ports"], key=lambda port: [*order, port["id"]].index(port["id"]))
    names = {seen["id"]: "SERVER"}
    for index, port in enumerate(ports):
        names |= _port_names(port, result["names"].get(port["id"], f"port{index}"))
    return _rename({**seen, "ports": ports}, names, result)


def free_ports(result):
    named = {result["names"][port["id"]]: port for port in result["free_ports"]}
    return {name: _rename(port, _port_names(port, name), result) for name, port in named.items()}


def _port_names(port, name):
    return {port["id"]: name, port["id"][:11]: name, port["mac_address"]: f"MAC of {name}"}


def _rename(value, names, result):
    text = json.dumps(value)
    for old, new in (names | result["names"]).items():
        text = text.replace(old, new)
    text = text.replace(f'"description": "{MARKER}"', '"description": ""')
    text = re.sub(ADDRESS, lambda found: _address(found[0], result), text)
    text = re.sub(UUID, "ID", text)
    text = re.sub(r"NAME-\d+", "NAME-N", text)  # The servers of a multi-create.
    text = re.sub(r'"host-[-0-9a-f]+', '"host-ADDRESS', text)  # Neutron's default DNS name.
    return json.loads(text, object_hook=_tidy)


def _address(text, result):
    address = ipaddress.ip_address(text)
    for cidr, name in result["subnets"].items():
        subnet = ipaddress.ip_network(cidr)
        if address in subnet and text not in result["chosen"]:
            offset = int(address) - int(subnet[0])
            return f"{name} #{offset if offset < FIRST_POOL_ADDRESS else 'any'}"
    return "floating" if text.startswith("198.19.20.") else text


def _tidy(fields):
    return {
        key: sorted(value, key=lambda each: json.dumps(each, sort_keys=True))
        if key in UNORDERED
        else value
        for key, value in fields.items()
        if key not in VOLATILE
    }
