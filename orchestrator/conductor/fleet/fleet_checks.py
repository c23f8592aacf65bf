"""The checks of `portctl status` that need only the ledger."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence

from flows.model.errors import Code
from orchestrator.conductor.calls import CLOCK_SLACK, GateStatus
from orchestrator.conductor.fleet import workers
from orchestrator.conductor.fleet.messages import STOCK, Check, Member, Result
from orchestrator.conductor.fleet.roster import Roster
from orchestrator.conductor.gate import MAX_NAMED
from orchestrator.monitoring.rollout import Rollout
from orchestrator.store import schema

ROLES = ("admin", "service")
SYNC = "Run `portctl db sync`, then start the workers."
NEW_PASSWORD = "Correct the credentials in the worker's file, and send the worker SIGHUP."
START_WORKER = "Start port-conductor on that bus. Check its log and its transport_url."


def some(names: Collection[str]) -> str:
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return ", ".join(sorted(names)[:MAX_NAMED]) + more


def _or_ok(problems: Iterable[Check], name: str, detail: str) -> list[Check]:
    return list(problems) or [Check(name, Result.OK, detail)]


def ledger(revision: str | None) -> Check:
    if revision == schema.REVISION:
        return Check("ledger", Result.OK, f"It has format {revision}.")
    detail = f"It has format {revision or 'none'}, but this release uses {schema.REVISION}."
    if (revision or "") < schema.REVISION:
        return Check("ledger", Result.FAIL, detail, SYNC)
    return Check("ledger", Result.WARN, detail, "Upgrade every worker, and portctl.")


def buses(roster: Roster) -> list[Check]:
    """Each bus on which a worker or a conductor has been seen must have a worker that answers."""
    rows, now = roster.workers.values(), roster.now
    running = {each.id for cell in roster.cells.values() for each in cell.services if each.up}
    latest = {each.service: each.bus for each in roster.processes}
    used = {row.bus for row in rows if row.is_live(now)}
    used |= {bus for service, bus in latest.items() if service in running}
    if not used:
        return [Check("bus", Result.SKIP, "No worker runs.")]
    silent = (
        Check("bus", Result.FAIL, f"No worker answers on {bus}.", START_WORKER)
        for bus in sorted(used)
        if workers.serving_since(rows, bus, now) is None
    )
    return _or_ok(silent, "bus", f"A worker answers on {some(used)}.")


def worker_rows(roster: Roster) -> list[Check]:
    live = roster.live_workers

    def problems() -> Iterator[Check]:
        if dead := roster.workers.keys() - live.keys():
            remedy = "Read its log, and start it again. It is forgotten after 10 minutes."
            yield Check("workers", Result.WARN, f"Stopped without warning: {some(dead)}.", remedy)
        if cut_off := [name for name, row in live.items() if row.serving_since is None]:
            detail = f"Cannot use the message bus: {some(cut_off)}."
            yield Check("workers", Result.WARN, detail, "Check the broker, and transport_url.")
        settings: dict[str, dict[str, Hashable]] = {
            "[upgrade] stage or rpc_pin": {
                name: tuple(each.reason for each in row.holdbacks if "[upgrade]" in each.name)
                for name, row in live.items()
            },
            "[conductor] base_mac": {name: (row.base_mac,) for name, row in live.items()},
            "[rollout]": {name: row.rollout for name, row in live.items()},
        }
        for option, values in settings.items():
            if len(one_of_each := {value: name for name, value in values.items()}) > 1:
                yield Check(
                    "workers",
                    Result.WARN,
                    f"These workers disagree about {option}: {some(one_of_each.values())}.",
                    "Give all workers the same value, and restart those that you changed.",
                )

    if not roster.workers:
        return [Check("workers", Result.SKIP, "No worker runs.")]
    return _or_ok(problems(), "workers", f"{len(live)} running, with the same settings.")


def accounts(found: dict[str, workers.Account]) -> list[Check]:
    """`found` has the last login of each worker."""
    problems: dict[tuple[Result, str, str], list[str]] = {}
    for name, account in found.items():
        if account.error and account.error.code == Code.UNAVAILABLE:
            problem = Result.NO_ANSWER, account.error.message, "Check Keystone, and auth_url."
        elif account.error:
            problem = Result.FAIL, account.error.message, NEW_PASSWORD
        elif account.roles is not None and (lacks := sorted(set(ROLES) - set(account.roles))):
            problem = (
                Result.FAIL,
                f"The account of [neutron] lacks the role {' and the role '.join(lacks)}.",
                "Grant it with `openstack role add`, and send the workers SIGHUP.",
            )
        else:
            continue
        problems.setdefault(problem, []).append(name)
    failed = (
        Check("account", result, f"{detail} Seen by {some(names)}.", remedy)
        for (result, detail, remedy), names in problems.items()
    )
    if all(each == workers.Account() for each in found.values()):
        return [Check("account", Result.SKIP, "No Keystone account is in use.")]
    return _or_ok(failed, "account", f"It can log in, and has the roles {' and '.join(ROLES)}.")


def conductor_rows(
    roster: Roster, members: Sequence[Member], with_computes: Collection[str]
) -> list[Check]:
    def problems() -> Iterator[Check]:
        stock = [
            each.name + (f" (cell {each.cell})" if each.cell else "")
            for each in members
            if each.version == STOCK
        ]
        remedy = "Run port-nova-conductor there. If it runs, read its log."
        if stock and (roster.has_census or not roster.earlier_hosts):
            detail = f"Stock nova-conductor runs on {some(stock)}."
            yield Check("conductors", Result.WARN, detail, remedy)
        elif stock:
            yield Check(
                "conductors",
                Result.FAIL,
                f"Stock nova-conductor runs on {some(stock)}, and the drop-ins of the first "
                "release cannot tell the gate.",
                "Set [upgrade] stage = compute, or upgrade the drop-ins.",
            )
        elif not any(each.up for each in members):
            yield Check("conductors", Result.WARN, "None is running.", "Start port-nova-conductor.")
        stopped = {each.cell for each in members} - {each.cell for each in members if each.up}
        if without := [cell for cell in with_computes if cell in stopped]:
            detail = f"Every conductor of cell {some(without)} is down."
            yield Check("conductors", Result.WARN, detail, "Start port-nova-conductor there.")
        if silent := [c.name for c in roster.cells.values() if c.answered_until <= roster.now]:
            yield Check(
                "conductors",
                Result.WARN,
                f"The conductors of cell {some(silent)} cannot be listed.",
                "Check that cell's database. If the cell is gone, delete its mapping.",
            )

    count = sum(each.up for each in members)
    return _or_ok(problems(), "conductors", f"{count} running, and none is stock.")


def clocks(roster: Roster) -> Check:
    ahead = {f"worker {name}": row.clock_ahead for name, row in roster.live_workers.items()}
    ahead |= {f"conductor {each.host}": each.clock_ahead for each in roster.live_processes}
    if len(ahead) < 2:
        return Check("clocks", Result.SKIP, "There are no two clocks to compare.")
    first, *_, last = sorted(ahead, key=ahead.__getitem__)
    if (gap := ahead[last] - ahead[first]) <= CLOCK_SLACK:
        return Check("clocks", Result.OK, f"They agree to within {CLOCK_SLACK:.0f} s.")
    detail = f"The clock of {last} is {gap:.0f} s ahead of that of {first}."
    return Check("clocks", Result.WARN, detail, "Synchronise both hosts with NTP.")


def stage(status: GateStatus) -> list[Check]:
    """One check for each remedy, because ten thousand computes can share one."""
    reasons: dict[str, list[str]] = {}
    for each in status.holdbacks:
        reasons.setdefault(_remedy(each.name, each.reason), []).append(each.reason)
    held = (
        Check("stage", Result.WARN, f"Held back because {some(found)}.", remedy)
        for remedy, found in reasons.items()
    )
    return _or_ok(held, "stage", "Nothing holds it back.")


def rollout(roster: Roster, own: Rollout) -> Check:
    """`own` counts only if no worker runs, because portctl may have read another file."""
    chosen = next((row.rollout for row in roster.live_workers.values()), own)
    if chosen != Rollout() and roster.earlier_hosts:
        detail = f"The conductors on {some(roster.earlier_hosts)} are too old to obey [rollout]."
        remedy = "Upgrade port-nova-conductor there, or set [upgrade] stage = compute."
        return Check("rollout", Result.FAIL, detail, remedy)
    return Check("rollout", Result.OK, chosen.describe())


def _remedy(name: str, reason: str) -> str:
    if name.startswith("[upgrade] "):
        return f"When you are ready, remove {name}, and send the workers SIGHUP."
    if name == "port-conductor":
        return "Start port-conductor, or give portctl the workers' --config-file."
    if name == "[nova]":
        return "Check Nova's API, and the worker's [nova] options."
    if name.startswith("[") and "nova-conductor" in name:
        return "Correct that option in nova.conf, and restart the conductor."
    if name.startswith("["):
        return NEW_PASSWORD
    if "nova-conductor" in reason:
        return "Run port-nova-conductor in place of every nova-conductor."
    return "Run this release's port-nova-compute on those hosts."
