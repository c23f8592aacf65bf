"""A move of Nova's that gives a server new addresses. `model/keepers.py` says how they are kept.

reserve   portctl or the conductor makes a keeper with each new address
accept    the conductor takes the keepers for one move, and schedules to where they are routed
swap      the target's compute swaps the addresses before Nova binds the ports. A revert swaps back
settle    when the server is at rest, the reconciler undoes a failed move and deletes the keepers
"""

from taskflow.patterns.linear_flow import Flow

from flows.tasks.readdressing import AcceptKeepers, AwaitSweep, SwapAddresses


def accept() -> Flow:
    return Flow("accept").add(AcceptKeepers())


def swap() -> Flow:
    return Flow("swap").add(SwapAddresses())


def await_sweep() -> Flow:
    return Flow("await-sweep").add(AwaitSweep())
