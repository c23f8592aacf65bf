"""portctl sandbox up and down, and portctl demo."""

import argparse
import os
import shlex
import signal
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
    """Start real Keystone, Neutron and Placement on loopback, with four hosts in two racks.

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
    )

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        info = daemon.up(parsed_args.directory)
        example = [
            f"portctl --config-file {shlex.quote(str(info.config_file))}",
            f"allocate web --project {info.project_id}",
            f"--nic net-id={info.networks['routed']}",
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
            }
        )


class Down(_AtDirectory):
    """Stop the sandbox and remove its files. With none running, this does nothing."""

    columns = ("removed",)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        return self.one({"removed": daemon.down(parsed_args.directory)})


class Demo(base.Command):
    """Start a temporary sandbox, take two servers through the lifecycle over RPC, and clean up.

    Each step is read back from Neutron, and the demo fails if what it reads is wrong.
    """

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        extra.require()
        from orchestrator.sandbox import demo

        # Remove the sandbox's files also when the terminal closes or `timeout` ends the demo.
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
        os.environ["no_proxy"] = "127.0.0.1"  # The demo connects to no other address.
        demo.run(self.say)
