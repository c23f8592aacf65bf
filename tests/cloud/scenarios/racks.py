"""What the scenarios that take servers out of a rack share."""

from harness import addresses, eventually

CONSENT = {"port-orchestrator:readdress": "true"}
KEEPER = "Kept by port-orchestrator for a move"
SAME = ("id", "mac_address", "security_groups", "qos_policy_id", "dns_name")


def keepers(lab):
    return lab.find("ports", description=KEEPER)


def disable(lab, *hosts):
    for host in hosts:
        path = service_path(lab, host)
        lab.faults.callback(lab.admin, "PUT", "nova", path, {"status": "enabled"})
        lab.admin("PUT", "nova", path, {"status": "disabled"})


def service_path(lab, host):
    return (
        f"/os-services/{lab.admin('GET', 'nova', f'/os-services?host={host}')['services'][0]['id']}"
    )


def force_down(lab, host):
    path = service_path(lab, host)

    def readmit():  # Nova refuses until the returning host has cleared up after the evacuation.
        return "service" in lab.admin("PUT", "nova", path, {"forced_down": False}, raise_exc=False)

    lab.faults.callback(eventually, readmit)
    lab.crash(host)
    lab.admin("PUT", "nova", path, {"forced_down": True})


def shelve(lab, server):
    lab.act(server, "shelve")
    lab.reach(server, "SHELVED_OFFLOADED")


def await_end(lab, server, port, wanted, seconds=45):
    """The keepers are gone, and Nova and Neutron both have the same port with these addresses."""

    def check():
        assert not keepers(lab)
        (now,) = lab.ports(server)
        assert [now.get(key) for key in SAME] == [port.get(key) for key in SAME]
        assert wanted(sorted(addresses(now)))
        listed = [ip for ips in lab.show(server)["addresses"].values() for ip in ips]
        fixed = [ip["addr"] for ip in listed if ip["OS-EXT-IPS:type"] == "fixed"]
        assert sorted(fixed) == sorted(addresses(now))
        return now

    return eventually(check, seconds)


def in_rack_b(found):
    return bool(found) and all(ip.startswith(("198.19.11.", "2001:db8:11:")) for ip in found)


def as_before(port):
    return lambda found: found == sorted(addresses(port))
