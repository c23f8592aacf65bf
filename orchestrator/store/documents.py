"""Dataclasses to and from the JSON that is stored. A new field needs a default."""

from typing import TypeVar

import msgspec

from flows.errors import Code, PortError

T = TypeVar("T")


def dump(value: object) -> str:
    return msgspec.json.encode(value).decode()


def load(text: str, kind: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, TypeError, RecursionError, UnicodeError) as error:
        raise PortError(Code.MISCONFIGURED, f"The ledger's {what} is damaged: {error}.") from None
