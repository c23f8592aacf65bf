"""The graphs that free a server's ports. They never revert: unfinished clean-up is a debt."""

from taskflow.patterns.linear_flow import Flow

from flows.tasks.records import DropClaim, PayDebts, ReleasePorts, Settle


def release() -> Flow:
    return Flow("release").add(ReleasePorts(uncommitted_only=False))


def abandon() -> Flow:
    """Release only an uncommitted server. This is safe even if the call arrives late."""
    return Flow("abandon").add(ReleasePorts(uncommitted_only=True, sighting=None))


def settle() -> Flow:
    """What recovery runs when a hold has lapsed or a debt is due."""
    return Flow("settle").add(Settle())


def pay_debts() -> Flow:
    """Finish an operation whose worker died when only the clean-up was left."""
    return Flow("pay-debts").add(PayDebts())


def drop_claim() -> Flow:
    """For a boot in Nova's conductor that leaves the host which the scheduler has claimed."""
    return Flow("drop-claim").add(DropClaim())
