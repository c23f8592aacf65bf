"""How the two kinds of caller differ. No other module asks whether a caller is Nova."""

import math
from dataclasses import dataclass

from flows.model.errors import Code, PortError

NOVA = "nova"

# The user is not at fault, or Neutron's policy may allow the request.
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


@dataclass(frozen=True, kw_only=True)
class CallerPolicy:
    keeps_own_claims: bool
    """Its allocations in Placement stay its own: we neither mark them nor correct them."""

    moves_ports_itself: bool
    """Its computes attach, detach and cut over. We learn of that later, from a sighting."""

    has_a_sweep: bool
    """It compares our records with its own, so it is told of failures and can answer questions."""

    has_own_path: bool
    """It can make a server's ports without us, and does so for a request that we refuse."""

    checks_quota: bool
    """It has checked the port quota before it calls."""

    vouches_for_rights: bool
    """What it says in `Rights` takes the place of Neutron's policy."""

    reuses_ids: bool
    """It may give a new server the id of one that it has released."""

    owner_names_zone: bool
    """A port's device_owner names the server's availability zone, instead of the caller."""

    waits_for_slow_services: bool
    """Its long deadlines are meant for a service that is slow, and not for one that is down."""

    shortest_hold: float
    """In seconds, however short `[conductor] hold_seconds` is."""


_NOVA = CallerPolicy(
    keeps_own_claims=True,
    moves_ports_itself=True,
    has_a_sweep=True,
    has_own_path=True,
    checks_quota=True,
    vouches_for_rights=False,
    reuses_ids=False,
    owner_names_zone=True,
    waits_for_slow_services=True,
    shortest_hold=20.0,  # Its conductors renew every 5 seconds.
)
_ANY_OTHER = CallerPolicy(
    keeps_own_claims=False,
    moves_ports_itself=False,
    has_a_sweep=False,
    has_own_path=False,
    checks_quota=False,
    vouches_for_rights=True,
    reuses_ids=True,
    owner_names_zone=False,
    waits_for_slow_services=False,
    shortest_hold=0.0,
)


def policy_of(caller: str) -> CallerPolicy:
    return _NOVA if caller == NOVA else _ANY_OTHER


def own_path_may_succeed(error: PortError) -> bool:
    """Whether a caller that `has_own_path` takes it after this error."""
    return error.retryable or error.code in _OWN_PATH_MAY_SUCCEED


def outage_seconds(caller: str, kind: str) -> float:
    """For how long this kind of operation repeats a call that keeps failing."""
    if not policy_of(caller).waits_for_slow_services:
        return math.inf
    return 30.0 if kind in ("prepare", "prepare_move") else 60.0


def hold_seconds(caller: str, configured: float) -> float:
    return max(configured, policy_of(caller).shortest_hold)
