"""Stable error codes. Each says what to do next: retry here, try another host, or give up."""

from collections.abc import Iterable
from dataclasses import dataclass

from typing_extensions import Self

from flows.model.enums import StrEnum


class Action(StrEnum):
    RETRY = "retry"
    NEXT_HOST = "next-host"
    GIVE_UP = "give-up"


class Code(StrEnum):
    """A code's value is its name, and never changes. `status` is the nearest HTTP status."""

    status: int
    action: Action
    meaning: str

    def __new__(
        cls, value: str, status: int = 500, action: Action = Action.GIVE_UP, meaning: str = ""
    ) -> Self:
        code = str.__new__(cls, value)
        code._value_ = value
        code.status, code.action, code.meaning = status, action, meaning
        return code

    UNAVAILABLE = "UNAVAILABLE", 503, Action.RETRY, "A service could not be reached."
    OVERLOADED = "OVERLOADED", 429, Action.RETRY, "The worker is busy or is stopping."
    IN_PROGRESS = "IN_PROGRESS", 409, Action.RETRY, "An operation on the server has not ended."
    CONCURRENT_UPDATE = (
        "CONCURRENT_UPDATE",
        412,
        Action.RETRY,
        "A port or allocation changed since it was read.",
    )

    SEGMENT_EXHAUSTED = (
        "SEGMENT_EXHAUSTED",
        409,
        Action.NEXT_HOST,
        "The host's segment has no free address.",
    )
    SEGMENT_UNREACHABLE = (
        "SEGMENT_UNREACHABLE",
        409,
        Action.NEXT_HOST,
        "The host is on no segment of the network.",
    )
    SEGMENT_PINNED = (
        "SEGMENT_PINNED",
        409,
        Action.NEXT_HOST,
        "An address that the port must keep is not routed to the host.",
    )
    BINDING_FAILED = "BINDING_FAILED", 409, Action.NEXT_HOST, "Neutron could not bind the port."
    CLAIM_REFUSED = "CLAIM_REFUSED", 409, Action.NEXT_HOST, "The host lacks the resources."

    INVALID_REQUEST = "INVALID_REQUEST", 400, Action.GIVE_UP, "A value is malformed or too large."
    PROJECT_NOT_FOUND = "PROJECT_NOT_FOUND", 404, Action.GIVE_UP, "Keystone has no such project."
    NETWORK_NOT_FOUND = (
        "NETWORK_NOT_FOUND",
        404,
        Action.GIVE_UP,
        "The project can see no such network.",
    )
    NETWORK_FORBIDDEN = (
        "NETWORK_FORBIDDEN",
        403,
        Action.GIVE_UP,
        "The user may not use the network this way.",
    )
    NETWORK_AMBIGUOUS = (
        "NETWORK_AMBIGUOUS",
        409,
        Action.GIVE_UP,
        "No network was named, and the project can use several.",
    )
    NO_AUTO_NETWORK = (
        "NO_AUTO_NETWORK",
        409,
        Action.GIVE_UP,
        "Neutron cannot allocate a network for `auto`.",
    )
    SECURITY_GROUP_NOT_FOUND = (
        "SECURITY_GROUP_NOT_FOUND",
        404,
        Action.GIVE_UP,
        "The project can use no such group.",
    )
    SECURITY_GROUP_NOT_APPLICABLE = (
        "SECURITY_GROUP_NOT_APPLICABLE",
        400,
        Action.GIVE_UP,
        "The network has port security off, or has it on and no subnet.",
    )
    PORT_NOT_FOUND = "PORT_NOT_FOUND", 404, Action.GIVE_UP, "The port does not exist."
    PORT_NOT_USABLE = (
        "PORT_NOT_USABLE",
        400,
        Action.GIVE_UP,
        "The port has another project or DNS name.",
    )
    PORT_IN_USE = "PORT_IN_USE", 409, Action.GIVE_UP, "Another server has the port."
    PORT_BLOCKED = (
        "PORT_BLOCKED",
        409,
        Action.GIVE_UP,
        "Neutron will not delete the port, as for a trunk's.",
    )
    MAC_IN_USE = "MAC_IN_USE", 409, Action.GIVE_UP, "A port on the network has that MAC."
    ADDRESS_INVALID = (
        "ADDRESS_INVALID",
        400,
        Action.GIVE_UP,
        "The address or subnet does not belong to the network.",
    )
    ADDRESS_IN_USE = "ADDRESS_IN_USE", 409, Action.GIVE_UP, "Another port has the address."
    NO_FREE_ADDRESS = (
        "NO_FREE_ADDRESS",
        409,
        Action.GIVE_UP,
        "The network has no free address where the server can run.",
    )
    OVER_QUOTA = "OVER_QUOTA", 403, Action.GIVE_UP, "The project's port quota is used up."
    NO_VALID_HOST = "NO_VALID_HOST", 409, Action.GIVE_UP, "Every host was ruled out or failed."
    SERVER_NOT_FOUND = "SERVER_NOT_FOUND", 404, Action.GIVE_UP, "There is no such server."
    OPERATION_NOT_FOUND = "OPERATION_NOT_FOUND", 404, Action.GIVE_UP, "There is no such operation."
    SERVER_CONFLICT = (
        "SERVER_CONFLICT",
        409,
        Action.GIVE_UP,
        "The server has other NICs, or is in another state.",
    )
    WRONG_CALLER = "WRONG_CALLER", 403, Action.GIVE_UP, "The server belongs to another caller."
    UNSUPPORTED = "UNSUPPORTED", 501, Action.GIVE_UP, "This cloud lacks what the request needs."
    CANCELLED = "CANCELLED", 409, Action.GIVE_UP, "A release or an operator stopped the operation."
    HOLD_EXPIRED = "HOLD_EXPIRED", 410, Action.GIVE_UP, "The caller did not commit in time."
    UNDECIDED = (
        "UNDECIDED",
        409,
        Action.GIVE_UP,
        "The ledger may be out of date, and a guest may use the ports.",
    )
    CLEANUP_PAUSED = "CLEANUP_PAUSED", 409, Action.GIVE_UP, "Background clean-up is paused."
    DEADLINE_EXCEEDED = "DEADLINE_EXCEEDED", 504, Action.GIVE_UP, "The call's deadline passed."
    CREDENTIALS_REFUSED = (
        "CREDENTIALS_REFUSED",
        403,
        Action.GIVE_UP,
        "A service refused the configured account or the user's token.",
    )
    REJECTED = "REJECTED", 502, Action.GIVE_UP, "A service refused a call for another reason."
    MISCONFIGURED = "MISCONFIGURED", 500, Action.GIVE_UP, "The configuration or ledger is unusable."
    INTERNAL = (
        "INTERNAL",
        500,
        Action.GIVE_UP,
        "The service has a defect. The worker's log has the traceback.",
    )


NO_HOST_CODES = frozenset({Code.NO_VALID_HOST, Code.NO_FREE_ADDRESS})


@dataclass(frozen=True)
class Fault:
    """An error as it is stored and sent. A later release may send a code that is not in `Code`."""

    code: str
    message: str
    detail: str = ""


class PortError(Exception):
    """Any refusal or failure.

    `message` is fit for a tenant: it names networks and ports, never a segment or a host.
    `detail` is for the operator.
    """

    retry_after = 0.0  # The seconds for which a service has asked us not to call again.

    def __init__(self, code: Code, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.code, self.message, self.detail = code, message, detail

    @property
    def retryable(self) -> bool:
        return self.code.action is Action.RETRY

    @property
    def fault(self) -> Fault:
        return Fault(self.code.value, self.message, self.detail)

    @classmethod
    def from_fault(cls, fault: Fault) -> Self:
        return cls(Code.__members__.get(fault.code, Code.REJECTED), fault.message, fault.detail)

    @classmethod
    def from_defect(cls, defect: BaseException) -> Self:
        """Wrap an unexpected exception. Its text is left out, because it may hold secrets."""
        return cls(
            Code.INTERNAL,
            "The port service hit an internal error. Ask the operator to check its log.",
            type(defect).__name__,
        )


class LeaseLost(Exception):
    """The operation is no longer this worker's, which must stop without another write."""


def raise_worst(outcomes: Iterable[object]) -> None:
    """Raise the most serious error among these outcomes, if there is one."""
    errors = [outcome for outcome in outcomes if isinstance(outcome, PortError)]
    order = [Action.GIVE_UP, Action.RETRY, Action.NEXT_HOST]
    if errors:
        raise min(errors, key=lambda error: order.index(error.code.action))
