"""A healthy, running server must never lose its ports, whatever the databases and clocks say."""

import subprocess
import time

import pytest
from harness import BIND, DELETE, RACKS, cloud, eventually
from tools import (
    ROUND,
    Log,
    holdings,
    kill_ports,
    need_service,
    operations,
    pause,
    spawn,
    sql,
    start_ports,
)

HEALTHY = {"nova": "active", "ports": 1, "allocated": True}
CLIENT = ["--no-defaults", f"--socket={cloud.ROOT}/mysql.sock"]


def dump(*words):
    return subprocess.check_output(["mariadb-dump", *CLIENT, "--single-transaction", *words])


def load(database, text):
    subprocess.run(["mariadb", *CLIENT, database], input=text, check=True)


@pytest.mark.parametrize("moment", ["scheduling", "binding", "running"])
def test_the_ledger_is_restored_from_a_backup(lab, moment):
    """The backup was taken while the server was at that point of its boot."""
    need_service()
    network = lab.shared("overlay0")
    port = lab.port(lab.shared("overlay1"))
    resume = pause(lab, "scheduler") if moment == "scheduling" else lambda: None
    if moment == "binding":
        lab.inject({"match": BIND, "delay_before": 3})
    server = lab.request(network, port)
    if moment == "scheduling":
        eventually(lambda: operations(server) == ["prepare"])
    elif moment == "binding":
        lab.await_fault()
    else:
        lab.active(server)
    backup = dump("extra")
    resume()
    lab.active(server)
    newer = lab.boot(network)
    kill_ports(lab)
    load("extra", backup)
    start_ports()
    time.sleep(ROUND + 5)
    assert [holdings(lab, each) for each in (server, newer)] == [HEALTHY | {"ports": 2}, HEALTHY]


def empty_the_ledger():
    for table in ("servers", "operations", "ports", "reservations"):
        sql("extra", f"delete from {table}")


def test_the_ledger_is_emptied(lab):
    need_service()
    port = lab.port(lab.shared("overlay1"))
    server, doomed = lab.boot(lab.shared("routed")), lab.boot(lab.shared("overlay0"), port)
    empty_the_ledger()
    time.sleep(7)
    lab.remove("nova", f"/servers/{doomed['id']}")
    lab.move(server, "live")
    assert holdings(lab, server) == HEALTHY


def test_a_ledger_that_is_lost_leaks_nothing(lab):
    """It is lost while Neutron refuses to delete the ports of a deleted and of a failed server."""
    need_service()
    network, ports = lab.shared("overlay0"), [lab.port(lab.shared("overlay1")) for _ in range(2)]
    running, deleted = lab.boot(network), lab.boot(network, ports[0])
    lab.inject({"match": DELETE, "action": "refuse", "times": -1})
    lab.fail("spawn", *RACKS)
    failed = lab.request(network, ports[1])
    lab.remove("nova", f"/servers/{deleted['id']}")
    assert lab.settle(failed, seconds=120)["status"] == "ERROR"
    eventually(lambda: len(lab.servers()) == 2)
    assert len(lab.made_ports()) == 3
    empty_the_ledger()
    lab.heal()
    lab.assert_nothing_made(but=[running["id"]])
    assert holdings(lab, running) == HEALTHY


def test_a_conductor_starts_on_an_empty_api_database(lab, tmp_path):
    """As after `nova-manage api_db sync` on a new database server, before the data is copied."""
    servers = [lab.boot(lab.shared("overlay0")) for _ in range(3)]
    sql("mysql", "create or replace database empty_api")
    lab.undo.callback(sql, "mysql", "drop database empty_api")
    load("empty_api", dump("--no-data", "nova_api"))
    (tmp_path / "more.conf").write_text(f"[api_database]\nconnection = {cloud.db('empty_api')}\n")
    log = Log("conductor2")
    spawn(lab, "conductor2", *cloud.commands()["conductor"], f"--config-file={tmp_path}/more.conf")
    eventually(lambda: "Starting conductor" in log.text(), 90)
    eventually(lambda: "API database lists no cell" in log.text(), 60)
    time.sleep(2 * ROUND)
    lab.heal()
    after = [holdings(lab, each) for each in servers]
    assert after == [HEALTHY] * 3


def test_novas_databases_cannot_be_read(lab):
    server = lab.boot(lab.shared("overlay0"))
    time.sleep(5)  # The compute must not meet the outage with one of Neutron's events for the boot.
    for database, table in (("nova_cell1", "instances"), ("nova_api", "instance_mappings")):
        sql(database, f"rename table {table} to away")
        lab.faults.callback(sql, database, f"rename table away to {table}")
        time.sleep(ROUND + 1)
    lab.heal()
    time.sleep(4)
    assert holdings(lab, server) == HEALTHY
