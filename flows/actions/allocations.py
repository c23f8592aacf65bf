"""The writes that make Placement hold what a record says. Each function is one attempt."""

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from flows.model import Candidate, markers
from flows.model.errors import Code, PortError
from flows.model.record import Debt, Record
from flows.model.resources import Allocation, Port, Resources
from flows.runtime.context import Run

Holdings = dict[str, Resources]  # By provider.


def _allocation_with(record: Record, held: Allocation, providers: Holdings) -> Allocation:
    # Always write our consumer type, even over a caller's claim. A debt can outlive the record, and
    # then only the type shows that the allocation is ours.
    kind = held.consumer_type if record.in_nova else markers.CONSUMER_TYPE
    if held.generation is not None:
        return replace(held, providers=providers, consumer_type=kind)
    request = record.request
    return Allocation(
        consumer=held.consumer,
        providers=providers,
        project_id=request.project_id,
        user_id=request.user_id or request.project_id,
        consumer_type=kind,
    )


def _ours(held: Allocation) -> bool:
    return not held.providers or held.consumer_type == markers.CONSUMER_TYPE


def claim(run: Run, *, assume_none: bool) -> None:
    """Replace the allocations of the server and its move. `assume_none` skips the read."""
    record, changes = run.record, []
    for consumer, wanted in record.claims.items():
        held = Allocation(consumer=consumer) if assume_none else run.placement.allocation(consumer)
        if held.providers == wanted:
            continue
        if not (_ours(held) or record.caller_schedules):
            raise PortError(
                Code.SERVER_CONFLICT,
                f"Another service holds resources for {consumer} in Placement.",
            )
        changes.append(_allocation_with(record, held, wanted))
    if changes:
        run.writes.send(run.placement.replace, changes)


def drop(run: Run) -> None:
    held = run.placement.allocation(markers.consumer(run.server))
    if held.providers:
        run.writes.send(run.placement.replace, [replace(held, providers={})])


def settle(run: Run, debt: Debt) -> Candidate | None:
    """Try once to pay an allocation debt.

    Return the server's candidate if its claim is now ours.
    """
    record = run.record
    aim = record.move.target if record.move and record.move.target else record.placed
    callers = record.claims if aim and aim.claimed else {}
    # A watch looks only for a late write of ours, not for what others have changed since.
    replace_any = record.caller_schedules and not debt.paid
    changes = []
    for consumer in (each for each in debt.consumers if each not in callers):
        held, wanted = run.placement.allocation(consumer), record.claims.get(consumer, {})
        right = held.providers.keys() == wanted.keys() if debt.paid else held.providers == wanted
        if not right and (replace_any or _ours(held)):
            changes.append(_allocation_with(record, held, wanted))
    if changes:
        run.writes.send(run.placement.replace, changes)
        run.unit.note("settle-claim", host=aim.host if aim else None)
    return (
        _restore_callers_claim(run, aim)
        if aim and callers and debt.watch_until and not record.move
        else None
    )


def _restore_callers_claim(run: Run, placed: Candidate) -> Candidate | None:
    """Restore a caller's claim that a late write of ours has replaced.

    This can happen because an emptied consumer's generation starts again.
    """
    held = run.placement.allocation(run.record.consumer)
    if not (placed.allocations and _ours(held)):
        return None
    if held.providers != placed.allocations:
        run.writes.send(
            run.placement.replace, [_allocation_with(run.record, held, placed.allocations)]
        )
        run.unit.note("settle-claim", host=placed.host)
    return replace(placed, claimed=False)


def added(held: Holdings, more: Holdings, times: int = 1) -> Holdings:
    """The sum, without the amounts that are not above zero."""
    total = {provider: Counter(each) for provider, each in held.items()}
    for provider, each in more.items():
        total.setdefault(provider, Counter()).update({name: times * n for name, n in each.items()})
    return {provider: dict(+each) for provider, each in total.items() if +each}


def subtracted(held: Holdings, part: Holdings) -> Holdings:
    return added(held, part, -1)


def _of_ports(placed: Candidate, ports: Iterable[Port]) -> Holdings:
    groups = (group for port in ports for group in port.resource_request.groups)
    parts = ({placed.mappings[g.id]: g.resources} for g in groups if g.id in placed.mappings)
    return functools.reduce(added, parts, {})


def plus(placed: Candidate, extra: Candidate) -> Candidate:
    return replace(
        placed,
        claimed=False,
        mappings=placed.mappings | extra.mappings,
        allocations=added(placed.allocations, extra.allocations),
    )


def minus(placed: Candidate, port: Port) -> Candidate:
    groups = {group.id for group in port.resource_request.groups}
    if groups.isdisjoint(placed.mappings):
        return placed
    return replace(
        placed,
        claimed=False,
        mappings={key: value for key, value in placed.mappings.items() if key not in groups},
        allocations=subtracted(placed.allocations, _of_ports(placed, [port])),
    )


def without(placed: Candidate, lost: Iterable[Port], kept: Iterable[Port]) -> Candidate:
    """Do as `minus`, but leave what the kept ports need.

    A repair may already have subtracted the resources of the lost ports.
    """
    less = functools.reduce(minus, lost, placed)
    needed = _of_ports(placed, kept)
    kept_share = subtracted(
        needed, subtracted(needed, placed.allocations)
    )  # What it holds of that.
    lacking = subtracted(kept_share, less.allocations)
    return replace(less, allocations=added(less.allocations, lacking))
