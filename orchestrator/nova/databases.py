"""Ask every cell's database at once, so that one which hangs delays and starves no other.

Nova's own scatter-gather waits a minute for such a cell, and each call leaves one more of its
shared threads stuck. This module imports none of Nova.
"""

import logging
import time
from collections.abc import Callable, Mapping
from concurrent import futures
from functools import partial
from typing import Any, TypeVar

from orchestrator.system import in_background

LOG = logging.getLogger(__name__)

T = TypeVar("T")

WAIT_SECONDS = 8.0
SHORT_WAIT_SECONDS = 1.0  # For a cell whose last query failed.


class Databases:
    def __init__(self) -> None:
        self._failed: set[str] = set()
        self._overdue: dict[str, futures.Future[Any]] = {}

    def ask(self, queries: Mapping[str, Callable[[], T]]) -> dict[str, T | None]:
        """Return each cell's answer, or None. A cell gets no query while one of its is overdue."""
        began = time.monotonic()
        asked = {
            cell: in_background(partial(self._ask, cell, query))
            for cell, query in queries.items()
            if not (overdue := self._overdue.get(cell)) or overdue.done()
        }
        found: dict[str, T | None] = dict.fromkeys(queries)
        for cell, answer in asked.items():
            seconds = SHORT_WAIT_SECONDS if cell in self._failed else WAIT_SECONDS
            if futures.wait([answer], max(0, began + seconds - time.monotonic())).done:
                found[cell] = answer.result()
            else:
                LOG.warning("Nova's database (%s) does not answer.", cell)
                self._overdue[cell] = answer
        return found

    def _ask(self, cell: str, query: Callable[[], T]) -> T | None:
        try:
            result = query()
        except Exception as error:
            if cell not in self._failed:
                LOG.warning("Nova's database (%s) cannot be read. %s", cell, error)
            self._failed.add(cell)
            return None
        self._failed.discard(cell)
        return result
