"""The files that steer the simulated data plane. tests/cloud/README.md lists them.

The hypervisors, the agents and the proxy are separate processes, so they meet in these files.
"""

import json
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

EVENT_SECONDS = 30


class Switches:
    def __init__(self, root: Path) -> None:
        self.directory = root / "faults"
        self.rules = self.directory / "rules.json"
        self.vif_plugged = self.directory / "vif_plugged"
        self.calls = root / "log/calls.jsonl"
        self.guests = root / "log/guests"
        self.reports = root / "state/wiring"
        """The reports that the simulated agents have yet to send. With OVN it does not exist."""

    def fault(self, host: str, step: str) -> Path:
        """While this file exists, the step fails on that host."""
        return self.directory / f"{host}.{step}"

    def silenced(self, host: str) -> bool:
        return self.fault(host, "agent").exists()

    def _setting(self) -> list[str]:
        try:
            return self.vif_plugged.read_text().split()
        except FileNotFoundError:
            return []

    def ports_come_up_at(self) -> str | None:
        """When ports are reported up: "plug", "bind", or None for never."""
        return next(iter(self._setting()), None) if self.reports.exists() else "plug"

    def event_seconds(self) -> int:
        """How long the hypervisor waits for network-vif-plugged."""
        return next(map(int, self._setting()[1:]), EVENT_SECONDS)

    def announce(self, host: str, port_id: str, state: str) -> Path:
        """Queue an "up" or a "down". The returned file goes once Neutron has been told."""
        draft = self.reports / f"{time.time_ns()}-{uuid.uuid4().hex}.new"
        draft.write_text(json.dumps([host, port_id, state]))
        return draft.rename(draft.with_suffix(".json"))

    def pending(self) -> Iterator[tuple[Path, str, str, str]]:
        """Yield (file, host, port id, state), oldest first. A silenced host's entries wait."""
        for file in sorted(self.reports.glob("*.json")):
            host, port_id, state = json.loads(file.read_text())
            if not self.silenced(host):
                yield file, host, port_id, state
