"""The operator's commands on real Nova, with nothing but clouds.yaml."""

import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import tools
from harness import RACKS, Api, addresses, cloud, eventually, host_of

BANDWIDTH = "NET_BW_EGR_KILOBIT_PER_SEC"
GONE = "99999999-9999-4999-8999-999999999999"


@pytest.fixture
def portctl(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("OS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(cloud.ROOT / "clouds.yaml"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))

    def run(*argv, account="admin", status):
        program = Path(sys.executable).with_name("portctl")
        command = [program, "--os-cloud", account, *argv, "-f", "json"]
        ran = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        assert status in (None, ran.returncode), ran.stdout + ran.stderr
        rows = json.loads(ran.stdout or "[]")
        return SimpleNamespace(status=ran.returncode, rows=rows, err=ran.stderr)

    return run


def about(ran, *servers):
    """The cloud is shared, so only the rows of this scenario's servers count."""
    ids = {server["id"] for server in servers}
    return [row for row in ran.rows if row["server"] in ids]


def ids(rows):
    return [row["id"] for row in rows]


def boot_all(lab, *nic_lists):
    return [lab.active(server) for server in [lab.request(*nics) for nics in nic_lists]]


def edit(port, **fields):
    fields = {key.replace("__", ":"): value for key, value in fields.items()}
    return Api("service")("PUT", "neutron", f"/ports/{port['id']}", {"port": fields})["port"]


def other_rack(server):
    return next(host for host in RACKS if RACKS[host] != RACKS[host_of(server)])


def set_allocation(lab, consumer, providers):
    path = f"/allocations/{consumer}"
    body = {
        "allocations": {key: {"resources": held} for key, held in providers.items()},
        "consumer_generation": lab.admin("GET", "placement", path).get("consumer_generation"),
        "project_id": lab.project,
        "user_id": lab.project,
    }
    lab.admin("PUT", "placement", path, body, {"OpenStack-API-Version": "placement 1.37"})


def test_port_drift_is_found_and_repaired(lab, portctl, tmp_path):
    overlay, routed = lab.shared("overlay0"), lab.shared("routed")
    servers = boot_all(lab, [overlay], [overlay], [overlay], [overlay], [routed])
    lost, stale, failed, doubled, stranded = servers
    port = {server["id"]: lab.ports(server)[0] for server in servers}
    lab.act(stranded, "os-stop")

    edit(port[lost["id"]], binding__host_id=other_rack(lost))
    bindings = f"/ports/{port[stale['id']]['id']}/bindings"
    Api("service").create("neutron", bindings, "binding", host=other_rack(stale))
    foreign = {"allocation": {GONE: min(lab.tree(other_rack(failed)))}}
    edit(port[failed["id"]], binding__profile=foreign)
    lab.reach(stranded, "SHUTOFF")
    (subnet,) = lab.find("subnets", name=f"routed-{RACKS[other_rack(stranded)]}")
    edit(
        port[stranded["id"]],
        binding__host_id=other_rack(stranded),
        fixed_ips=[{"subnet_id": subnet["id"]}],
    )
    extra, orphan = (
        lab.make("port", network_id=overlay["id"], project_id=lab.project, device_id=device)
        for device in (doubled["id"], GONE)
    )
    for each in (extra, orphan):
        edit(each, device_owner="compute:nova")

    servers.append({"id": GONE})
    found = about(portctl("audit", "--settle", "1", status=1), *servers)
    assert sorted((row["kind"], row["port"]) for row in found) == [
        ("BINDING_FAILED", port[failed["id"]]["id"]),
        ("DUPLICATE_PORT", extra["id"]),
        ("ORPHAN_PORT", orphan["id"]),
        ("STALE_BINDING", port[stale["id"]]["id"]),
        ("WRONG_HOST", port[lost["id"]]["id"]),
        ("WRONG_SEGMENT", port[stranded["id"]]["id"]),
    ]

    done = portctl("repair", *ids(found), "--apply", "--settle", "0", status=1)
    assert {row["kind"]: row["result"] for row in done.rows} == {
        "WRONG_HOST": "repaired",
        "WRONG_SEGMENT": "manual",
        "DUPLICATE_PORT": "manual",
        "ORPHAN_PORT": "manual",
        "BINDING_FAILED": "failed",
        "STALE_BINDING": "failed",
    }, done.rows
    refused = [row for row in done.rows if row["result"] == "failed"]
    assert all("`service` role" in row["detail"] for row in refused)
    portctl("repair", *ids(refused), "--apply", "--settle", "0", account="service", status=0)
    review = tmp_path / "review.txt"
    portctl("audit", "--settle", "0", "--write-review", review, status=1)
    for key in ids(row for row in done.rows if row["result"] == "manual"):
        review.write_text(review.read_text().replace(f"skip {key}", f"repair {key}"))
    portctl("repair", "--review", review, "--apply", "--settle", "0", status=0)

    assert about(portctl("audit", "--settle", "0", status=None), *servers) == []
    assert addresses(lab.ports(lost)[0]) == addresses(port[lost["id"]])
    assert not (tmp_path / "state").exists()
    lab.act(stranded, "os-start")
    lab.active(stranded)


def test_allocation_drift_is_found_and_repaired(lab, portctl):
    def port():
        return lab.port(lab.shared("fabric"), qos_policy_id=lab.min_bandwidth())

    deleted = port()
    servers = boot_all(lab, [port(), deleted], *([port()] for _ in range(4)))
    leaking, lacking, bare, misnamed, healthy = servers
    before = lab.allocations()

    lab.remove("neutron", f"/ports/{deleted['id']}")
    lab.user_ports.remove(deleted["id"])
    lab.nics[leaking["id"]][deleted["network_id"]] -= 1
    compute = {key: held for key, held in before[lacking["id"]].items() if BANDWIDTH not in held}
    set_allocation(lab, lacking["id"], compute)
    for server in (lacking, misnamed):
        edit(lab.ports(server)[0], binding__profile={})
    set_allocation(lab, GONE, compute)
    lab.remove("placement", f"/allocations/{bare['id']}")

    servers.append({"id": GONE})
    eventually(lambda: len(lab.show(leaking)["addresses"]["fabric"]) == 1)
    found = about(portctl("audit", "--settle", "1", status=1), *servers)
    assert {(row["kind"], row["server"]) for row in found} == {
        ("LEAKED_ALLOCATION", leaking["id"]),
        ("LEAKED_ALLOCATION", GONE),
        ("MISSING_ALLOCATION", lacking["id"]),
        ("MISSING_ALLOCATION", bare["id"]),
        ("WRONG_ALLOCATION_KEY", misnamed["id"]),
    }
    assert [row["server"] for row in found if row["repair"].startswith("manual")] == [GONE]
    portctl("repair", *ids(found), "--apply", "--settle", "0", account="service", status=0)

    after = lab.allocations()
    assert GONE not in after
    for server in (lacking, bare, misnamed, healthy):
        assert after[server["id"]] == before[server["id"]]
    assert after[leaking["id"]] == {
        key: {BANDWIDTH: 1_000_000} if BANDWIDTH in held else held
        for key, held in before[leaking["id"]].items()
    }
    for server in (leaking, lacking, bare, misnamed, healthy):
        lab.assert_bandwidth_held(server)
    assert lab.admin("GET", "placement", f"/allocations/{bare['id']}")["project_id"] == lab.project
    assert portctl("audit", "--server", GONE, status=0).rows == []
    assert about(portctl("audit", "--settle", "0", status=None), *servers) == []


def test_f24_only_the_orphan_is_deleted(lab, portctl):
    overlay = lab.shared("overlay0")
    vip, gone = lab.port(overlay), lab.boot()
    lab.delete_servers()  # Nova keeps the row of a deleted server.
    marked = {"device_id": gone["id"], "description": f"port-orchestrator:{gone['id']}"}
    orphan = lab.make("port", network_id=overlay["id"], project_id=lab.project, **marked)
    edit(orphan, device_owner="compute:nova", binding__host_id="a1")
    resume = tools.pause(lab, "scheduler")
    building = lab.request(overlay)
    (in_flight,) = tools.reserved_ports(lab, 1)

    found = about(portctl("audit", "--settle", "0", status=1), building, gone)
    assert [(row["port"], row["repair"]) for row in found] == [(orphan["id"], "delete-port")]
    portctl("repair", *ids(found), "--apply", "--settle", "0", status=0)
    left = lab.find("ports", id=ids([vip, in_flight, orphan]))
    assert set(ids(left)) == {vip["id"], in_flight["id"]}
    resume()
    assert ids(lab.ports(lab.active(building))) == [in_flight["id"]]


def test_f44_a_guest_that_nova_has_lost_track_of_keeps_its_port(lab, portctl):
    tools.switch(lab, "vif_plugged", "plug")
    lab.prefer("a1")
    server = lab.boot(lab.shared("overlay0"))
    lab.prefer("a2")
    assert host_of(lab.move(server, "live")) == "a2"
    eventually(lambda: lab.ports(server)[0]["status"] == "ACTIVE")
    before = lab.ports(server), lab.allocations()[server["id"]]
    move = "update instances set host = %s, node = %s where uuid = %s"
    lab.faults.callback(tools.sql, "nova_cell1", move, "a2", "a2", server["id"])
    tools.sql("nova_cell1", move, "a1", "a1", server["id"])

    words = "repair", "--all", "--apply", "--settle", "0", "--server", server["id"]
    rows = portctl(*words, account="service", status=1).rows
    assert {row["result"] for row in rows} == {"manual"}
    assert all(row["detail"].startswith("Nova's record looks wrong") for row in rows)
    assert (lab.ports(server), lab.allocations()[server["id"]]) == before


def test_audit_is_silent_during_a_burst(lab, portctl):
    overlay, routed = lab.shared("overlay0"), lab.shared("routed")
    guaranteed = lab.port(lab.shared("fabric"), qos_policy_id=lab.min_bandwidth())
    cold, live, shelved, deleted = boot_all(lab, [routed], [guaranteed], [routed], [overlay])
    known = ids(portctl("audit", "--settle", "0", status=None).rows)

    def come_and_go():
        lab.remove("nova", f"/servers/{deleted['id']}")
        for server in boot_all(lab, [routed, overlay], [overlay, overlay], [routed]):
            lab.remove("nova", f"/servers/{server['id']}")

    with ThreadPoolExecutor(4) as pool:
        burst = [
            pool.submit(lab.move, cold, "cold"),
            pool.submit(lab.move, live, "live"),
            pool.submit(lab.move, shelved, "unshelve"),
            pool.submit(come_and_go),
        ]
        audits = []
        while not all(each.done() for each in burst):
            audits.append(portctl("audit", status=None))
    for each in burst:
        each.result()
    audits.append(portctl("audit", status=None))
    print(f"{len(audits)} audits:", [each.err for each in audits])
    for each in audits:
        assert (each.status, ids(each.rows)) == (1 if known else 0, known), each


def set_address_total(lab, network, rack, total):
    (segment,) = lab.find("segments", network_id=network["id"], physical_network=rack)
    path = f"/resource_providers/{segment['id']}/inventories"
    new = {"inventories": {"IPV4_ADDRESS": {"total": total, "reserved": 1}}}
    lab.admin("PUT", "placement", path, lab.admin("GET", "placement", path) | new)


def test_capacity_drain_plan_and_check_segment(lab, portctl):
    network = lab.routed(a=2, b=5)
    lab.prefer("a1")
    pinned, free = boot_all(lab, [network], [lab.shared("overlay0")])
    assert host_of(pinned) == host_of(free) == "a1"
    lab.port(network, fixed_ips=[{"ip_address": "198.19.10.200"}])  # Outside the pool.

    rows = portctl(
        "capacity", network["name"], "--flavor", "small", "--min-free", "2", status=1
    ).rows
    names = ("hosts_up", "total", "used", "free", "fits", "limit")
    assert [[row[name] for name in names] for row in rows] == [
        [2, 2, 1, 1, 1, "addresses"],
        [2, 5, 0, 5, 5, "addresses"],
    ]

    dry_run = ["allocate", "new", "--project", lab.project, "--nic", f"net-id={network['id']}"]
    sent = len(lab.calls("^(POST|PUT|DELETE) "))
    assert portctl(*dry_run, "--host", "b2", "--dry-run", status=0).rows["host"] == "b2"
    assert len(lab.calls("^(POST|PUT|DELETE) ")) == sent

    plan = {row["server"]: row for row in portctl("drain-plan", "a1", status=None).rows}
    assert plan[pinned["id"]]["targets"] == ["a2"]
    assert plan[free["id"]]["targets"] == ["a2", "b1", "b2"]
    ran = portctl("drain-plan", "a1", "--without", "a2", status=1)
    plan = {row["server"]: row for row in ran.rows}
    assert plan[free["id"]]["target"] in ("b1", "b2")
    blocked = plan[pinned["id"]]
    assert (blocked["reason"], blocked["port"]) == ("SEGMENT_PINNED", lab.ports(pinned)[0]["id"])

    # Once a Neutron worker has deleted a network, it may count each new subnet twice.
    set_address_total(lab, network, "rack-a", 6)
    checks = portctl("check-segment", network["id"], "rack-a", status=0).rows
    assert [row["check"] for row in checks if row["result"] == "warn"] == ["inventory"], checks
    set_address_total(lab, network, "rack-a", 3)
    checks = portctl("check-segment", network["id"], "rack-a", "--probe", status=0).rows
    assert [(row["host"] or row["check"], row["result"]) for row in checks] == [
        (name, "ok") for name in ("subnet", "hosts-mapped", "aggregate", "inventory", "a1", "a2")
    ], checks
    place = {"network_type": "flat", "physical_network": "rack-c", "name": "new"}
    lab.admin.create("neutron", "/segments", "segment", network_id=network["id"], **place)
    checks = portctl("check-segment", network["id"], "new", status=1).rows
    assert [row["check"] for row in checks if row["result"] == "FAIL"] == ["subnet", "hosts-mapped"]
    assert len(lab.find("ports", network_id=network["id"])) == 2

    assert portctl("audit", account="demo", status=3).rows == []


def test_a_drain_plan_keeps_an_anti_affinity_group_apart(lab, portctl):
    fields = {"name": lab.name, "policy": "anti-affinity"}
    group = lab.user.create("nova", "/os-server-groups", "server_group", **fields)
    lab.undo.callback(lab.remove, "nova", f"/os-server-groups/{group['id']}")
    wanted = {"name": lab.name, "imageRef": lab.image, "flavorRef": "small", "networks": "none"}
    body = {"server": wanted, "os:scheduler_hints": {"group": group["id"]}}

    def boot():
        server = lab.user("POST", "nova", "/servers", body)["server"]
        lab.nics[server["id"]] = Counter()
        return lab.active(server)

    leaving, peer = boot(), boot()
    free = sorted(RACKS.keys() - {host_of(leaving), host_of(peer)})
    (row,) = about(portctl("drain-plan", host_of(leaving), status=None), leaving)
    assert row["targets"] == free
    without = [f"--without={host}" for host in free]
    (row,) = about(portctl("drain-plan", host_of(leaving), *without, status=1), leaving)
    assert row["reason"] == "SERVER_GROUP"
