"""When a boot leaves its ports to stock Nova's path. This module imports none of Nova."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from flows.model import HandOff, Stage, callers
from flows.model.errors import Code, PortError
from orchestrator.monitoring.nova import Fallback


@dataclass(frozen=True)
class UseStockPath:
    """Give up what was prepared, and let Nova do everything."""

    reason: str
    cause: Fallback | PortError = field(compare=False)


def refusal_of_subnets(cause: Fallback | PortError) -> PortError:
    """Stock Nova's path would give the server any subnet. A stage's reason can name a host."""
    reasons = {
        Fallback.BARE_METAL: "The server would run on a bare-metal node.",
        Fallback.NO_PORTS: "The server has no NIC.",
    }
    if isinstance(cause, PortError):
        reason = cause.message
    else:
        reason = reasons.get(cause, "This cloud leaves the ports of such a server to its computes.")
    return PortError(Code.UNSUPPORTED, f"The hint port_subnet cannot be followed. {reason}")


def stock_may_succeed(outcome: object) -> bool:
    return isinstance(outcome, PortError) and callers.own_boot_may_succeed(outcome)


def after_prepare(
    outcomes: Sequence[HandOff | PortError | None],
) -> HandOff | UseStockPath | PortError:
    """A hand-off is the one to schedule with. An error fails every server of the request."""
    errors = [each for each in outcomes if isinstance(each, PortError)]
    if error := next(filter(stock_may_succeed, errors), None):
        return UseStockPath(f"{error.code}: {error.message}", error)
    prepared = [each for each in outcomes if isinstance(each, HandOff)]
    if not prepared:
        return errors[0]
    if held_back := [each for each in prepared if each.stage is Stage.COMPUTE]:
        return UseStockPath(held_back[0].stage_reason, Fallback.STAGE)
    if not all(each.ports for each in prepared):
        return UseStockPath("there are no ports to create before scheduling", Fallback.NO_PORTS)
    return prepared[0]
