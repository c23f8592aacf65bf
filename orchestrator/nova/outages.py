"""Let Nova's own calls to Neutron outlast a short outage. In a move, one failure means ERROR."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from keystoneauth1 import exceptions as keystone_errors
from nova.network import neutron
from oslo_log import log

LOG = log.getLogger(__name__)

OUTAGE_SECONDS = 30.0  # Nova's RPC calls wait for 60.
PAUSE_SECONDS = 1.0


@dataclass(frozen=True)
class _Waiting:
    sleep: Callable[[float], None]
    give_up: Callable[[], Exception] | None


class _ThisThread(threading.local):
    waiting: _Waiting | None = None


_THREAD = _ThisThread()


@contextlib.contextmanager
def waited_out(
    sleep: Callable[[float], None] | None = None, give_up: Callable[[], Exception] | None = None
) -> Iterator[None]:
    """Repeat this thread's failed calls. `give_up` makes the error for an outage that lasts."""
    outer, _THREAD.waiting = _THREAD.waiting, _Waiting(sleep or time.sleep, give_up)
    try:
        yield
    finally:
        _THREAD.waiting = outer


def _is_outage(method: str, error: Exception) -> bool:
    """A refused POST is a binding, for which Nova tries the next host."""
    if isinstance(error, keystone_errors.ConnectionError):
        return True
    status = getattr(error, "status_code", None) or getattr(error, "http_status", None)
    return method != "POST" and (status in (429, 502, 503, 504) or (method, status) == ("GET", 500))


def _repeating(send: Callable[..., Any], waiting: _Waiting) -> Callable[..., Any]:
    def repeat(method: str, *args: Any, **kwargs: Any) -> Any:
        until = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                return send(method, *args, **kwargs)
            except Exception as error:
                if not _is_outage(method, error):
                    raise
                if time.monotonic() > until:
                    if waiting.give_up:
                        raise waiting.give_up() from error
                    raise
                LOG.warning("Neutron does not answer, so the move waits. %s", error)
            waiting.sleep(PAUSE_SECONDS)

    return repeat


class _ClientWrapper(neutron.ClientWrapper):
    def __init__(self, base_client: Any, admin: bool) -> None:
        if _THREAD.waiting:
            base_client.do_request = _repeating(base_client.do_request, _THREAD.waiting)
        super().__init__(base_client, admin)


neutron.ClientWrapper = _ClientWrapper  # Nova makes a new one for each piece of work.
