"""How long a gateway waits for the answer to one call. `Retries` sets it, and gateways read it."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Patience:
    seconds: Callable[[], float]  # How long a call that begins now may take.
    wanted: Callable[[], bool]  # False once the operation is cancelled or has lost its lease.


_CURRENT: ContextVar[Patience | None] = ContextVar("patience", default=None)


def current() -> Patience | None:
    """None means that the gateway's own timeout applies."""
    return _CURRENT.get()


@contextlib.contextmanager
def applied(patience: Patience | None) -> Iterator[None]:
    token = _CURRENT.set(patience)
    try:
        yield
    finally:
        _CURRENT.reset(token)
