"""A healthy, running server must never lose its ports, whatever the databases and clocks say."""

import subprocess
import time

import pytest
from harness import BIND, cloud, eventually
from tools import Log, holdings, kill_ports, pause, spawn, sql, start_ports

HEALTHY = {"nova": "active", "ports": 1, "allocated": True}
CLIENT = ["--no-defaults", f"--socket={cloud.ROOT}/mysql.sock"]


def dump(*words):
    return subprocess.check_output(["mariadb-dump", *CLIENT, "--single-transaction", *words])


def load(database, text):
    subprocess.run(["mariadb", *CLIENT, database], input=text, check=True)


@pytest.mark.parametrize("moment", ["scheduling", "binding", "running"])
def test_the_ledger_is_restored_from_a_backup(lab, moment):
    """The backup was taken while the server was at that point of its boot."""
    network = lab.shared("overlay0")
    port = lab.port(lab.shared("overlay1"))
    resume = pause(lab, "scheduler") if moment == "scheduling" else lambda: None
    if moment == "binding":
        lab.inject({"match": BIND, "delay_before": 3})
    server = lab.request(network, port)
    if moment == "scheduling":
        eventually(lambda: len(lab.made_ports()) == 1)
        time.sleep(1)
    elif moment == "binding":
        lab.await_fault()
    else:
        lab.active(server)
    backup, taken = dump("extra"), time.monotonic()
    resume()
    lab.active(server)
    newer = lab.boot(network)
    before = holdings(lab, server)
    kill_ports(lab)
    load("extra", backup)
    time.sleep(max(0, taken + 31 - time.monotonic()) if moment != "running" else 0)
    start_ports()
    time.sleep({"scheduling": 12, "binding": 50, "running": 10}[moment])
    assert holdings(lab, server) == before and holdings(lab, newer) == HEALTHY


def test_the_ledger_is_emptied(lab):
    port = lab.port(lab.shared("overlay1"))
    server, doomed = lab.boot(lab.shared("routed")), lab.boot(lab.shared("overlay0"), port)
    for table in ("servers", "operations", "ports", "reservations"):
        sql("extra", f"delete from {table}")
    time.sleep(7)
    lab.remove("nova", f"/servers/{doomed['id']}")
    lab.move(server, "live")
    assert holdings(lab, server) == HEALTHY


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
    began = time.monotonic()
    while time.monotonic() < began + 45 and lab.made_ports():
        time.sleep(2)
    time.sleep(2)
    lab.heal()
    after = [holdings(lab, each) for each in servers]
    assert after == [HEALTHY] * 3


def test_novas_databases_cannot_be_read(lab):
    server = lab.boot(lab.shared("overlay0"))
    for database, table in (("nova_cell1", "instances"), ("nova_api", "instance_mappings")):
        sql(database, f"rename table {table} to away")
        lab.faults.callback(sql, database, f"rename table away to {table}")
        time.sleep(9)
    lab.heal()
    time.sleep(4)
    assert holdings(lab, server) == HEALTHY
