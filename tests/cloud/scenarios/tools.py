"""What scenarios need beyond the lab: our own commands, and a look behind the APIs."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import closing, suppress
from unittest import mock

from harness import BIND, CREATE, cloud, eventually, seed

CONFIG = cloud.ROOT / "etc/port-orchestrator.conf"


def portctl(*words, status=0):
    done = subprocess.run(
        [cloud.BIN / "portctl", "--config-file", CONFIG, *words], capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def sql(database, statement, *values):
    with closing(cloud.connect(database)) as connection, connection.cursor() as cursor:
        cursor.execute(statement, values or None)
        return cursor.fetchall()


def on_product():
    return "ports" in cloud.profile().get("services", {})


def state(server):
    """(vm_state, task_state, host), from Nova's databases. Polling the API would load the cloud."""
    query = "select vm_state, task_state, host from instances where uuid = %s"
    rows = sql("nova_cell1", query, server["id"]) or sql("nova_cell0", query, server["id"])
    return rows[0] if rows else (None, None, None)


def fault(server):
    query = "select message from instance_faults where instance_uuid = %s order by id desc"
    rows = sql("nova_cell1", query, server["id"]) or sql("nova_cell0", query, server["id"])
    return rows[0][0] if rows else ""


def record(server):
    """The server's row in the ledger, if it has one."""
    rows = sql("extra", "select record from servers where id = %s", server["id"])
    return json.loads(rows[0][0]) if rows else None


def operations(server):
    query = "select kind from operations where server_id = %s order by started_at"
    return [kind for (kind,) in sql("extra", query, server["id"])]


def made_by_nova(lab):
    """Whether the last port was made on stock's path, which alone leaves the MAC to Neutron."""
    return "mac_address" not in lab.calls(CREATE)[-1]["body"]


def info_cache(server):
    query = "select network_info from instance_info_caches where instance_uuid = %s"
    return json.loads(sql("nova_cell1", query, server["id"])[0][0])


def guest(server):
    return json.loads((cloud.ROOT / f"log/guests/{server['id']}.json").read_text())


def switch(lab, name, text=""):
    path = cloud.ROOT / "faults" / name
    path.write_text(text)
    lab.faults.callback(path.unlink, missing_ok=True)
    return path


def signal_service(name, number):
    os.kill(int((cloud.ROOT / f"pid/{name}").read_text()), number)


def pause(lab, name):
    """SIGSTOP a service. Returns the function that resumes it, which `heal` also calls."""
    pid = cloud.running(name)

    def resume():
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGCONT)

    lab.faults.callback(resume)
    os.killpg(pid, signal.SIGSTOP)
    return resume


def spawn(lab, name, *command):
    """Start one more process in this cloud. `heal` ends it."""
    with open(cloud.ROOT / f"log/{name}.log", "a") as log:
        process = subprocess.Popen(
            command,
            cwd=cloud.ROOT,
            env=cloud.environment(),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    (cloud.ROOT / f"pid/{name}").write_text(str(process.pid))
    lab.faults.callback(cloud.kill, name)


def start_ports():
    if not cloud.running("ports"):
        log = Log("ports")
        cloud.start("ports")
        eventually(lambda: "is serving" in log.text(), 90)


def kill_ports(lab):
    lab.faults.callback(start_ports)
    cloud.kill("ports")


def lock_ledger(lab):
    """As mysqldump does by default: reads work, and writes wait."""
    tables = ", ".join(f"{name} read" for (name,) in sql("extra", "show tables"))
    connection = cloud.connect("extra")
    lab.faults.callback(connection.close)
    connection.cursor().execute(f"lock tables {tables}")


def hide_ledger(lab):
    """Statements fail at once, as when the database is down. Returns the function that ends it."""
    tables = ("servers", "operations", "reports")
    sql("extra", "rename table " + ", ".join(f"{each} to away_{each}" for each in tables))

    def back():
        if sql("extra", "show tables like 'away_servers'"):
            sql("extra", "rename table " + ", ".join(f"away_{each} to {each}" for each in tables))

    lab.faults.callback(back)
    return back


OUTAGES = {
    "killed": kill_ports,
    "hung": lambda lab: pause(lab, "ports"),
    "db-down": hide_ledger,
    "db-locked": lock_ledger,
}


def reconfigure(lab, name, **options):
    """Restart a service of Nova's with options named as SECTION__OPTION. `heal` withdraws them."""

    def restart(variables):
        cloud.kill(name)
        log = Log(name)
        with mock.patch.dict(os.environ, variables):
            cloud.start(name)
        eventually(lambda: bool(re.search("Starting (conductor|compute) node", log.text())), 90)
        seed.wait_for_heartbeats(time.time() + 2)

    lab.faults.callback(restart, {})
    restart({f"OS_{key}": str(value) for key, value in options.items()})


def reschedule_held_in_bind(lab):
    """Fail a build on a1. Return the server while Neutron delays its reply to the bind on a2."""
    lab.prefer("a1", "a2")
    lab.fail("spawn", "a1")
    lab.inject({"match": BIND.replace("[ab][12]", "a2"), "delay_after": 4})
    server = lab.request(lab.shared("overlay0"))
    eventually(lambda: all(lab.fired()), 90, every=0.05)
    return server


def holdings(lab, server):
    """What Nova says of the server, and what Neutron and Placement hold for it."""
    rows = sql("nova_cell1", "select vm_state from instances where uuid = %s", server["id"])
    held = lab.admin("GET", "placement", f"/allocations/{server['id']}")["allocations"]
    return {"nova": rows and rows[0][0], "ports": len(lab.ports(server)), "allocated": bool(held)}


def cap_stage(stage):
    """As an operator does: edit the file and send SIGHUP."""
    log = Log("ports")
    CONFIG.write_text(
        CONFIG.read_text().partition("[upgrade]")[0] + f"[upgrade]\nstage = {stage}\n"
    )
    signal_service("ports", signal.SIGHUP)
    eventually(lambda: "reloaded" in log.text(), every=0.05)


def stop_port_service(lab):
    """Kill it, and wait until nova-conductor has noticed."""
    log = Log("conductor")
    kill_ports(lab)
    eventually(lambda: "periodic call to the port service failed" in log.text())
    time.sleep(0.1)


class Log:
    """What these services log from now on."""

    def __init__(self, *names):
        paths = [cloud.ROOT / f"log/{name}.log" for name in names]
        self._starts = {path: path.stat().st_size if path.exists() else 0 for path in paths}

    def text(self):
        parts = []
        for path, start in self._starts.items():
            with open(path, errors="replace") as log:
                log.seek(start)
                parts.append(log.read())
        return "".join(parts)

    def notifications(self, server):
        """Nova's, about this server, oldest first."""
        found = [
            json.JSONDecoder().raw_decode(line, line.index("{"))[0]
            for line in self.text().splitlines()
            if "oslo.messaging.notification" in line and server["id"] in line
        ]
        return sorted(found, key=lambda each: each["timestamp"])
