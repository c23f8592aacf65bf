"""The graphs for the work that a compute does at each stage of the upgrade."""

from taskflow.patterns.linear_flow import Flow

from flows.tasks.compute import BindHere, NameZone, TakeHandOff
from flows.tasks.ports import CreatePorts, ResolveNics


def bind_ports() -> Flow:
    """Bind the ports that the hand-off lists."""
    return Flow("finish").add(TakeHandOff(), BindHere())


def create_and_bind_ports() -> Flow:
    """Create and bind the ports, for a hand-off at stage `compute`, which lists none."""
    return Flow("finish").add(TakeHandOff(), ResolveNics(dry_run=False), CreatePorts(), BindHere())


def name_zone() -> Flow:
    """For the target of a live migration."""
    return Flow("name-zone").add(NameZone())
