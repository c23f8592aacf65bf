"""Run the graphs' tasks in the order that TaskFlow would, at a fraction of its cost.

A test holds the two to the same trace. Use it to try more seeds in the same time.
"""

from taskflow import retry
from taskflow.exceptions import WrappedFailure
from taskflow.flow import Flow
from taskflow.types.failure import Failure


def execute(flow: Flow) -> None:
    started: list = []
    try:
        _forward(flow, {}, started)
    except WrappedFailure:
        raise
    except Exception:
        _back(started, 0)
        raise


def _forward(flow: Flow, values: dict, started: list) -> None:
    def run(atom, *history) -> None:
        result = atom.execute(*history, **{name: values[name] for name in atom.requires})
        values.update(dict.fromkeys(atom.provides, result))

    mark = len(started)
    while True:
        if flow.retry:
            run(flow.retry, None)
        try:
            for child in flow:
                if isinstance(child, Flow):
                    _forward(child, values, started)
                else:
                    started.append(child)
                    run(child)
            return
        except Exception:
            if not flow.retry or flow.retry.on_failure(None) is not retry.Decision.RETRY:
                raise
        _back(started, mark)


def _back(started: list, mark: int) -> None:
    try:
        while len(started) > mark:
            started.pop().revert()
    except Exception:  # noqa: BLE001
        raise WrappedFailure([Failure()]) from None
