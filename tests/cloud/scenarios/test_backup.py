"""The ways back: the manual's restore, an emptied ledger, and a server that has lost its ports."""

import json
import os
import shlex
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from harness import BIND, Api, addresses, cloud, eventually
from tools import CONFIG, RESERVED, ROUND, has_service, operations, portctl, sql

RUNBOOK = Path(__file__).resolve().parents[3] / "doc/examples/ledger.sh"

pytestmark = pytest.mark.skipif(not has_service(), reason="needs port-conductor")


def shell(*words, **variables):
    variables |= {
        "OS_CLIENT_CONFIG_FILE": str(cloud.ROOT / "clouds.yaml"),
        "OS_CLOUD": "admin",
        "PATH": f"{cloud.BIN}{os.pathsep}{os.environ['PATH']}",
    }
    return subprocess.run(["bash", *words], timeout=300, env=os.environ | variables).returncode


def runbook(*words):
    return shell(
        RUNBOOK,
        *words,
        CONFIG=str(CONFIG),
        DATABASE="extra",
        MARIADB_OPTIONS=f"--no-defaults --socket={cloud.ROOT}/mysql.sock",
        STOP_WORKERS=shlex.join([sys.executable, cloud.__file__, "stop", "ports"]),
        START_WORKERS=shlex.join([sys.executable, cloud.__file__, "start", "ports"]),
    )


def rows(*words, status=0):
    return json.loads(portctl(*words, "-f", "json", status=status))


def nics(lab, server):
    return sorted(
        (port["mac_address"], addresses(port), port["binding:host_id"])
        for port in lab.ports(server)
    )


def owned(server):
    return {each["id"]: each["owned"] for each in rows("show", server["id"])["ports"]}


def allocate(lab, *nics):
    """A server of another caller's, which only the ledger records. `heal` releases it."""
    server = {"id": str(uuid.uuid4())}
    words = [f"--nic={'port' if 'network_id' in nic else 'net'}-id={nic['id']}" for nic in nics]
    portctl("allocate", server["id"], "--project", lab.project, *words)
    lab.faults.callback(portctl, "release", server["id"])
    return server


def test_the_manuals_restore_keeps_every_running_server(lab, tmp_path):
    lab.faults.callback(portctl, "cleanup", "resume")
    overlay, mine = lab.shared("overlay0"), lab.port(lab.shared("overlay1"))
    moved, deleted = lab.boot(overlay), lab.boot(overlay)
    lab.inject({"match": BIND, "delay_before": 3})
    building = lab.request(overlay, mine)
    lab.await_fault()
    assert runbook("backup", tmp_path / "dump") == 0
    servers = [lab.active(building), lab.move(moved, "live"), lab.boot(lab.shared("routed"))]
    servers.append(other := allocate(lab, overlay))
    lab.remove("nova", f"/servers/{deleted['id']}")
    eventually(lambda: not lab.ports(deleted))
    before = [nics(lab, each) for each in servers]

    (tmp_path / "cut").write_bytes((tmp_path / "dump").read_bytes()[:2000])
    assert runbook("restore", tmp_path / "cut") == 2
    assert runbook("restore", tmp_path / "dump") == 0

    assert rows("cleanup", "status")["paused"] is False
    (found,) = (each for each in rows("list") if each["server"] == other["id"])
    assert (found["state"], found["undecided"]) == ("committed", None)
    assert found["host"] == lab.ports(other)[0]["binding:host_id"]
    assert operations(moved) == ["prepare", "bind"]
    assert [nics(lab, each) for each in servers] == before


def test_a_caller_cannot_name_a_migration_of_novas(lab):
    network = lab.shared("overlay0")
    server = lab.boot(network)
    migration = lab.migrate(server, "migrate")["uuid"]
    lab.reach(server, "VERIFY_RESIZE")
    held = lab.allocations()[migration]
    portctl(
        "allocate", migration, "--project", lab.project, f"--nic=net-id={network['id']}", status=1
    )
    assert len(rows("operation", "list", "--server", migration, "--error", "WRONG_CALLER")) == 1
    assert lab.allocations()[migration] == held
    lab.act(server, "confirmResize")
    lab.active(server)


def test_a_worker_deletes_a_reserved_port_that_no_record_lists(lab):
    late = {"id": str(uuid.uuid4())}
    port = {
        "network_id": lab.shared("overlay0")["id"],
        "device_id": late["id"],
        "device_owner": "compute:port-orchestrator:portctl",
        "description": RESERVED,
    }
    lab.user("POST", "neutron", "/ports", {"port": port})
    assert lab.ports(late)
    cloud.restart("ports")  # A worker looks when it starts, and then only after minutes.
    eventually(lambda: not lab.ports(late), 30)


def test_reconcile_refills_an_emptied_ledger(lab):
    mine = lab.port(lab.shared("overlay1"))
    server = allocate(lab, lab.shared("routed"), mine)
    lab.boot(lab.shared("overlay0"))  # Nova's database is the record of this one.
    before = owned(server)
    for table in ("servers", "operations", "ports", "reservations"):
        sql("extra", f"delete from {table}")
    writes = len(lab.calls("^(POST|PUT|DELETE) "))

    def mine_of(found):
        return [(row["kind"], row["result"]) for row in found if row["server"] == server["id"]]

    assert mine_of(rows("reconcile", status=1)) == [("UNRECORDED", "planned")]
    assert not sql("extra", "select id from servers")
    assert mine_of(rows("reconcile", "--apply")) == [("UNRECORDED", "adopted")]
    assert rows("reconcile") == []
    assert owned(server) == before
    assert sql("extra", "select id from servers") == ((server["id"],),)
    assert len(lab.calls("^(POST|PUT|DELETE) ")) == writes


@pytest.mark.parametrize("cache", ["stale", "refreshed"])
def test_repair_brings_lost_ports_back(lab, cache):
    group = lab.make("security_group", lab.user, name=lab.name)
    mine, spare = lab.port(lab.shared("overlay1")), lab.shared("overlay2")
    server = lab.boot(lab.shared("routed"), mine, spare, security_groups=[{"name": lab.name}])
    lab.boot()
    (detached,) = lab.find("ports", device_id=server["id"], network_id=spare["id"])
    lab.user("DELETE", "nova", f"/servers/{server['id']}/os-interface/{detached['id']}")
    eventually(lambda: len(lab.ports(server)) == 2)
    lab.nics[server["id"]][spare["id"]] -= 1
    audit = ("audit", "--settle", "0")
    assert rows(*audit) == []
    before, lost = nics(lab, server), {port["id"] for port in lab.ports(server)}

    # As a wrong clean-up would do.
    free = {"device_id": "", "device_owner": "", "binding:host_id": None}
    Api("service")("PUT", "neutron", f"/ports/{mine['id']}", {"port": free})
    lab.remove("neutron", f"/ports/{lab.made_ports()[0]['id']}")
    lab.remove("placement", f"/allocations/{server['id']}")
    eventually(lambda: "routed" not in lab.show(server)["addresses"])
    if cache == "refreshed":
        event = {"name": "network-changed", "server_uuid": server["id"]}
        Api("service")("POST", "nova", "/os-server-external-events", {"events": [event]})
        eventually(lambda: not lab.show(server)["addresses"])

    *found, unclaimed = rows(*audit, status=1)
    assert unclaimed["kind"] == "MISSING_ALLOCATION"
    portctl("repair", unclaimed["id"], "--apply", "--settle", "0")
    assert {(row["kind"], row["port"]) for row in found} == {("MISSING_PORT", key) for key in lost}
    # The sweep may delete a new port before its attach. The repair then makes it once more.
    lab.tracebacks.expect("PortNotFound: Port .* has been deleted")
    forgotten = cache == "refreshed"  # Nova would then delete the user's port with the server.
    results = rows(
        "repair", *(row["id"] for row in found), "--apply", "--settle", "0", status=forgotten
    )
    assert {row["port"]: row["result"] for row in results} == dict.fromkeys(lost, "repaired") | {
        mine["id"]: "manual" if forgotten else "repaired"
    }
    if forgotten:
        before = [each for each in before if each[0] != mine["mac_address"]]
        lab.nics[server["id"]][mine["network_id"]] -= 1
    assert nics(lab, server) == before
    (made,) = lab.made_ports()
    assert made["security_groups"] == [group["id"]]
    lab.check()
    assert len(rows(*audit, status=forgotten)) == forgotten
    lab.delete_servers()
    eventually(lambda: not lab.made_ports(), 2 * ROUND)
    assert lab.find("ports", id=mine["id"])
