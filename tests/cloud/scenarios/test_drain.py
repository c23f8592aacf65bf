"""`portctl drain` empties a rack or a subnet."""

import json
import subprocess

import layouts
import racks
import tools
from harness import RACKS, addresses, cloud, eventually, host_of

RACK = ("--segment", "rack-a", "--readdress")


def drain(lab, *words, status=0):
    for host in RACKS:
        lab.faults.callback(
            lab.admin, "PUT", "nova", racks.service_path(lab, host), {"status": "enabled"}
        )
    rows = json.loads(tools.portctl("drain", *words, "-f", "json", status=status))
    return {row["server"]: row for row in rows}


def boot_in_rack_a(lab, **nics):
    lab.prefer("a1", "a2")
    requested = {name: lab.request(nic) for name, nic in nics.items()}
    servers = {name: lab.active(each) for name, each in requested.items()}
    assert {RACKS[host_of(each)] for each in servers.values()} == {"rack-a"}
    return servers


def test_one_command_empties_a_rack_and_can_be_killed(lab):
    network = lab.routed(a=9, b=9)
    servers = boot_in_rack_a(
        lab,
        overlay=lab.shared("overlay0"),
        running=network,
        stopped=network,
        shelved=network,
        qos=lab.port(network, qos_policy_id=lab.min_bandwidth()),
        users=lab.port(network),
        chosen=lab.port(network, fixed_ips=[{"ip_address": "198.19.10.99"}]),
    )
    lab.act(servers["stopped"], "os-stop")
    racks.shelve(lab, servers["shelved"])
    lab.reach(servers["stopped"], "SHUTOFF")
    ports = {name: lab.ports(each)[0] for name, each in servers.items()}

    plan = drain(lab, *RACK, status=1)
    assert [key for key, row in plan.items() if row["blockers"]] == [servers["chosen"]["id"]]
    assert len(plan) == len(servers) and not racks.keepers(lab)
    assert all(
        each["status"] == "enabled" for each in lab.admin("GET", "nova", "/os-services")["services"]
    )

    words = (*RACK, "--readdress-server", servers["chosen"]["id"], "--parallel", "3", "--apply")
    with subprocess.Popen(
        [cloud.BIN / "portctl", "--config-file", tools.CONFIG, "drain", *words]
    ) as first:
        try:
            eventually(lambda: bool(lab.servers(status="RESIZE")), 90, every=0.1)
        finally:
            first.kill()
    rows = drain(lab, *words)
    assert {row["result"] for row in rows.values()} == {"moved"}

    for name, server in servers.items():
        now = lab.show(server)
        status = {"stopped": "SHUTOFF", "shelved": "SHELVED_OFFLOADED"}.get(name, "ACTIVE")
        assert (now["status"], RACKS.get(host_of(now))) == (
            status,
            name != "shelved" and "rack-b" or None,
        )
        wanted = racks.as_before(ports[name]) if name == "overlay" else racks.in_rack_b
        port = racks.await_end(lab, server, ports[name], wanted, 90)
        if row := rows.get(server["id"]):
            assert (row["old_addresses"], row["new_addresses"]) == (
                addresses(ports[name]),
                addresses(port),
            )
            assert row["new_host"] == host_of(now)
    lab.assert_bandwidth_held(lab.show(servers["qos"]))
    assert drain(lab, *words) == {}
    lab.act(servers["shelved"], "unshelve")
    assert RACKS[host_of(lab.active(servers["shelved"]))] == "rack-b"


def test_a_dead_rack_is_evacuated(lab):
    servers = boot_in_rack_a(lab, one=lab.routed(a=1, b=1))
    (port,) = lab.ports(server := servers["one"])
    racks.force_down(lab, "a1")
    (row,) = drain(lab, *RACK, "--apply").values()
    assert (row["method"], row["new_addresses"]) == ("evacuate", ["198.19.11.10"])
    assert host_of(lab.active(server)) == row["new_host"]
    racks.await_end(lab, server, port, racks.in_rack_b)


def test_no_move_begins_after_the_first_error(lab):
    network = lab.routed(a=2, b=2)
    boot_in_rack_a(lab, one=network, two=network)
    lab.fail("spawn", "b1", "b2")
    lab.tracebacks.expect("NovaException: injected")
    rows = drain(lab, *RACK, "--parallel", "1", "--apply", status=1)
    results = {row["result"]: {"id": key} for key, row in rows.items()}
    assert results.keys() == {"failed", "skipped"}
    assert host_of(lab.active(results["skipped"])) == "a1" and not lab.migrations(
        results["skipped"]
    )
    lab.heal()
    lab.act(results["failed"], "reboot", {"type": "HARD"})
    assert RACKS[host_of(lab.active(results["failed"]))] == "rack-b"


def test_a_subnet_is_retired(lab):
    """The manual's procedure."""
    network = lab.routed(a=5)
    (old,) = lab.find("subnets", network_id=network["id"])
    servers = boot_in_rack_a(lab, running=network, shelved=network)
    racks.shelve(lab, servers["shelved"])
    forgotten = lab.port(network, fixed_ips=[{"subnet_id": old["id"]}])

    layouts.add_subnet(lab, network, "198.19.12.0/24", segment_id=old["segment_id"])
    lab.admin("PUT", "neutron", f"/subnets/{old['id']}", {"subnet": {"allocation_pools": []}})
    rows = drain(lab, "--subnet", old["id"], "--readdress", "--apply")
    assert rows.keys() == {each["id"] for each in servers.values()}
    assert all(row["new_addresses"][0].startswith("198.19.12.") for row in rows.values())
    left = json.loads(tools.portctl("subnet", "holders", old["id"], "-f", "json"))
    assert [each["port"] for each in left] == [forgotten["id"]]
    lab.remove("neutron", f"/ports/{forgotten['id']}")
    lab.user_ports.remove(forgotten["id"])
    lab.admin("DELETE", "neutron", f"/subnets/{old['id']}")
    assert not lab.find("subnets", id=old["id"])
    lab.active(servers["running"])
