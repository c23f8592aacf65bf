"""Stands in for systemctl, with the units `conductor` and `a1` of the test cloud."""

import os
import shlex
import signal
import sys
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import cloud


def restart(name, command, **variables):
    """With no command, the service is stock Nova's."""
    profile = {"compute_main": "run_script:main", "stock_hosts": list(cloud.RACKS)}
    profile |= {"services": cloud.profile().get("services", {})}
    if name == "conductor":
        profile["services"] = {name: command} if command else {}
    elif command:
        profile["stock_hosts"].remove(name)
    cloud.install(profile, profile["stock_hosts"])
    with mock.patch.dict(os.environ, variables, COMPUTE_COMMAND=shlex.join(command)):
        cloud.restart(name)


def exec_start(unit_text):
    lines = [line.partition("=") for line in unit_text.splitlines()]
    return shlex.split([value for key, _, value in lines if key.strip() == "ExecStart"][-1])


def main(verb, *words):
    name = words[-1] if words else None
    if verb == "show":
        print("LoadState=loaded\nActiveState=active")
    elif verb == "kill":
        os.kill(cloud.running(name), signal.SIGHUP)
    elif verb == "restart":
        override = Path(os.environ["UNITS"], f"{name}.d/port-orchestrator.conf")
        restart(name, exec_start(override.read_text()) if override.exists() else [])
    elif verb != "daemon-reload":
        sys.exit(f"There is no command {verb}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
