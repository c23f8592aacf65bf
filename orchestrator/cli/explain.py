"""portctl explain."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from flows.model import Step
from orchestrator.cli import arguments, views
from orchestrator.cli.steps import StepLister
from orchestrator.store.rows import Operation

CLAIM, BIND_ALL, BIND_ONE = "claim-host", "bind-ports", "bind"
ALWAYS_SHOWN = ("rule-out", "take-over", "lapse", "owe")


class Explain(StepLister):
    """List each attempt on a host, why each host and segment was ruled out, and how it ended."""

    table_columns = (
        "operation",
        "attempt",
        "step",
        "host",
        "network",
        "segment",
        "result",
        "seconds",
        "detail",
    )
    columns = (*table_columns, "time", "port", "addresses", "operation_id", "request_id")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        arguments.add_server(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        rows = [
            views.step(step)
            | {
                "attempt": attempt,
                "operation": operation.kind,
                "operation_id": operation.id,
                "request_id": operation.request_id,
            }
            for operation in self.operations_of_known(parsed_args.server)
            for attempt, step in _decisions(operation)
        ]
        return self.steps(parsed_args, rows)


def _decisions(operation: Operation) -> Iterator[tuple[int | None, Step]]:
    """The steps that decided the host, each with the number of its attempt if it was one."""
    attempt, claiming = 0, 0.0
    binds: list[Step] = []
    for step in operation.steps:
        if step.name in ALWAYS_SHOWN:
            yield None, step
        elif step.name == CLAIM:
            attempt, claiming, binds = attempt + 1, step.seconds, []
            if step.result != "ok":
                yield attempt, replace(step, name="claim")
        elif step.name == BIND_ONE:
            binds.append(step)
        elif step.name == BIND_ALL:
            # Each port's step has the network and segment, but only this step has the duration.
            failed = [each for each in binds if each.result != "ok"]
            for each in (binds if step.result == "ok" else failed) or [step]:
                yield attempt or None, replace(each, name="bind", seconds=claiming + step.seconds)
    yield None, views.ending(operation)
