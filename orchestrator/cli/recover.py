"""portctl recover."""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from orchestrator.cli import base


class Recover(base.ShowOne):
    """Take over dead workers' operations, release expired holds and retry unfinished clean-up.

    A hold expires only while a worker serves the bus, because only then can it be renewed.
    The exit code is 0 even if some clean-up still fails. The field `owed` counts what is left.
    """

    columns = ("taken_over", "settled", "owed")

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        self.check_ledger()
        return self.one(asdict(self.client().recover()))
