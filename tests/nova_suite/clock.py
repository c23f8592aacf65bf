"""A clock that moves on only when every thread waits.

Nova's tests run all services on the green threads of one process, and poll for a few seconds. With
this clock, a busy machine cannot make them time out, and their pauses cost no real time.
"""

import datetime
import os
import time

TICK = 1e-6  # Two readings are never equal.


class Clock:
    def __init__(self):
        self._real_time, self._now = time.time, time.monotonic()
        self.set_to_real_time()

    def set_to_real_time(self):
        self._epoch = self._real_time() - self._now

    def monotonic(self):
        self._now += TICK
        return self._now

    def time(self):
        return self._epoch + self.monotonic()

    def install(self):
        """Call this before other imports, because many modules keep the functions of `time`."""
        time.monotonic, time.time = self.monotonic, self.time

    def drive_nova(self):
        """Call this after Nova has started eventlet."""
        from eventlet import hubs, tpool
        from oslo_utils import timeutils

        hub = hubs.get_hub()
        real_wait, real_utcnow = hub.wait, timeutils.utcnow

        def wait(seconds):
            real_wait(seconds if _child_is_running() else 0)
            self._now += seconds

        def utcnow(with_timezone=False):
            if utcnow.override_time or getattr(timeutils, "_override_time", None):
                return real_utcnow(with_timezone)
            now = datetime.datetime.fromtimestamp(self.time(), datetime.timezone.utc)
            return now if with_timezone else now.replace(tzinfo=None)

        utcnow.override_time = None  # Older releases of oslo.utils keep the override here.
        hub.clock, hub.wait, timeutils.utcnow = self.monotonic, wait, utcnow
        tpool.set_num_threads(0)  # The clock would not wait for a native thread.


def _child_is_running():
    try:
        return os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
    except ChildProcessError:
        return False
