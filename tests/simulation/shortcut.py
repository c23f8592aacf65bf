"""Run the graphs' tasks in the order that TaskFlow would, at a fraction of its cost.

A test holds the two to the same trace. Use it to try more seeds in the same time.
"""

from taskflow import retry
from taskflow.flow import Flow
from taskflow.types.failure import Failure

from flows.model.errors import PortError


class _RevertFailed(BaseException):
    """Ends the graph where it stands."""


def execute(flow: Flow, inputs: dict, wanted: str):
    values, started = dict(inputs), []
    try:
        try:
            _forward(flow, values, started)
        except Exception:
            _back(values, started, 0, Failure())
            raise
    except _RevertFailed as stop:
        raise stop.args[0] from None
    return values.get(wanted)


def _forward(flow: Flow, values: dict, started: list) -> None:
    def run(atom, *history) -> None:
        result = atom.execute(*history, **{name: values[name] for name in atom.requires})
        for name, index in atom.save_as.items():
            values[name] = result if index is None else result[index]

    mark, history = len(started), []
    while True:
        if flow.retry:
            run(flow.retry, history)
        try:
            for child in flow:
                if isinstance(child, Flow):
                    _forward(child, values, started)
                else:
                    started.append(child)
                    run(child)
            return
        except Exception:
            failure = Failure()
            history.append((values.get("choice"), {"task": failure}))
            if not flow.retry or flow.retry.on_failure(history) is not retry.Decision.RETRY:
                raise
        _back(values, started, mark, failure)


def _back(values: dict, started: list, mark: int, failure: Failure) -> None:
    try:
        while len(started) > mark:
            started.pop().revert(values["run"], flow_failures={"task": failure})
    except Exception as error:  # noqa: BLE001
        raise _RevertFailed(failure.exception if isinstance(error, PortError) else error) from None
