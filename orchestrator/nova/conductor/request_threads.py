"""Run boots and moves on threads of their own.

Nova's RPC threads also serve the computes' heartbeats and database calls, so they must never wait
for Neutron. Nova's own code still runs for only as many requests at a time
as there are RPC threads, so that its scheduler and databases get no more load than stock's.
"""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent import futures

from oslo_context import context
from oslo_utils import importutils

profiler = importutils.try_import("osprofiler.profiler")  # Nova does not require it.

LOG = logging.getLogger(__name__)

MAX_THREADS = 1000


def in_this_request(work: Callable[[], None]) -> Callable[[], None]:
    """For another thread, which then has this request's id in its log, and goes on its trace."""
    request, trace = context.get_current(), profiler and profiler.get()
    traced = trace and (trace.hmac_key, trace.get_base_id(), trace.get_id())

    def run() -> None:
        if request:
            request.update_store()
        if traced:
            profiler.init(*traced)
        try:
            work()
        finally:
            if traced:
                profiler.clean()

    return run


class RequestThreads:
    def __init__(self, max_working: int) -> None:
        self._pool = futures.ThreadPoolExecutor(MAX_THREADS, "port-request")
        self._working = threading.Semaphore(max_working)
        self._this_thread = threading.local()
        self._unfinished: set[futures.Future[None]] = set()

    def start(self, work: Callable[[], None]) -> None:
        @in_this_request
        def run() -> None:
            self._this_thread.is_ours = True
            try:
                with self._working:
                    work()
            except Exception:
                LOG.exception("The request has failed.")

        self._unfinished.add(future := self._pool.submit(run))
        future.add_done_callback(self._unfinished.discard)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Let another request work while this one waits for Neutron."""
        if not getattr(self._this_thread, "is_ours", False):
            yield
            return
        self._working.release()
        try:
            yield
        finally:
            self._working.acquire()

    def drain(self, seconds: float) -> None:
        futures.wait(self._unfinished.copy(), seconds)
