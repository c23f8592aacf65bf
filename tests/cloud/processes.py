"""Start and end the cloud's processes, and wait for them."""

import os
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil

from programs import (
    commands,
    environment,
    own_environment,
)
from settings import PORT, ROOT, SPOOL, SYSTEM, URL

STOP_SECONDS = 200  # Longer than Nova's graceful_shutdown_timeout.


def run(*command):
    with open(ROOT / "log/setup.log", "a") as log:
        subprocess.run(
            [str(word) for word in command],
            env=environment(),
            check=True,
            cwd=ROOT,
            stdout=log,
            stderr=log,
        )


def standard_input(name):
    """The sandbox's servers take the socket that they listen on."""
    if name == "proxy" or (name in PORT and not SYSTEM):
        return socket.create_server(("127.0.0.1", PORT[name]), backlog=128)
    return open(os.devnull)


def start(*names):
    for name in names:
        with open(ROOT / f"log/{name}.log", "a") as log, standard_input(name) as stdin:
            process = subprocess.Popen(
                [str(word) for word in commands()[name]],
                cwd=ROOT,
                env=own_environment(name),
                stdin=stdin,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (ROOT / f"pid/{name}").write_text(str(process.pid))


def running(name):
    """The service's pid, or None unless that is a live process that this cloud started."""
    with suppress(FileNotFoundError, ProcessLookupError):
        pid = int((ROOT / f"pid/{name}").read_text())
        if Path(f"/proc/{pid}/cwd").resolve(strict=True).is_relative_to(ROOT):
            return pid
    return None


def require(*names):
    """Raise unless these services are running, rather than wait for what they will never do."""
    for name in names:
        if not running(name):
            raise RuntimeError(f"{name} is not running; see {ROOT}/log/{name}.log")


def kill(*names):
    """SIGKILL the process group of each named service that this cloud started."""
    for name in names:
        if pid := running(name):
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
        (ROOT / f"pid/{name}").unlink(missing_ok=True)


def stop(*names):
    """SIGTERM the named services and wait for them. One that will not go is killed, and raises."""
    for name in names:
        if pid := running(name):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
    try:
        until(f"the end of {', '.join(names)}", lambda: not any(map(running, names)), STOP_SECONDS)
    finally:
        kill(*names)


def until(what, check, seconds=180, every=0.2):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := check():
                return result
        time.sleep(every)
    raise TimeoutError(f"{what}: not within {seconds} s; logs are in {ROOT}/log")


def listening(name):
    until(name, lambda: socket.create_connection(("127.0.0.1", PORT[name]), 1).close() or True)


def answering(name):
    path = "/v3" if name == "keystone" else "/healthcheck" if name == "glance" else "/"
    until(name, lambda: urllib.request.urlopen(URL[name] + path, timeout=60).status)


def on_the_bus(name, seconds=60):
    """Wait until the service has connected to the bus. One that never does is let be."""

    def connected():
        require(name)
        with suppress(psutil.Error):
            leader = psutil.Process(running(name))
            pids = {process.pid for process in (leader, *leader.children(recursive=True))}
            if not SYSTEM:
                files = (fd for pid in pids for fd in Path(f"/proc/{pid}/fd").iterdir())
                return any(fd.resolve().parent == SPOOL.bells for fd in files)
            return any(
                connection.pid in pids
                and connection.raddr
                and connection.raddr.port in (PORT["rabbit"], PORT.get("cell2-bus"))
                for connection in psutil.net_connections()
            )
        return False

    with suppress(TimeoutError):
        until(name, connected, seconds)
