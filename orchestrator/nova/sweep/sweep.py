"""One process of the whole cloud sweeps. Two at once would only repeat each other's work.

Of the conductors that have [api_database] and [neutron] credentials, the one whose service has the
lowest UUID is chosen, and of its processes the one that holds a file lock. If its host stops,
another takes over within 15 seconds after Nova shows it as down. A process that hangs keeps its
lock.

It reads the changes in Nova's databases every second, and the boots and the spare ports every 15
seconds. It checks a move only for a server that the rollout chooses, and not at stage `compute`.
"""

import fcntl
import tempfile
from typing import Any

from orchestrator.nova.sweep.boots import Boots
from orchestrator.nova.sweep.changes import Changes
from orchestrator.nova.sweep.cleaning import Cleaner

SECONDS = 1.0


class Sweep:
    def __init__(self, tasks: Any) -> None:
        self._tasks, self._cleaner = tasks, Cleaner(tasks)
        self._boots = Boots(tasks, self._cleaner)
        self._changes: Changes | None = None
        # Nova forks its workers later. They all get this file, and one of them holds its lock.
        self._turn = tempfile.TemporaryFile()  # noqa: SIM115

    def _has_turn(self) -> bool:
        census = self._tasks.gate.census
        if not census.taken.is_set() or census.sweeper != census.service:
            return False
        try:
            fcntl.lockf(self._turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
        return True

    def follow_changes(self) -> None:
        if self._has_turn():
            self._changes = self._changes or Changes(self._tasks, self._cleaner)
            self._changes.run()
        else:
            self._changes = None

    def check_boots(self) -> None:
        if self._has_turn():
            self._boots.run()
