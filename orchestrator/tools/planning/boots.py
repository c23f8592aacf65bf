"""Say how a boot ended, from Nova's records or from the ledger's. This module does no I/O."""

from collections.abc import Iterator, Sequence

from flows.model import State, Step
from flows.model.errors import Code
from orchestrator.clients.server_details import Boot, Event
from orchestrator.store.rows import Operation

BUILD_EVENT = "compute__do_build_and_run_instance"
CONDUCTOR_STEPS = {
    "conductor_schedule_and_build_instances": "schedule",
    "conductor_build_instances": "reschedule",
}
# Nova's words in a fault.
LAST_REASON = "Last exception: "
RETRIES_ENDED = "Exceeded maximum number of retries"
NO_CANDIDATES = "No valid host was found."
FILTERED_OUT = "No valid host was found. There are not enough hosts available."

SCHEDULER_ADVICE = {
    NO_CANDIDATES: "Placement offered no host with the resources, traits and aggregates that "
    "the server needs.",
    FILTERED_OUT: "The scheduler's filters or claims left too few hosts. nova-scheduler's log "
    "has the details under the request id.",
}
REASON_IN_LOG = (
    "Nova's API does not have the reason. nova-conductor's log has it, "
    'as "Error from last host" under the request id.'
)
STARTS, CONTINUATIONS = ("prepare", "allocate"), ("bind", "commit", "reschedule")
STATE_AFTER = {"prepare": State.PREPARED, "bind": State.BOUND} | dict.fromkeys(
    ("allocate", "commit", "reschedule", "adopt", "follow"), State.COMMITTED
)


def in_nova(boot: Boot) -> Iterator[tuple[int | None, Step]]:
    """Yield each build with its number, each other event that failed, and then the end."""
    builds = [each for each in boot.events if each.name == BUILD_EVENT]
    attempt = 0
    for event in boot.events:
        if event.name == BUILD_EVENT:
            attempt += 1
            last = attempt == len(builds)
            result, detail = _last_build(boot, event) if last else ("RESCHEDULED", REASON_IN_LOG)
            yield attempt, _step(event, "build", result, event.details or detail, event.host)
        elif event.failed:
            name = CONDUCTOR_STEPS.get(event.name, event.name)
            yield None, _step(event, name, "ERROR", event.details)
    result, detail = _end(boot)
    host = boot.server.host or None
    yield None, Step(at=boot.changed_at, name="end", result=result, host=host, detail=detail)


def _step(event: Event, name: str, result: str, detail: str, host: str | None = None) -> Step:
    seconds = event.seconds or 0.0
    return Step(
        at=event.started_at, name=name, result=result, host=host, detail=detail, seconds=seconds
    )


def _last_build(boot: Boot, event: Event) -> tuple[str, str]:
    """A compute records a build as a success even if it failed, so the server's state decides."""
    server = boot.server
    if server.launched_at:
        return "ok", ""
    if event.seconds is None and server.state == "building":
        return "running", ""
    if LAST_REASON in boot.fault:
        return "ERROR", boot.fault.partition(LAST_REASON)[2]
    conductor_failed = any(each.failed and each.name in CONDUCTOR_STEPS for each in boot.events)
    if server.state == "building" or conductor_failed or RETRIES_ENDED in boot.fault:
        return "RESCHEDULED", REASON_IN_LOG
    return ("ERROR", _fault(boot)) if boot.fault else (Code.CANCELLED.value, "")


def _end(boot: Boot) -> tuple[str, str]:
    server = boot.server
    if server.launched_at:
        later = f" Nova's last fault for it is: {_fault(boot)}" if boot.fault else ""
        return "ok", f"The server was built, and its state is now {server.state}.{later}"
    if boot.fault:
        return "ERROR", _with_advice(_fault(boot))
    if server.state == "building":
        return "running", f"The server is being built, and its task is {server.task or 'none'}."
    failed = [each.details for each in boot.events if each.failed and each.details]
    if failed or server.state == "error":
        return "ERROR", _with_advice(
            failed[-1].strip()
        ) if failed else "Nova has recorded no fault."
    return Code.CANCELLED.value, "The server was deleted before its build ended."


def _with_advice(reason: str) -> str:
    return f"{reason} {SCHEDULER_ADVICE.get(reason, '')}".strip()


def _fault(boot: Boot) -> str:
    """The message can be only an exception's name, or be cut short. Its traceback has the rest."""
    message = boot.fault.strip()
    causes = [
        line
        for line in boot.fault_details.splitlines()
        if ": " in line and line.partition(": ")[0].replace(".", "").isidentifier()
    ]
    # In a chain of exceptions, the first one is the cause of the others.
    first = causes[0] if causes else ""
    return message if first.partition(": ")[2].strip() in message else f"{message} ({first})"


def in_ledger(operations: Sequence[Operation]) -> Step | None:
    """Return why the latest boot failed, unless it did not or the last operation says so."""
    failure: tuple[str, str] | None = None
    state, source = State.RELEASED, None
    for operation in operations:
        if operation.outcome is None:
            return None
        kind, error = operation.kind, operation.outcome.error
        building = state in (State.PREPARED, State.BOUND)
        if error:
            # A repeat that was refused says nothing about the boot that it repeats.
            if kind in (STARTS if state is State.RELEASED else CONTINUATIONS):
                failure, source = (error.code, error.message), operation
        elif kind in STATE_AFTER:
            state, failure = STATE_AFTER[kind], None
        elif building and any(step.name == "lapse" for step in operation.steps):
            state, failure = State.RELEASED, (Code.HOLD_EXPIRED.value, Code.HOLD_EXPIRED.meaning)
        elif kind == "release" or building and kind == "abandon":
            if building and not failure:
                failure = Code.CANCELLED.value, "The caller gave up before the commit."
            state = State.RELEASED
    if failure is None or source is operations[-1]:
        return None
    return Step(at=operations[-1].ended_at or 0.0, name="end", result=failure[0], detail=failure[1])
