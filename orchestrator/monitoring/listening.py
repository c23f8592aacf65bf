"""Check what the service is told of work that was done elsewhere, before anything is stored."""

from collections.abc import Mapping
from dataclasses import replace

from flows.checks import validation
from flows.model import NOVA
from flows.model.errors import Code, PortError
from orchestrator.conductor.calls import Arguments
from orchestrator.store import documents
from orchestrator.store.lease import MAX_STEPS
from orchestrator.store.rows import Operation, ports_used

KINDS = ("prepare", "bind", "release", "prepare_move", "follow")
MAX_COUNTS = 100
LARGEST = 2**31 - 1
LONGEST_TEXT = 2**16
LATEST_TIME = 2**35


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise PortError(Code.INVALID_REQUEST, f"Invalid report: {problem}.")


def history(operation: Operation) -> Operation:
    """Return the operation as it is stored. Nothing is left in it that a worker could take over."""
    _require(operation.caller == NOVA, f"only the caller {NOVA} sends history")
    _require(operation.kind in KINDS, f"its kind must be one of {', '.join(KINDS)}")
    _require(operation.key == operation.id, "its key must be its id")
    _require(0 <= operation.graph_version <= LARGEST, "its graph version is out of range")
    outcome, ended_at = operation.outcome, operation.ended_at or 0.0
    is_note = operation.kind == "follow"  # A compute's note of an attach or a detach has no reply.
    _require(
        outcome and (outcome.error or outcome.hand_off or is_note) and ended_at, "it has not ended"
    )
    steps = operation.steps[:MAX_STEPS]
    times = [operation.started_at, ended_at, *(each.at for each in steps)]
    _require(all(0 <= each <= LATEST_TIME for each in times), "a time is out of range")
    _require(all(abs(each.seconds) <= LARGEST for each in steps), "a duration is out of range")
    error = outcome.error if outcome else None
    for name in {each.name for each in steps} | {each.result for each in steps}:
        validation.text("name or result of a step", name, 64)
    texts = [each.detail for each in steps]
    if error:
        validation.text("error code", error.code, 64)
        texts += [error.message, error.detail]
    _require(all(len(each) <= LONGEST_TEXT for each in texts), "a message or detail is too long")
    _require(operation.arguments.endswith("}"), "its arguments must be one JSON object")
    for port in ports_used(operation):
        _require(validation.resource_id("port", port) == port, "a port's id is not in lower case")
    try:
        documents.load(operation.arguments, Arguments, "arguments")
        documents.dump(operation)
    except (PortError, UnicodeError, RecursionError):
        _require(False, "its arguments, steps or outcome are not valid JSON")
    key = validation.resource_id("operation", operation.id)
    return replace(
        operation,
        id=key,
        key=key,
        server=validation.resource_id("server", operation.server),
        request_id=validation.text("request id", operation.request_id, 64),
        worker=validation.text("worker", operation.worker),
        steps=steps,
        deadline=ended_at,
        fence=1,
        cancelled=False,
        lease_until=None,
    )


def counts(amounts: Mapping[str, int]) -> Mapping[str, int]:
    _require(len(amounts) <= MAX_COUNTS, f"it has more than {MAX_COUNTS} counts")
    for name, amount in amounts.items():
        _require(validation.identifier("name", name) == name, "a name has spaces around it")
        _require(0 <= amount <= LARGEST, f"each count must be from 0 to {LARGEST}")
    return amounts
