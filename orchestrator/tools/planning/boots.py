"""Say how a boot and later actions ended, from Nova's records or the ledger's. It does no I/O."""

from collections.abc import Iterator, Sequence

from flows.model import NOVA, State, Step
from flows.model.errors import Code
from orchestrator.clients.server_details import FAILED_BUILD_EVENT, FAULT_EVENT, Action, Boot, Event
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
    "A stock nova-conductor does not keep the reason. Its log has it, "
    'as "Error from last host" under the request id.'
)
FORGOTTEN = "Nova deleted its fault with the server. Nova's logs have it, under the request id."
ERROR, UNKNOWN = "ERROR", "UNKNOWN"
STARTS, CONTINUATIONS = ("prepare", "allocate"), ("bind", "commit", "reschedule")
STATE_AFTER = {"prepare": State.PREPARED, "bind": State.BOUND} | dict.fromkeys(
    ("allocate", "commit", "reschedule", "adopt", "follow"), State.COMMITTED
)


def in_nova(boot: Boot) -> Iterator[tuple[int | None, Step]]:
    """Yield each build with its number, each other event that failed, and then the end."""
    events = _events(boot)
    builds = [each for each in events if each.name == BUILD_EVENT]
    kept = [each for each in events if each.name == FAILED_BUILD_EVENT]
    attempt = 0
    for event in events:
        if event.name == BUILD_EVENT:
            attempt += 1
            last = attempt == len(builds)
            result, detail = _last_build(boot, event) if last else ("RESCHEDULED", REASON_IN_LOG)
            if reason := next((each for each in kept if each.host == event.host), None):
                kept.remove(reason)
                result, detail = ERROR if result == ERROR else "RESCHEDULED", reason.details
            yield attempt, _step(event, "build", result, event.details or detail, event.host)
        elif event.failed and event.name not in (FAILED_BUILD_EVENT, FAULT_EVENT):
            name = CONDUCTOR_STEPS.get(event.name, event.name)
            yield None, _step(event, name, ERROR, event.details)
    result, detail = ending(boot)
    host = boot.server.host or None
    yield None, Step(at=boot.changed_at, name="end", result=result, host=host, detail=detail)


def failed_actions(boot: Boot) -> Iterator[tuple[Action, Step]]:
    """Yield each action after the boot that has failed, newest first."""
    for action in boot.actions:
        events = action.events or ()
        failed = [each for each in events if each.failed]
        # Our event has the whole fault. Of Nova's own, the first is the cause of the others.
        first = min(failed, key=lambda each: each.name != FAULT_EVENT, default=None)
        if action.name == "create" or boot.server.task and action is boot.actions[0]:
            continue
        if first:
            detail = _with_advice(_with_cause(first.details, first.traceback))
        elif any("rollback" in each.name for each in events):
            detail = "It was rolled back. The source's nova-compute log has the reason."
        elif action.name == "unshelve" and action.events == ():
            detail = "The scheduler found no host."
        elif action.failed:
            detail = ""
        else:
            continue
        host = next((each.host for each in failed if each.name.startswith("compute_")), None)
        detail = detail or "Nova's logs have the reason, under the request id."
        yield action, Step(at=action.started_at, name="end", result=ERROR, host=host, detail=detail)


def _events(boot: Boot) -> Sequence[Event]:
    create = boot.action("create")
    return create and create.events or ()


def _step(event: Event, name: str, result: str, detail: str, host: str | None = None) -> Step:
    seconds = event.seconds or 0.0
    return Step(
        at=event.started_at, name=name, result=result, host=host, detail=detail, seconds=seconds
    )


def _last_build(boot: Boot, event: Event) -> tuple[str, str]:
    """A compute records a build as a success even if it failed, so the server's state decides."""
    server, reason = boot.server, fault(boot)
    if server.launched_at:
        return "ok", ""
    if event.seconds is None and server.state == "building":
        return "running", ""
    if LAST_REASON in reason:
        return ERROR, reason.partition(LAST_REASON)[2]
    conductor_failed = any(each.failed and each.name in CONDUCTOR_STEPS for each in _events(boot))
    if server.state == "building" or conductor_failed or RETRIES_ENDED in reason:
        return "RESCHEDULED", REASON_IN_LOG
    return (ERROR, reason) if reason else (ending(boot)[0], "")


def ending(boot: Boot) -> tuple[str, str]:
    """Return the result of the boot, and a sentence about it."""
    server, reason = boot.server, fault(boot)
    if server.launched_at:
        later = f" Nova's last fault for it is: {reason}" if boot.fault else ""
        return "ok", f"The server was built, and its state is now {server.state}.{later}"
    if reason:
        return ERROR, _with_advice(reason)
    if server.state == "building":
        return "running", f"The server is being built, and its task is {server.task or 'none'}."
    failed = [each for each in _events(boot) if each.failed and each.name != FAILED_BUILD_EVENT]
    if failed or server.state == "error":
        said = failed[-1].details.strip() if failed else ""
        return ERROR, _with_advice(said) or "Nova has recorded no fault."
    create, delete = boot.action("create"), boot.action("delete")
    if not (create and create.events and delete):
        return UNKNOWN, f"The server never ran. If its boot failed, {FORGOTTEN}"
    if delete.started_at > create.updated_at:
        return ERROR, f"The boot had ended in a failure before the delete. {FORGOTTEN}"
    return Code.CANCELLED.value, "The server was deleted before its build ended."


def _with_advice(reason: str) -> str:
    return f"{reason} {SCHEDULER_ADVICE.get(reason, '')}".strip()


def fault(boot: Boot) -> str:
    """Return the fault that Nova shows, or else the boot's fault as our conductor kept it."""
    kept = [each for each in _events(boot) if each.name == FAULT_EVENT]
    if kept and not boot.fault:
        return _with_cause(kept[-1].details, kept[-1].traceback)
    return _with_cause(boot.fault, boot.fault_details)


def _with_cause(message: str, traceback: str) -> str:
    """The message can be only an exception's name, or be cut short. Its traceback has the rest."""
    message = message.strip()
    causes = [
        line
        for line in traceback.splitlines()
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
                if operation.caller == NOVA:  # Its scheduler may have found no host.
                    failure = (
                        UNKNOWN,
                        "The boot failed, or the server was deleted. Nova knows which.",
                    )
            state = State.RELEASED
    if failure is None or source is operations[-1]:
        return None
    return Step(at=operations[-1].ended_at or 0.0, name="end", result=failure[0], detail=failure[1])
