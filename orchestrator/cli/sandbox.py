"""portctl sandbox up and down, and portctl demo."""

import argparse
import shlex
import signal
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from orchestrator.cli import base
from orchestrator.cli.text import Cell
from orchestrator.sandbox import daemon, extra
from orchestrator.sandbox.topology import HOSTS


class _AtDirectory(base.ShowOne):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--directory",
            type=Path,
            metavar="DIR",
            help="where its files are (default: $XDG_STATE_HOME/port-orchestrator/sandbox)",
        )


class Up(_AtDirectory):
    """Start a real OpenStack with the drop-ins on loopback. It has four hosts in two racks.

    If the sandbox is running, this only shows how to reach it.
    """

    columns = (
        "directory",
        "config_file",
        "clouds_yaml",
        "project_id",
        "networks",
        "hosts",
        "example",
        "boot_example",
    )

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        info = daemon.up(parsed_args.directory)
        example = [
            f"portctl --config-file {shlex.quote(str(info.config_file))}",
            f"allocate web --project {info.project_id}",
            f"--nic net-id={info.networks['routed']}",
        ]
        boot = [
            # In `openstack`, the variables of an openrc would win, and lead to another cloud.
            'env -i HOME="$HOME" PATH="$PATH"',
            f"OS_CLIENT_CONFIG_FILE={shlex.quote(str(info.clouds_yaml))} openstack --os-cloud demo",
            "server create --flavor small --image tiny --network routed --wait db",
        ]
        networks = [f"{name:<8} {each}" for name, each in info.networks.items()]
        return self.one(
            {
                "directory": str(info.directory),
                "config_file": str(info.config_file),
                "clouds_yaml": str(info.clouds_yaml),
                "project_id": info.project_id,
                "networks": Cell(info.networks, networks),
                "hosts": HOSTS,
                "example": " ".join(example),
                "boot_example": " ".join(boot),
            }
        )

    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Sequence[str], data: Sequence[Any]
    ) -> int:
        """The commands go under the table, so that they can be copied."""
        if parsed_args.formatter != "table" or parsed_args.columns:
            return super().produce_output(parsed_args, column_names, data)
        super().produce_output(parsed_args, column_names[:-2], data[:-2])
        for name, command in zip(column_names[-2:], data[-2:], strict=True):
            self.say(f"# {name}")
            self.say(command)
        return 0


class Down(_AtDirectory):
    """Stop the sandbox and remove its files. With none running, this does nothing."""

    columns = ("removed",)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        return self.one({"removed": daemon.down(parsed_args.directory)})


class Demo(base.Command):
    """Send the same requests to stock Nova and to the drop-ins, on a temporary sandbox.

    Each result is read back from the services, and the demo fails if one of ours is wrong.
    """

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        extra.require()
        from orchestrator.sandbox import demo

        # Remove the sandbox's files also when the terminal closes or `timeout` ends the demo.
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
        demo.run(self.say, shlex.quote(sys.argv[0]))
