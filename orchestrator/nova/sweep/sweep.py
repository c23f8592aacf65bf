"""One process of the whole cloud sweeps. Two at once would only repeat each other's work."""

import fcntl
import tempfile
from typing import Any

from flows.model import NOVA, Stage
from orchestrator.clients.neutron import ovn
from orchestrator.monitoring.rollout import Rollout
from orchestrator.nova.services import OPTIONS
from orchestrator.nova.sweep.boots import Boots
from orchestrator.nova.sweep.changes import Changes
from orchestrator.nova.sweep.cleaning import Cleaner

SECONDS = 1.0


class Sweep:
    def __init__(self, tasks: Any) -> None:
        self._tasks, self._cleaner = tasks, Cleaner(tasks)
        self._boots, self._ovn = Boots(tasks, self._cleaner), ovn.LivenessPrompt()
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
            if OPTIONS.check_ovn_controllers and self._serves():
                self._ovn.send(self._tasks.services.cloud.network().transport)

    def _serves(self) -> bool:
        """A check of OVN's controllers changes where Neutron binds, for stock Nova too."""
        rollout = Rollout.from_options(OPTIONS)
        stage, _ = self._tasks.gate.stage(NOVA, resource_request=False)
        return not (rollout.chooses_nobody or rollout.observe) and stage is not Stage.COMPUTE
