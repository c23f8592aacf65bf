"""Keep what cannot be decided, and say why: in the record, the history and the log."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from flows.actions import cleanup
from flows.checks import freshness
from flows.model.errors import Code, PortError
from flows.model.resources import Port
from flows.runtime.context import Run

LOG = logging.getLogger(__name__)

MAY_RUN = "the service was down or the ledger was restored, and a guest may use its ports"
NEWER = "Neutron has ports or bindings of it that the ledger does not know"


def keep_undecided(run: Run, reason: str) -> None:
    if run.record.undecided != reason:
        LOG.warning(
            "Keeping the ports and allocation of server %s, because %s.", run.server, reason
        )
        run.unit.note("keep", result=Code.UNDECIDED.value, detail=reason)
        run.unit.store_later(replace(run.record, undecided=reason))


def undecided_error(run: Run, reason: str) -> PortError:
    moving = run.unit.current and run.record.move
    return PortError(
        Code.UNDECIDED,
        f"Nothing of server {run.server} was changed, because {reason}. "
        + ("If the guest is still on its source, revert the move. " if moving else "")
        + "If the server runs, call follow or run `portctl reconcile --apply`. "
        "If it does not, release it.",
    )


def screen_debts(run: Run, ports: Sequence[Port]) -> bool:
    """Set aside each debt that could harm a guest newer than the record. True if there is none."""
    risky = freshness.risky_debts(run, ports)
    cleanup.set_aside(run, risky, f"{Code.UNDECIDED.value}: {MAY_RUN}")
    if risky:
        keep_undecided(run, NEWER if freshness.is_newer(run.record, ports) else MAY_RUN)
    return not risky
