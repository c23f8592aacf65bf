"""The messages. Arguments and results are the dataclasses as JSON; unknown fields are ignored.

A reply is {"result": ...} or {"error": {"code", "message", "detail"}}. An error with
"repeat_with" is not an outcome: send the call again with that key.

Versions
    1.0  Every method. A worker that is too old for one refuses it, and the client says so.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from flows.model.errors import Code, Fault, PortError

T = TypeVar("T")

VERSION = "1.0"
EXCHANGE = "port-orchestrator"
TOPIC = "port-conductor"
QUOTED = 150

OPERATIONS = (
    "prepare",
    "bind",
    "commit",
    "allocate",
    "reschedule",
    "release",
    "abandon",
    "prepare_move",
    "bind_move",
    "finish_move",
    "abort_move",
    "move",
    "follow",
    "attach",
    "detach",
    "adopt",
    "question",
)
"""The methods that take `server`, `caller`, `key`, `deadline` and `arguments`."""


@dataclass(frozen=True, kw_only=True)
class Reply:
    result: Any = None
    error: Fault | None = None
    repeat_with: str | None = None


def encode(value: object) -> Any:
    return msgspec.to_builtins(value, str_keys=True)


def decode(value: object, kind: type[T], what: str) -> T:
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        # The text can quote a whole value. Its end names the field.
        cause = str(error)
        if len(cause) > 2 * QUOTED:
            cause = f"{cause[:QUOTED]}...{cause[-QUOTED:]}"
        raise PortError(Code.INVALID_REQUEST, f"Invalid {what}: {cause}.") from None
