"""Periodic jobs that must run on time. Each job has its own thread.

Nova's periodic tasks share one thread and may start a minute late. A hold would expire by then.
"""

import logging
import threading
from collections.abc import Callable

from flows.model.errors import PortError

LOG = logging.getLogger(__name__)


class Periodic:
    def __init__(self, name: str) -> None:
        self._name, self._stopped = name, threading.Event()

    def every(self, seconds: float, action: Callable[[], None]) -> None:
        """Run the action now, and again after each pause. An outage is logged only once."""

        def loop() -> None:
            failing = False
            while not self._stopped.is_set():
                try:
                    action()
                    failing = False
                except PortError as error:
                    if not failing:
                        LOG.warning(
                            "%s failed and will be tried again: %s %s",
                            self._name,
                            error.message,
                            error.detail,
                        )
                    failing = True
                except Exception:
                    LOG.exception("%s hit a defect. Please report this traceback.", self._name)
                self._stopped.wait(seconds)

        threading.Thread(target=loop, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
