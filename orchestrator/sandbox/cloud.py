"""Start and stop the services: ``with Sandbox() as cloud:``."""

import contextlib
import os
import secrets
import socket
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from typing_extensions import Self

from orchestrator.sandbox import bring_up, configs, extra, forks, programs
from orchestrator.sandbox.deployment import TIMEOUT, Deployment
from orchestrator.sandbox.errors import SandboxError
from orchestrator.sandbox.layout import ACCOUNTS, APIS, Layout
from orchestrator.sandbox.spool import Spool
from orchestrator.sandbox.switches import Switches
from orchestrator.sandbox.topology import HOSTS

QUEUES = {"conductor": "conductor", "ports": "port-conductor"} | {
    host: f"compute.{host}" for host in HOSTS
}
IN_NOVA = {"nova", "conductor", "scheduler", *HOSTS}


def check_path(directory: Path) -> None:
    if found := set("$%?#\n") & set(str(directory)):
        raise SandboxError(
            f"The sandbox cannot use {directory}, because the services' configuration cannot hold "
            f"a path with the character {min(found)!r}. Choose another directory."
        )


class Sandbox(Deployment):
    """A cloud with stock Nova and no networks, which runs while this is entered.

    Without ``root`` the files are temporary. A given ``root`` must be new or empty, and is kept.
    With ``proxy``, the services reach Neutron through the proxy, which logs and injects faults.
    """

    root: Path
    switches: Switches
    clouds_yaml: Path
    """Has the clouds ``demo``, a plain member, ``admin``, and ``sandbox``, which is the service."""
    config_file: Path
    """A ready configuration for portctl."""

    def __init__(self, root: Path | None = None, *, proxy: bool = False) -> None:
        self._given_root = root
        self._apis = [*APIS, "proxy"] if proxy else [*APIS]
        self._running: dict[str, forks.Program] = {}

    def __enter__(self) -> Self:
        extra.require()
        with contextlib.ExitStack() as stack:
            self._make_root(stack)
            self._configure(stack)
            self._start_fork_servers(stack)
            bring_up.on_sqlite(self)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def use_drop_ins(self) -> None:
        """Start port-conductor, and put the drop-ins in place of Nova's conductor and computes."""
        bus: configs.Sections = {"DEFAULT": {"transport_url": self.layout.transport_url}}
        configs.write_ini(self.config_file, bus | configs.product(self.layout))
        self._commands |= programs.drop_ins(self.layout, self.config_file)
        self._kill("conductor", *HOSTS)
        for names in (["ports"], ["conductor"], [*HOSTS]):
            self.start(*names)
            for name in names:
                self.wait_on_bus(name)
        check = ["portctl", f"--config-file={self.config_file}", "upgrade", "check"]
        self.until("the stage bind", lambda: self._succeeds(self._libraries, check))

    def silence(self, host: str) -> None:
        """Kill the host's agents: from the next request on, a bind there fails."""
        self._date_heartbeats(host, "-1 year")
        self.switches.fault(host, "agent").touch()

    def revive(self, host: str) -> None:
        """Bring the host's agents back, from the next request on."""
        self._date_heartbeats(host, "+0 days")
        self.switches.fault(host, "agent").unlink(missing_ok=True)

    def _date_heartbeats(self, host: str, shift: str) -> None:
        if host not in HOSTS:
            raise SandboxError(f"The sandbox has no host {host!r}. It has {', '.join(HOSTS)}.")
        update = "UPDATE agents SET heartbeat_timestamp = datetime('now', ?) WHERE host = ?"
        with contextlib.closing(sqlite3.connect(self.root / "neutron.db", TIMEOUT)) as db, db:
            db.execute(update, (shift, host))

    def start(self, *names: str) -> None:
        for name in names:
            server = self._nova if name in IN_NOVA else self._libraries
            with self._listeners.pop(name, None) or contextlib.nullcontext() as listener:
                log = self.layout.log(name)
                self._running[name] = server.start(self._commands[name], log, listener)

    def run(self, words: Sequence[str]) -> None:
        if not self._succeeds(self._nova, words):
            name = next(iter(self.ended()), "setup")
            raise self.failure(f"The sandbox's {words[0]} failed.", name)

    def wait_on_bus(self, name: str) -> None:
        self.until(name, lambda: self._spool.ring(QUEUES[name]))

    def ended(self) -> list[str]:
        return [name for name, program in self._running.items() if program.has_ended()]

    def _succeeds(self, server: forks.Server, words: Sequence[str]) -> bool:
        # If the wait is interrupted, the command must end before its directory is removed.
        self._running["setup"] = program = server.start(words, self.layout.log("setup"))
        succeeded = program.wait(TIMEOUT)
        self._kill("setup")
        return succeeded

    def _kill(self, *names: str) -> None:
        for name in names:
            self._running[name].kill()
        for name in names:
            self._running[name].wait(forks.END_SECONDS)
            self._running.pop(name).close()

    def _make_root(self, stack: contextlib.ExitStack) -> None:
        root = self._given_root or Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="port-sandbox-"))
        )
        self.root = root.resolve()
        check_path(self.root)
        self.root.mkdir(parents=True, exist_ok=True)
        if any(self.root.iterdir()):
            raise SandboxError(f"{self.root} is not empty. Use a new or empty directory.")
        self.root.chmod(0o700)
        self.switches, self._spool = Switches(self.root), Spool(self.root / "bus")
        self.clouds_yaml = self.root / "clouds.yaml"
        self.config_file = self.root / "port-orchestrator.conf"

    def _configure(self, stack: contextlib.ExitStack) -> None:
        # The services inherit these sockets, so no other program can take their ports first.
        self._listeners = {
            name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in self._apis
        }
        ports = {name: listener.getsockname()[1] for name, listener in self._listeners.items()}
        passwords = {user: secrets.token_hex(12) for user in ACCOUNTS}
        self.connect(layout := Layout(self.root, ports, passwords, self._spool.url))
        stack.callback(self.session.session.close)
        self._commands = programs.stock(layout)
        self._spool.create()
        configs.write(layout, configs.files(layout))
        configs.write_ini(self.config_file, configs.product(layout))

    def _start_fork_servers(self, stack: contextlib.ExitStack) -> None:
        inherited = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith("OS_") and not key.lower().endswith("_proxy")
        }
        self._libraries, self._nova = forks.Server(), forks.Server()
        stack.enter_context(self._libraries.ours)
        stack.enter_context(self._nova.ours)
        stack.callback(lambda: self._kill(*self._running))
        with self._libraries.theirs as requests, self.layout.log("forks").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", forks.__name__, "libraries"],
                cwd=self.root,
                env=inherited | programs.environment(self.layout) | {"TMPDIR": str(self.root)},
                umask=0o077,
                start_new_session=True,
                stdin=requests.fileno(),  # The server exits when our end of this closes.
                stdout=log,
                stderr=log,
            )
        stack.enter_context(process)
        stack.callback(process.kill)
        with self._nova.theirs as requests:
            words, log_path = ["-m", forks.__name__, "nova"], self.layout.log("forks")
            self._running["forks"] = self._libraries.start(words, log_path, requests)
