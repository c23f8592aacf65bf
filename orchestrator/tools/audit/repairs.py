"""Apply findings. Each repair observes, makes one step, and observes again, until it is done."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from flows.actions.port_writes import ALLOCATION_KEY
from flows.model.enums import StrEnum
from flows.model.errors import Code, LeaseLost, PortError
from flows.reconcile import apply as applying
from flows.reconcile.facts import Facts
from flows.reconcile.findings import AUDITED, Action, Approval, Finding, Kind
from flows.reconcile.plan import plan
from orchestrator.tools.audit.reading import Reader

MAX_WRITES = 4
TAKES_NOTHING = (Action.CLAIM, Action.RESTORE_PORT)
NEEDS_SERVICE_ROLE = (Action.DELETE_BINDING, Action.REBIND, Action.SET_ALLOCATION_KEY)
NO_SERVICE_ROLE = (
    "Neutron lets only the `service` role delete a binding or write binding:profile. The "
    "`admin` role is not enough. Run the command again with an account that has both roles."
)

Approvals = Mapping[str, Approval]


class Result(StrEnum):
    PLANNED = "planned"
    REPAIRED = "repaired"
    GONE = "gone"
    MANUAL = "manual"
    SKIPPED = "skipped"
    FAILED = "failed"
    UNKNOWN = "unknown"  # A service did not answer, so a write may or may not have happened.


@dataclass(frozen=True)
class Outcome:
    finding: Finding
    result: Result
    detail: str = ""

    @property
    def remains(self) -> bool:
        return self.result not in (Result.REPAIRED, Result.GONE)


def advice(finding: Finding) -> str:
    """Why the finding is kept, and how an operator can approve its repair, if that is possible."""
    how = {
        Approval.NAMED: f" Then run `portctl repair {finding.id} --apply`.",
        Approval.REVIEWED: " Then mark it in the file of `portctl audit --write-review`.",
    }
    return f"{finding.kept}.{how.get(finding.needs, '')}"


def preview(finding: Finding) -> Outcome:
    if finding.kept:
        return Outcome(finding, Result.MANUAL, advice(finding))
    return Outcome(finding, Result.PLANNED, f"from {finding.actual} to {finding.expected}")


def apply(
    reader: Reader,
    findings: list[Finding],
    log: Callable[[str], None],
    approved: Approvals | None = None,
) -> list[Outcome]:
    """Repair the findings in order. Stop as soon as a service does not answer."""
    outcomes: list[Outcome] = []
    for finding in findings:
        if outcomes and outcomes[-1].result is Result.UNKNOWN:
            rest = findings[len(outcomes) :]
            return outcomes + [
                Outcome(each, Result.SKIPPED, "not tried, because a service did not answer")
                for each in rest
            ]
        try:
            outcomes.append(_repair(reader, finding, log, approved))
        except PortError as error:
            result = Result.UNKNOWN if error.retryable else Result.FAILED
            outcomes.append(Outcome(finding, result, _explain(finding, error)))
    return outcomes


def _explain(finding: Finding, error: PortError) -> str:
    if error.code is Code.CREDENTIALS_REFUSED and finding.action in NEEDS_SERVICE_ROLE:
        return NO_SERVICE_ROLE
    return error.message + (f" ({error.detail})" if error.detail else "")


def _repair(
    reader: Reader, finding: Finding, log: Callable[[str], None], approved: Approvals | None
) -> Outcome:
    attempts: Counter[tuple[str, ...]] = Counter()
    last: Finding | None = None  # That of the last write.
    wrote = False
    while True:
        [facts] = reader.read([finding.server])
        if last:
            log(f"{finding.id} {finding.kind} after: {_state(facts, last)}")
        activity, last = facts.word.activity, None
        left = [
            each
            for each in plan(facts, AUDITED, approved)
            if each.about == finding.about or (wrote and _is_part_of_repair(each, finding))
        ]
        if activity and (left or not wrote):
            return Outcome(finding, Result.SKIPPED, f"the server is busy: {activity}")
        if not left:
            return Outcome(finding, Result.REPAIRED if wrote else Result.GONE)
        now = min(left, key=lambda each: bool(each.kept))
        if stop := _reason_to_stop(reader, finding, now, attempts[now.about]):
            return stop
        attempts[now.about] += 1
        log(f"{finding.id} {finding.kind} before: {_state(facts, now)}")
        try:
            _write(reader, facts, now)
            last, wrote = now, True
        except LeaseLost:
            continue
        except PortError as error:
            if error.code is not Code.CONCURRENT_UPDATE:
                raise


def _write(reader: Reader, facts: Facts, finding: Finding) -> None:
    cloud, server = reader.cloud, facts.server
    if finding.action is Action.RESTORE_PORT:  # It changes the server itself, between its writes.
        run = cloud.run(server)
    else:
        run = cloud.run(server, guard=partial(reader.require_unchanged, server))
    applying.apply(run, facts, finding, nova=applying.Nova(partial(cloud.servers.attach, server)))


def _reason_to_stop(reader: Reader, first: Finding, now: Finding, attempts: int) -> Outcome | None:
    if now.kept:
        return Outcome(first, Result.MANUAL, advice(now))
    # Repair only what the audit saw twice. Anything else may be Nova's work in progress.
    if now.about == first.about and now.id != first.id:
        changed = f"the finding has changed to {now.actual}; run the audit again"
        return Outcome(first, Result.SKIPPED, changed)
    if attempts == MAX_WRITES:
        return Outcome(first, Result.FAILED, f"the problem remains after {MAX_WRITES} attempts")
    ledger = None if now.action in TAKES_NOTHING else reader.ledger()
    if ledger and (status := ledger.cleanup_status()).paused:
        return Outcome(first, Result.SKIPPED, status.refusal)
    return None


def _is_part_of_repair(sequel: Finding, first: Finding) -> bool:
    """Whether `sequel` is part of the repair of `first`.

    A missing allocation is repaired only when each affected port has its resources, and names their
    provider.
    """
    return (
        first.kind is Kind.MISSING_ALLOCATION
        and sequel.kind in (Kind.MISSING_ALLOCATION, Kind.WRONG_ALLOCATION_KEY)
        and first.port in (None, sequel.port)
    )


def _state(facts: Facts, finding: Finding) -> str:
    """What the finding is about, in enough detail to undo its repair by hand."""
    if finding.action in (Action.CLAIM, Action.RELEASE):
        return f"{facts.server} holds {facts.trees.describe(facts.allocation.providers)}"
    about = [port for port in facts.ports if port.id == finding.port]
    return (
        "; ".join(
            f"port {port.id} network={port.network_id} mac={port.mac_address} "
            f"addresses={','.join(each.ip_address for each in port.fixed_ips) or 'none'} "
            f"host={port.host or 'none'} vif_type={port.vif_type} "
            f"inactive={','.join(each.host for each in facts.inactive.get(port.id, ())) or 'none'} "
            f"allocation={json.dumps(port.profile.get(ALLOCATION_KEY))}"
            for port in (facts.ports if finding.action is Action.RESTORE_PORT else about)
        )
        or f"the server does not have port {finding.port}"
    )
