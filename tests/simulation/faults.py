"""What goes wrong, and how often."""

import random
from collections import Counter

LATEST = 40.0
"""The longest that a request is on its way. The engine must watch for longer than this."""

KINDS = (
    "crash",  # A worker dies just before or after a write to Neutron, Placement or the ledger.
    "stall",  # It freezes there instead, usually for longer than its lease.
    "stalled reconciler",  # It stalls between its last read and its write.
    "refusal",  # A service does nothing, and says so or says nothing.
    "outage",  # Likewise for every call, for a while.
    "lost reply",
    "late reply",
    "late request",  # It arrives after its sender has given up.
    "duplicate request",  # It arrives twice, and the second reply is the one that is heard.
    "ledger refusal",
    "ledger lost reply",
    "lost message",  # RPC, in either direction.
    "duplicate message",
)


class Faults:
    """Each episode has its own few kinds at its own rates, so that rare ones get to combine."""

    def __init__(self, chance: random.Random, crash_at: int | None = None) -> None:
        """With `crash_at`, the only fault is a crash at that chance to crash; 0 is none."""
        self._chance, self._crash_at = chance, crash_at
        self._rates = {kind: chance.choice((0, 0, 0.003, 0.01, 0.03)) for kind in KINDS}
        self._rates["outage"] /= 10
        for kind in ("crash", "stall"):  # These have several times the chances.
            self._rates[kind] /= 2
        for kind in ("late request", "duplicate request"):  # And these have few.
            self._rates[kind] *= 8
        self._rates["stalled reconciler"] *= 20
        self.crash_points = 0
        self.counts: Counter[str] = Counter()
        self._stopped = False
        if crash_at is not None:
            self._rates = dict.fromkeys(KINDS, 0.0)

    def stop(self) -> None:
        self._rates, self._stopped = dict.fromkeys(KINDS, 0.0), True

    def strikes(self, kind: str) -> bool:
        rate = self._rates[kind]
        struck = bool(rate) and self._chance.random() < rate
        if kind == "crash" and not self._stopped:
            self.crash_points += 1
            struck |= self.crash_points == self._crash_at
        if struck:
            self.counts[kind] += 1
        return struck

    def delay(self) -> float:
        return self._chance.uniform(0, self._chance.choice((0.3, 3, 10, LATEST / 3)))
