"""The two kinds of caller.

Nova runs the graphs in its own conductor, and its database is the record. It keeps its own claims,
and its computes move its ports. Every other caller asks the service, which has a ledger.
"""

import math

from flows.model.errors import Code, PortError

NOVA = "nova"

# The user is not at fault, or Neutron may allow the request as stock Nova sends it.
_OWN_PATH_MAY_SUCCEED = {
    Code.DEADLINE_EXCEEDED,
    Code.INTERNAL,
    Code.MISCONFIGURED,
    Code.UNSUPPORTED,
    Code.CREDENTIALS_REFUSED,
    Code.REJECTED,
    Code.INVALID_REQUEST,
    Code.NETWORK_FORBIDDEN,
}


def own_path_may_succeed(error: PortError) -> bool:
    """Whether Nova takes stock's path after this error."""
    return error.retryable or error.code in _OWN_PATH_MAY_SUCCEED


def own_boot_may_succeed(error: PortError) -> bool:
    """If a port has another DNS name, Nova's first build fails and clears it. The next succeeds."""
    return own_path_may_succeed(error) or error.code is Code.PORT_NOT_USABLE


def outage_seconds(caller: str, kind: str) -> float:
    """For how long this kind of operation repeats a call that keeps failing.

    Nova's long deadlines are meant for a service that is slow, and not for one that is down.
    """
    if caller != NOVA:
        return math.inf
    if kind in ("attach", "detach"):  # Nova's API waits for a minute, the clean-up included.
        return 15.0
    return 30.0 if kind in ("prepare", "prepare_move") else 60.0
