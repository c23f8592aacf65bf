"""What is left for a compute at each stage of the upgrade."""

from taskflow.patterns.linear_flow import Flow

from flows.tasks.compute import BindHere, TakeHandOff
from flows.tasks.ports import CreatePorts, ResolveNics


def bind_ports() -> Flow:
    """For a hand-off that has the ports."""
    return Flow("finish").add(TakeHandOff(), BindHere())


def create_and_bind_ports() -> Flow:
    """For a hand-off at stage `compute`, which has none."""
    return Flow("finish").add(TakeHandOff(), ResolveNics(dry_run=False), CreatePorts(), BindHere())
