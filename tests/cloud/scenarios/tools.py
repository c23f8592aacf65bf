"""What scenarios need beyond the lab: our own commands, and a look behind the APIs."""

import json
import os
import re
import signal
import subprocess
from contextlib import closing, suppress
from pathlib import Path
from unittest import mock

import psutil
import pytest
from harness import BIND, CREATE, cloud, eventually

CONFIG = cloud.ROOT / "etc/port-orchestrator.conf"
NOVA_CONF = Path(cloud.conf("nova"))
ALONE = str(cloud.HERE / "profile-alone.json")
RESERVED = "Reserved by port-orchestrator"
ROUND = 15  # Seconds between a conductor's looks at the other conductors and at reserved ports.
STOCKS_PATH = "Taking stock Nova's path"
CHOICES = re.compile(r"\A# Set by `choose`:\n.*?\n\n", re.DOTALL)


def portctl(*words, status=0, config=CONFIG):
    """A `status` of None accepts any."""
    done = subprocess.run(
        [cloud.BIN / "portctl", "--config-file", config, *words], capture_output=True, text=True
    )
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done.stdout


def sql(database, statement, *values):
    with closing(cloud.connect(database)) as connection, connection.cursor() as cursor:
        cursor.execute(statement, values or None)
        return cursor.fetchall()


def on_product():
    return "conductor" in cloud.profile().get("services", {})


def has_service():
    return "ports" in cloud.profile().get("services", {})


def need_service():
    if not has_service():
        pytest.skip("needs port-conductor")


def profile_file():
    """That of the product's two profiles which is in use."""
    return cloud.PROFILE if has_service() else ALONE


def state(server):
    """(vm_state, task_state, host), from Nova's databases. Polling the API would load the cloud."""
    query = "select vm_state, task_state, host from instances where uuid = %s"
    rows = sql("nova_cell1", query, server["id"]) or sql("nova_cell0", query, server["id"])
    return rows[0] if rows else (None, None, None)


def fault(server):
    query = "select message from instance_faults where instance_uuid = %s order by id desc"
    rows = sql("nova_cell1", query, server["id"]) or sql("nova_cell0", query, server["id"])
    return rows[0][0] if rows else ""


def mark(server, key):
    query = "select value from instance_system_metadata where instance_uuid = %s and `key` = %s"
    rows = sql("nova_cell1", query, server["id"], key)
    return rows[0][0] if rows else None


def stage_of(server):
    """The stage of the server's boot, or None if it took stock Nova's path."""
    return mark(server, "port_orchestrator")


def is_sent(server):
    """Whether the conductor has finished with the ports, and sends the build to the compute."""
    return mark(server, "port_orchestrator_owner") == ""


def operations(server):
    """The server's history. The service hears of an operation a moment after its end."""
    query = "select kind from operations where server_id = %s order by started_at"
    return [kind for (kind,) in sql("extra", query, server["id"])]


def made_by_nova(lab):
    """Whether the last port was made on stock's path, which gives it no description."""
    return RESERVED not in lab.calls(CREATE)[-1]["body"]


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
    """Start one more conductor in this cloud. `heal` ends it."""
    with open(cloud.ROOT / f"log/{name}.log", "a") as log:
        process = subprocess.Popen(
            command,
            cwd=cloud.ROOT,
            env=cloud.environment() | cloud.lossless_shutdown("conductor"),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    (cloud.ROOT / f"pid/{name}").write_text(str(process.pid))
    lab.faults.callback(
        cloud.stop, name
    )  # If it were killed, it could take a compute's call along.


def status():
    """The conductor that answers also looks at the others anew."""
    return json.loads(portctl("status", "-f", "json", status=None, config=NOVA_CONF))


def second_conductor(lab, program="port-nova-conductor"):
    """Start a conductor on the host `second`. `heal` ends it, and Nova forgets that host."""
    config, log = cloud.ROOT / "etc/nova/second.conf", Log("second")
    config.write_text("[DEFAULT]\nhost = second\n[conductor]\nworkers = 1\n")
    lab.faults.callback(status)
    for database in ("nova_cell0", "nova_cell1"):
        lab.faults.callback(sql, database, "delete from services where host = 'second'")
    files = [f"--config-file={path}" for path in (NOVA_CONF, config)]
    spawn(lab, "second", cloud.BIN / program, *files)
    eventually(lambda: "Starting conductor" in log.text(), 90)
    cloud.on_the_bus("second")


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
    tables = ("servers", "operations", "counts")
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
        log = Log(name)
        with mock.patch.dict(os.environ, variables):
            cloud.restart(name)
        eventually(lambda: bool(re.search("Starting (conductor|compute) node", log.text())), 90)

    lab.faults.callback(restart, {})
    restart({f"OS_{key}": str(value) for key, value in options.items()})


def reconfigure_neutron(lab, **options):
    """Restart Neutron's API with options named as SECTION__OPTION, until the scenario ends."""
    lab.undo.callback(cloud.restart, "neutron")
    with mock.patch.dict(os.environ, {f"OS_{key}": str(value) for key, value in options.items()}):
        cloud.restart("neutron")


def reserved_ports(lab, count):
    """Wait until the conductor has made this many ports that no server has been given yet."""

    def reserved():
        ports = [port for port in lab.made_ports() if port["description"] == RESERVED]
        assert len(ports) == count
        return ports

    return eventually(reserved, every=0.1)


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


def processes(name):
    """The ids of the processes that do a service's work: its workers, if it has forked any."""
    leader = psutil.Process(cloud.running(name))
    if "master process" in " ".join(leader.cmdline()):
        return {each.pid for each in leader.children()}
    return {each.pid for each in leader.children() or [leader]}


def choose(**options):
    """Replace [port_orchestrator] in nova.conf and send SIGHUP, as an operator does.

    Returns when every conductor process has the new values.
    """
    lines = "".join(f"{name} = {value}\n" for name, value in options.items())
    wanted = f"# Set by `choose`:\n[port_orchestrator]\n{lines}\n" if options else ""
    for name in ("conductor", *cloud.CELLS):
        path = Path(cloud.nova_conf(name))
        old = path.read_text()
        if (new := wanted + CHOICES.sub("", old)) != old:
            path.write_text(new)
            if on_product() and cloud.running(name):
                _reload(name)


def _reload(name):
    """Under eventlet, each worker reads the file again. With threads, Nova replaces its workers."""
    log, count = Log(name), len(processes(name))
    signal_service(name, signal.SIGHUP)

    def reloaded():
        news = r" (\d+) INFO .* (?:Option port_orchestrator\.\w+ changed|Starting conductor node)"
        workers, ready = processes(name), set(map(int, re.findall(news, log.text())))
        assert len(workers) == count and workers <= ready, f"{name} has not reloaded nova.conf"

    eventually(reloaded, every=0.05)
    cloud.on_the_bus(name)


def cap_stage(stage):
    choose(**({} if stage == "auto" else {"stage": stage}))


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
