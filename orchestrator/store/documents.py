"""Convert dataclasses to and from the JSON that is stored.

The fields' names and defaults are the ledger's format. A new field needs a default, and any other
change needs a migration.
"""

from typing import TypeVar

import msgspec

from flows.model.errors import Code, PortError

T = TypeVar("T")


def dump(value: object) -> str:
    return msgspec.json.encode(value).decode()


def load(text: str, kind: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, TypeError, RecursionError, UnicodeError) as error:
        raise PortError(Code.MISCONFIGURED, f"The ledger's {what} is damaged: {error}.") from None
