"""The way out, which only goes forward: what cannot be cleaned up now is a debt."""

from taskflow.patterns.linear_flow import Flow

from flows.tasks.records import ReleasePorts, Settle


def release() -> Flow:
    return Flow("release").add(ReleasePorts(uncommitted_only=False))


def abandon() -> Flow:
    """A release that is safe to send late: it spares a committed or unknown server."""
    return Flow("abandon").add(ReleasePorts(uncommitted_only=True, sighting=None))


def settle() -> Flow:
    """What recovery runs when a hold has lapsed or a debt is due."""
    return Flow("settle").add(Settle())


def pay_debts() -> Flow:
    """The rest of an operation whose worker died when only its clean-up was left."""
    return Flow("settle").add(Settle(everything=False, lapsed=False))
