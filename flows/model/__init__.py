"""Requests, resources, the record, the table of states, errors and the markers. No I/O."""

from flows.model.callers import NOVA
from flows.model.replies import (
    HAND_OFF_VERSION,
    Constraints,
    HandedPort,
    HandOff,
    Owed,
    State,
    Step,
)
from flows.model.requests import (
    Candidate,
    MoveKind,
    MoveRequest,
    Nic,
    Request,
    Rights,
    Sighting,
    Sign,
    Stage,
)

__all__ = [
    "HAND_OFF_VERSION", "NOVA", "Candidate", "Constraints", "HandOff", "HandedPort", "MoveKind",
    "MoveRequest", "Nic", "Owed", "Request", "Rights", "Sighting", "Sign", "Stage", "State", "Step",
]  # fmt: skip
