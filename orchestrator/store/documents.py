"""Convert dataclasses to and from the JSON that is stored.

The fields' names and defaults are the ledger's format, so they never change, and a new field needs
a default. Workers of two releases share a ledger during an upgrade, so a rewrite keeps the fields
that this release does not know.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from flows.model import Candidate, HandedPort
from flows.model.errors import Code, Fault, PortError
from flows.model.record import Allotment
from flows.model.resources import Interface

T = TypeVar("T")
Address = tuple[object, ...]

_DAMAGE = (msgspec.DecodeError, TypeError, RecursionError, UnicodeError)


def dump(value: object, keeping: str | None = None) -> str:
    """Return the value as JSON, with the unknown fields of `keeping`, the text that it replaces.

    Each unknown field stays with its object, even if a port becomes a debt or an alternate becomes
    the host. It is removed when that object is removed.
    """
    text = msgspec.json.encode(value)
    if keeping and value and (unknown := _unknown_fields(keeping, value)):
        document = msgspec.json.decode(text)
        for place, name, _item, fields in _objects(value, document):
            fields.update(unknown.get(place, unknown.get(name, {})))
        text = msgspec.json.encode(document)
    return text.decode()


def load(text: str, kind: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except _DAMAGE as error:
        raise PortError(Code.MISCONFIGURED, f"The ledger's {what} is damaged: {error}.") from None


def _unknown_fields(text: str, like: object) -> dict[Address, dict[str, Any]]:
    """Return the unknown fields of each object in the text, under both its place and its name."""
    kind: Any = list[type(like[0])] if isinstance(like, list | tuple) else type(like)  # type: ignore[misc]
    try:
        known = msgspec.json.decode(text, type=kind)
        if msgspec.json.encode(known).decode() == text:  # The usual case, so it must be quick.
            return {}
        document = msgspec.json.decode(text)
    except _DAMAGE:  # `load` reports that, and a damaged text must not prevent its replacement.
        return {}
    unknown: dict[Address, dict[str, Any]] = {}
    for place, name, item, fields in _objects(known, document):
        ours = {field.name for field in dataclasses.fields(item)}
        unknown[place] = {key: each for key, each in fields.items() if key not in ours}
        unknown.setdefault(name, unknown[place])
    return unknown


def _objects(
    value: Any, document: Any, place: Address = ("place",), name: Address = ("name",)
) -> Iterator[tuple[Address, Address, Any, dict[str, Any]]]:
    """Each dataclass in the value, with its place, its name and its part of the document.

    A place is the whole path from the top. A name starts at the nearest object with an identity,
    so it is the same wherever that object is put.
    """
    if isinstance(value, list | tuple):
        seen: Counter[str] = Counter()
        for item, part in zip(value, document, strict=True):
            label = _identity(item) or repr(item)
            seen[label] += 1  # Two NICs can be alike.
            step = (label, seen[label])
            yield from _objects(item, part, (*place, step), (*name, step))
    elif dataclasses.is_dataclass(value):
        if identity := _identity(value):
            place, name = (*place, identity), (type(value), identity)
        yield place, name, value, document
        for field in dataclasses.fields(value):
            if (key := field.name) in document:
                yield from _objects(getattr(value, key), document[key], (*place, key), (*name, key))


def _identity(item: object) -> str | None:
    """Return what identifies the object while it changes, or None if it has no identity."""
    match item:
        case Candidate() | Allotment():
            return item.host
        case HandedPort() | Interface():
            return item.port.id
        case Fault():
            return item.code
    return getattr(item, "key", None) or getattr(item, "id", None)
