"""Turn the replies of Nova's conductors into members and checks. This module does no I/O."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from flows.model import Stage
from orchestrator.conductor.calls import GateStatus, Holdback, status_of
from orchestrator.monitoring.nova import Answer, Compute, Conductor, NovaStatus, Settings
from orchestrator.monitoring.rollout import Rollout
from orchestrator.monitoring.status.messages import (
    STOCK,
    UNKNOWN,
    Check,
    Member,
    Result,
    Role,
    Status,
    or_ok,
    some,
)

SECTION = "[port_orchestrator]"
USE_NOVA_CONF = "Give --config-file the nova.conf of a conductor that has Nova's API database."
RUN_OURS = "Run port-nova-conductor in place of every nova-conductor."


@dataclass
class Replies:
    ours: Answer | None = None  # The answer that says the most.
    by_host: dict[str | None, Settings | None] = field(default_factory=dict)  # None if it is stock.
    stock: bool = False  # A stock conductor has answered.
    error: str = ""  # Why the last call that failed has failed.

    @property
    def status(self) -> NovaStatus | None:
        return self.ours.status if self.ours else None

    def add(self, host: str | None, answer: Answer | None) -> None:
        self.by_host[host] = answer.settings if answer else None
        self.stock |= answer is None
        if answer and (self.ours is None or answer.settings.has_api_database):
            self.ours = answer


def status(replies: Replies, in_nova: Sequence[Member]) -> Status:
    if not (replies.ours and (nova := replies.status)):
        return _without_status(replies, in_nova)
    rollout = replies.ours.settings.rollout
    conductors = sorted(nova.conductors, key=lambda each: (each.cell, each.host))
    running = f"{sum(each.up for each in conductors)} running, and none is stock."
    return Status(
        gate=_in_force(nova.gate, rollout),
        checks=(
            *or_ok(_conductor_problems(nova), "conductors", running),
            *or_ok(_sweep_problems(nova), "sweep", "A conductor frees the ports that are left."),
            *stage(nova.gate),
            Check("rollout", Result.OK, rollout.describe()),
        ),
        members=(
            *map(_conductor, conductors),
            *map(_compute, sorted(nova.computes, key=lambda each: each.host)),
        ),
    )


def _without_status(replies: Replies, in_nova: Sequence[Member]) -> Status:
    def described(member: Member) -> Member:
        if member.role is not Role.CONDUCTOR or member.name not in replies.by_host:
            return member
        version, allowed = _version_and_stage(replies.by_host[member.name])
        return replace(member, version=version, stage=allowed)

    members, gate = tuple(map(described, in_nova)), None
    if replies.ours and replies.ours.settings.has_api_database:
        detail = "They answer, but Nova's API database does not answer them."
        check = Check("conductors", Result.NO_ANSWER, detail, "Check that database.")
    elif replies.stock:
        hosts = [each.name for each in members if each.version == STOCK]
        where = f"runs on {some(hosts)}" if hosts else "answers on this bus"
        check = Check("conductors", Result.WARN, f"Stock nova-conductor {where}.", RUN_OURS)
        reason = f"a stock nova-conductor {where}"
        gate = status_of([Holdback(name="nova-conductor", stage=Stage.COMPUTE, reason=reason)])
    elif replies.ours:
        detail = "None on this bus has Nova's API database, so the stage is not known here."
        check = Check("conductors", Result.WARN, detail, USE_NOVA_CONF)
    else:
        detail = f"None answers on Nova's bus ({replies.error})."
        remedy = "Check the broker, Nova's control_exchange, and that port-nova-conductor runs."
        check = Check("conductors", Result.NO_ANSWER, detail, remedy)
    return Status(gate=gate, checks=(check, *stage(gate)), members=members)


def _in_force(gate: GateStatus, rollout: Rollout) -> GateStatus:
    """While the rollout serves nobody, the computes do all the work, whatever the gate allows.

    That is no problem to warn of. It can last for weeks, and would hide those that are.
    """
    if rollout.observe:
        name, reason = f"{SECTION} observe", f"{SECTION} observe leaves every boot to stock Nova"
    elif rollout.chooses_nobody:
        name, reason = f"{SECTION} percent", f"{SECTION} percent is 0, so no server is chosen"
    else:
        return gate
    others = (each for each in gate.holdbacks if each.name != name)
    return status_of([Holdback(name=name, stage=Stage.COMPUTE, reason=reason), *others])


def _version_and_stage(settings: Settings | None) -> tuple[str, Stage]:
    if settings is None:
        return STOCK, Stage.COMPUTE
    return settings.release, status_of(settings.holdbacks).stage


def _conductor(row: Conductor) -> Member:
    version, allowed = _version_and_stage(row.settings) if row.answered else (UNKNOWN, None)
    return Member(
        role=Role.CONDUCTOR,
        name=row.host,
        version=version,
        cell=row.cell,
        stage=allowed,
        up=row.up or row.answered,
        last_report=row.heartbeat_at or None,
    )


def _compute(row: Compute) -> Member:
    return Member(
        role=Role.COMPUTE,
        name=row.host,
        version=row.release or (STOCK if row.up else UNKNOWN),
        cell=row.cell,
        stage=Stage.BIND,
        up=row.up,
        last_report=row.heartbeat_at or None,
    )


def _named(row: Conductor) -> str:
    return f"{row.host} (cell {row.cell})"


def _conductor_problems(nova: NovaStatus) -> Iterator[Check]:
    def warn(detail: str, remedy: str) -> Check:
        return Check("conductors", Result.WARN, detail, remedy)

    rows = nova.conductors
    if stock := [_named(each) for each in rows if each.answered and not each.settings]:
        yield warn(f"Stock nova-conductor runs on {some(stock)}.", RUN_OURS)
    if silent := [_named(each) for each in rows if each.up and not each.answered]:
        yield warn(
            f"Nova gets the heartbeats of {some(silent)}, but there is no answer on the bus.",
            "Read that conductor's log, and check the message bus of its cell.",
        )
    served = {each.cell for each in rows if each.up or each.answered}
    if stopped := ({each.cell for each in rows} - served) & {each.cell for each in nova.computes}:
        detail = f"Every conductor of cell {some(stopped)} is down."
        yield warn(detail, "Start port-nova-conductor there.")
    if nova.silent_cells:
        yield warn(
            f"The conductors of cell {some(nova.silent_cells)} cannot be listed.",
            "Check that cell's database. If the cell is gone, delete its mapping.",
        )
    options: dict[str, Callable[[Settings], Hashable]] = {
        f"{SECTION} stage": lambda settings: tuple(
            each.stage for each in settings.holdbacks if each.name == f"{SECTION} stage"
        ),
        "the rollout": lambda settings: settings.rollout,
    }
    for option, value_of in options.items():
        one_of_each = {value_of(each.settings): _named(each) for each in rows if each.settings}
        if len(one_of_each) > 1:
            yield warn(
                f"These conductors disagree about {option}: {some(one_of_each.values())}.",
                f"Give all conductors the same {SECTION} in nova.conf, and send them SIGHUP.",
            )


def _sweep_problems(nova: NovaStatus) -> Iterator[Check]:
    ours = {_named(each): each.settings for each in nova.conductors if each.settings}
    if not any(each.has_api_database and each.has_credentials for each in ours.values()):
        yield Check(
            "sweep",
            Result.WARN,
            "No conductor can free the ports that are left behind.",
            "Give a port-nova-conductor both [api_database] and [neutron] credentials.",
        )
    if paused := [name for name, each in ours.items() if each.cleanup_paused]:
        yield Check(
            "sweep",
            Result.WARN,
            f"Clean-up is paused on {some(paused)}.",
            f"Remove {SECTION} pause_cleanup from nova.conf, and send the conductors SIGHUP.",
        )


def stage(gate: GateStatus | None) -> list[Check]:
    """One check for each remedy, because ten thousand computes can share one."""
    if gate is None:
        return []
    reasons: dict[str, list[str]] = {}
    for each in gate.holdbacks:
        reasons.setdefault(_remedy(each), []).append(each.reason)
    held = (
        Check("stage", Result.WARN, f"Held back because {some(found)}.", remedy)
        for remedy, found in reasons.items()
    )
    return or_ok(held, "stage", "No host or limit holds it back.")


def _remedy(holdback: Holdback) -> str:
    name = holdback.name
    if name.startswith(SECTION):
        return (
            "When you are ready, change that option in nova.conf, and send the conductors SIGHUP."
        )
    if name.startswith("["):
        return "When you are ready, correct that option, and send the workers SIGHUP."
    if holdback.only_resource_requests:
        return "Run this release's port-nova-compute on those hosts."
    return "Run port-nova-conductor on every conductor host, with [neutron] credentials."
