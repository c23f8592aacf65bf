"""The graph of `portctl check-segment --probe`."""

from taskflow.patterns.linear_flow import Flow

from flows.tasks.probe import BindProbe, DeleteProbe


def probe() -> Flow:
    return Flow("probe").add(BindProbe(), DeleteProbe())
