"""What the reconciler finds, and what it can do about it."""

import hashlib
from dataclasses import dataclass
from enum import IntEnum

from flows.model.enums import StrEnum
from flows.model.resources import Port

ID_LENGTH = 10


class Kind(StrEnum):
    MISSING_PORT = "MISSING_PORT"
    STALE_BINDING = "STALE_BINDING"
    WRONG_SEGMENT = "WRONG_SEGMENT"
    WRONG_HOST = "WRONG_HOST"
    BINDING_FAILED = "BINDING_FAILED"
    DUPLICATE_PORT = "DUPLICATE_PORT"
    ORPHAN_PORT = "ORPHAN_PORT"
    LEAKED_ALLOCATION = "LEAKED_ALLOCATION"
    MISSING_ALLOCATION = "MISSING_ALLOCATION"
    WRONG_ALLOCATION_KEY = "WRONG_ALLOCATION_KEY"

    LOST_BOOT = "LOST_BOOT"
    KEPT_ADDRESS = "KEPT_ADDRESS"

    REBUILD = "REBUILD"
    INTERRUPTED = "INTERRUPTED"
    LAPSED_HOLD = "LAPSED_HOLD"
    DEBT = "DEBT"
    UNRECORDED = "UNRECORDED"
    OUTDATED = "OUTDATED"
    VANISHED = "VANISHED"
    UNLISTED_PORT = "UNLISTED_PORT"
    UNLISTED_ALLOCATION = "UNLISTED_ALLOCATION"


AUDITED = tuple(Kind)[: list(Kind).index(Kind.LOST_BOOT)]
"""The kinds that `portctl audit` looks for."""


class Action(StrEnum):
    RESTORE_PORT = "restore-port"
    DELETE_BINDING = "delete-binding"
    READDRESS = "readdress"
    SWAP_ADDRESS = "swap-address"
    DELETE_KEEPER = "delete-keeper"
    REBIND = "rebind"
    DELETE_PORT = "delete-port"
    HAND_BACK = "hand-back"
    RELEASE = "release"
    CLAIM = "claim"
    SET_ALLOCATION_KEY = "set-allocation-key"
    STOP_BUILD = "stop-build"
    PROCEED = "proceed"
    REVERT = "revert"
    END_HOLD = "end-hold"
    PAY = "pay"
    CONFIRM = "confirm"
    ADOPT = "adopt"
    FORGET = "forget"


class Approval(IntEnum):
    """What an operator has said about one finding. No approval overrules a witness that objects."""

    NONE = 0
    NAMED = 1  # The operator gave its id on the command line.
    REVIEWED = 2  # The operator checked it, and marked it for repair in a review file.
    IMPOSSIBLE = 3  # No approval is enough.


@dataclass(frozen=True, kw_only=True)
class Drift:
    """What one row of the table has found, before the witnesses are asked."""

    port: Port | str | None = None  # Only the id, if the port is deleted.
    subject: str = ""  # Distinguishes two findings of one kind on the same port or server.
    expected: str = ""
    actual: str = ""
    obstacle: str = ""  # Why the action must not be taken, and what the operator can do.
    overcome_by: Approval = Approval.IMPOSSIBLE


@dataclass(frozen=True, kw_only=True)
class Finding:
    kind: Kind
    server: str  # The id of the server, or of a Placement consumer that Nova may not know.
    server_name: str = ""
    port: str | None = None
    port_name: str = ""
    subject: str = ""
    expected: str
    actual: str
    action: Action
    kept: str = ""  # If it is set, nothing is changed. It says why, and what the operator can do.
    needs: Approval = Approval.NONE  # The approval with which it would not be kept.

    @property
    def about(self) -> tuple[str, ...]:
        return self.kind, self.server, self.port or "", self.subject

    @property
    def id(self) -> str:
        """An id that is the same in every run, for as long as the same thing is wrong.

        An approval names it, so it changes with anything that the operator was shown. The
        security groups of a lost NIC are left out, because the operator chooses them.
        """
        expected = "" if self.action is Action.RESTORE_PORT else self.expected
        shown = "\n".join((*self.about, self.action, expected, self.actual))
        return hashlib.sha256(shown.encode(errors="replace")).hexdigest()[:ID_LENGTH]
