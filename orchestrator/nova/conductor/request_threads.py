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

LOG = logging.getLogger(__name__)

MAX_THREADS = 1000


class RequestThreads:
    def __init__(self, max_working: int) -> None:
        self._pool = futures.ThreadPoolExecutor(MAX_THREADS, "port-request")
        self._working = threading.Semaphore(max_working)
        self._this_thread = threading.local()
        self._unfinished: set[futures.Future[None]] = set()

    def start(self, work: Callable[[], None]) -> None:
        request = context.get_current()

        def run() -> None:
            if request:
                request.update_store()  # oslo.log now logs its id in this thread.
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
