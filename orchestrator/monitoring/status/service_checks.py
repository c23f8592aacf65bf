"""The checks of `portctl status` that concern port-conductor and its ledger."""

from collections.abc import Iterator, Mapping

from flows.model.errors import Code
from orchestrator.monitoring.status.messages import Account, Check, Result, WorkerRow, or_ok, some
from orchestrator.store import schema
from orchestrator.store.rows import CleanupStatus

ROLES = ("admin", "service")
GRANT = "Grant it with `openstack role add`"
SYNC = "Run `portctl db sync`, then start the workers."
NEW_PASSWORD = "Correct the credentials in the worker's file, and send the worker SIGHUP."
START_WORKER = "Start port-conductor on that bus. Check its log and its transport_url."


def ledger(revision: str | None) -> Check:
    if revision == schema.REVISION:
        return Check("ledger", Result.OK, f"It has format {revision}.")
    detail = f"It has format {revision or 'none'}, but this release uses {schema.REVISION}."
    if (revision or "") < schema.REVISION:
        return Check("ledger", Result.FAIL, detail, SYNC)
    return Check("ledger", Result.WARN, detail, "Upgrade every worker, and portctl.")


def buses(live: Mapping[str, WorkerRow]) -> list[Check]:
    """Each bus on which a worker runs must have one that answers."""
    if not (used := {row.bus for row in live.values()}):
        return [Check("bus", Result.SKIP, "No worker runs.")]
    silent = (
        Check("bus", Result.FAIL, f"No worker answers on {bus}.", START_WORKER)
        for bus in sorted(used - {row.bus for row in live.values() if row.bus_answers})
    )
    return or_ok(silent, "bus", f"A worker answers on {some(used)}.")


def worker_rows(listed: Mapping[str, WorkerRow], live: Mapping[str, WorkerRow]) -> list[Check]:
    def problems() -> Iterator[Check]:
        if dead := listed.keys() - live.keys():
            remedy = "Read its log, and start it again. It is forgotten after 10 minutes."
            yield Check("workers", Result.WARN, f"Stopped without warning: {some(dead)}.", remedy)
        if cut_off := [name for name, row in live.items() if not row.bus_answers]:
            detail = f"Cannot use the message bus: {some(cut_off)}."
            yield Check("workers", Result.WARN, detail, "Check the broker, and transport_url.")
        pins = {
            tuple(each.reason for each in row.holdbacks if "[upgrade]" in each.name): name
            for name, row in live.items()
        }
        if len(pins) > 1:
            detail = f"These workers disagree about [upgrade] rpc_pin: {some(pins.values())}."
            remedy = "Give all workers the same value, and send them SIGHUP."
            yield Check("workers", Result.WARN, detail, remedy)

    if not listed:
        return [Check("workers", Result.SKIP, "No worker runs.")]
    return or_ok(problems(), "workers", f"{len(live)} running, with the same settings.")


def cleanup(status: CleanupStatus) -> list[Check]:
    detail = f"The service's clean-up is paused: {status.reason}."
    paused = Check("cleanup", Result.WARN, detail, "Run `portctl cleanup resume`.")
    return [paused] if status.paused else []


def lacking_roles(account: Account) -> str | None:
    if account.roles is None or not (lacks := sorted(set(ROLES) - set(account.roles))):
        return None
    return f"The account of [neutron] lacks the role {' and the role '.join(lacks)}."


def accounts(found: dict[str, Account]) -> list[Check]:
    """`found` has the last login of each worker."""
    problems: dict[tuple[Result, str, str], list[str]] = {}
    for name, account in found.items():
        if account.error and account.error.code == Code.UNAVAILABLE:
            problem = Result.NO_ANSWER, account.error.message, "Check Keystone, and auth_url."
        elif account.error:
            problem = Result.FAIL, account.error.message, NEW_PASSWORD
        elif lack := lacking_roles(account):
            problem = Result.FAIL, lack, f"{GRANT}, and send the workers SIGHUP."
        else:
            continue
        problems.setdefault(problem, []).append(name)
    failed = (
        Check("account", result, f"{detail} Seen by {some(names)}.", remedy)
        for (result, detail, remedy), names in problems.items()
    )
    if all(each == Account() for each in found.values()):
        return [Check("account", Result.SKIP, "No Keystone account is in use.")]
    return or_ok(failed, "account", f"It can log in, and has the roles {' and '.join(ROLES)}.")
