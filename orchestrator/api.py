"""The names that a caller of the RPC API imports. They stay here even if their code moves."""

from flows.model import (
    Candidate,
    Constraints,
    HandedPort,
    HandOff,
    MoveKind,
    MoveRequest,
    Nic,
    Owed,
    Request,
    Rights,
    Sighting,
    Sign,
    Stage,
    State,
    Step,
)
from flows.model.errors import Action, Code, Fault, PortError
from flows.model.resources import (
    FixedIp,
    FloatingIp,
    Net,
    Port,
    RequestGroup,
    ResourceRequest,
    Route,
    Segment,
    Subnet,
)
from orchestrator.conductor.calls import DryRun, GateStatus, Holdback, Recovered
from orchestrator.rpc.client import Client
from orchestrator.store.rows import CleanupStatus, Operation, Outcome, PortUse
from orchestrator.tools.planning.rows import SegmentCapacity

__all__ = [
    "Action", "Candidate", "CleanupStatus", "Client", "Code", "Constraints", "DryRun", "Fault",
    "FixedIp", "FloatingIp", "GateStatus", "HandOff", "HandedPort", "Holdback", "MoveKind",
    "MoveRequest", "Net", "Nic", "Operation", "Outcome", "Owed", "Port", "PortError", "PortUse",
    "Recovered", "Request", "RequestGroup", "ResourceRequest", "Rights", "Route",
    "Segment", "SegmentCapacity", "Sighting", "Sign", "Stage", "State", "Step", "Subnet",
]  # fmt: skip
