"""portctl recover."""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from orchestrator.cli import base


class Recover(base.ShowOne):
    """Take over dead workers' operations, release lapsed holds and retry every debt, now.

    It exits 0 if the pass ran; `owed` counts the debts that are left.
    """

    columns = ("taken_over", "settled", "owed")

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        return self.one(asdict(self.client().recover()))
