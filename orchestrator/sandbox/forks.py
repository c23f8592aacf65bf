"""Import libraries once, and then fork a process for each Python program: ``-m ...forks SET``.

This halves the sandbox's start. Standard input is a socket, on which `Server.start` sends each
request. A program lives as long as its link to the process that asked for it. So it never outlives
that process, however that ends, and nobody needs a process id to end it.
"""

import contextlib
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import NoReturn

MODULES = {
    "libraries": """alembic.command jsonschema keystonemiddleware.auth_token openstack.connection
        oslo_db.sqlalchemy.enginefacade oslo_log.log oslo_messaging._drivers.impl_rabbit
        oslo_middleware oslo_policy.policy werkzeug.serving""",
    "nova": """nova.cmd.compute nova.cmd.conductor nova.cmd.manage nova.cmd.scheduler
        nova.compute.manager nova.conductor.manager nova.scheduler.manager nova.virt.fake
        msgspec taskflow.engines.action_engine.engine""",
}
SUCCESS = b"ok"
END_SECONDS = 30


class Program:
    """A program that a fork server runs."""

    def __init__(self, link: socket.socket) -> None:
        self._link = link

    def has_ended(self) -> bool:
        poller = select.poll()
        poller.register(self._link, select.POLLIN)
        return bool(poller.poll(0))

    def wait(self, seconds: float) -> bool:
        """Wait for the end of the program and of its children. Return whether it succeeded."""
        self._link.settimeout(seconds)
        with self._link.makefile("rb") as reply, contextlib.suppress(OSError):
            return reply.read() == SUCCESS
        return False

    def kill(self) -> None:
        with contextlib.suppress(OSError):  # It has ended already.
            self._link.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._link.close()


class Server:
    """`theirs` must become the standard input of the server's process."""

    def __init__(self) -> None:
        self.ours, self.theirs = socket.socketpair()

    def start(self, words: Sequence[str], log: Path, stdin: socket.socket | None = None) -> Program:
        """Run ``-m MODULE ARGUMENT...`` or ``CONSOLE_SCRIPT ARGUMENT...``."""
        link, far_end = socket.socketpair()
        link.sendall(json.dumps([words, str(log)]).encode() + b"\n")
        with far_end, contextlib.suppress(BrokenPipeError):  # Then the program has ended at once.
            socket.send_fds(self.ours, [b"!"], [each.fileno() for each in (far_end, stdin) if each])
        return Program(link)


def ignore_default_directories() -> None:
    """Even with --config-file, a service would read options and policies from /etc/PROJECT."""
    vars(importlib.import_module("oslo_config.cfg"))["_get_config_dirs"] = lambda project=None: []


def _preload(name: str) -> None:
    gc.disable()
    # oslo.messaging imports eventlet if it can, and Nova's native threads then refuse to start.
    sys.modules["eventlet"] = None  # type: ignore[assignment]
    for module in MODULES["libraries"].split():
        importlib.import_module(module)
    del sys.modules["eventlet"]
    ignore_default_directories()
    for module in MODULES[name].split():
        importlib.import_module(module)
    if name == "nova":
        from orchestrator.sandbox import sqlite

        sys.modules["nova.objects"].register_all()
        sqlite.share()
    gc.freeze()  # Otherwise the collector's writes would unshare the children's memory.
    gc.enable()


def _end_with(link: socket.socket) -> None:
    with contextlib.suppress(OSError):
        link.recv(1)
    os.killpg(0, signal.SIGKILL)


def _call(words: list[str]) -> object:
    """Return the program's exit status."""
    try:
        if words[0] == "-m":
            sys.argv[:] = words[1:]
            runpy.run_module(words[1], run_name="__main__")
            return 0
        sys.argv[:] = words
        return metadata.entry_points(group="console_scripts")[words[0]].load()()
    except SystemExit as ended:
        return ended.code


def _become(link_fd: int, stdin_fd: int | None = None) -> NoReturn:
    try:
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        link = socket.socket(fileno=link_fd)
        words, log = json.loads(link.makefile().readline())
        threading.Thread(target=_end_with, args=[link], daemon=True).start()
        output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        for fd, new in enumerate((stdin_fd or os.open(os.devnull, os.O_RDONLY), output, output)):
            os.dup2(new, fd)
        if status := _call(words):
            print(f"{sys.argv[0]} ended with: {status}", file=sys.stderr)
        else:
            link.sendall(SUCCESS)
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(0)


def main() -> None:
    _preload(sys.argv[1])  # Requests wait in the socket meanwhile.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(sys.stdin.fileno()))
    while fds := socket.recv_fds(requests, 1, 2)[1]:
        if not os.fork():
            requests.close()
            _become(*fds)
        for fd in fds:
            os.close(fd)


if __name__ == "__main__":
    main()
