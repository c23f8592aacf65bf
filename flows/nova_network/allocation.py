"""Allocate a server's addresses in nova-network, exactly once.

Its `allocate_for_instance` has no idempotency key: a repeat gives the server a second set of
addresses. And a deallocation takes all that the server has in the cell, whenever it arrives. So the
server gets no new addresses in a cell while a call that got no answer may still run there.
"""

from collections.abc import Collection
from dataclasses import replace

from flows.actions import cleanup
from flows.model import Stage
from flows.model.errors import Code, PortError
from flows.model.record import Allotment, Debt
from flows.model.resources import Interface
from flows.nova_network import addresses
from flows.runtime.context import Run

POLL_SECONDS = 0.5


def ensure_on(run: Run, host: str) -> None:
    earlier = run.record.allotment
    here = earlier and earlier.host == host
    if earlier and here and (run.record.stage is not Stage.BIND or _adopt(run, earlier)):
        return
    if earlier and (not here or addresses.service(run).interfaces(run.record.request, host)):
        cleanup.undo(run, replace(run.record, allotment=None))
    _require_clean_cell(run, host)
    if run.record.allotment:  # Its worker died, probably before it sent the call. Watch for it.
        now = run.system.now()
        watch = Debt(host=host, since=now, due=now, paid=True)
        run.unit.store_later(replace(run.record, debts=(*run.record.debts, watch)))
    if run.record.stage is Stage.BIND:
        allocate(run, host)
    else:
        run.unit.store_now(replace(run.record, allotment=Allotment(host=host)))


def _require_clean_cell(run: Run, host: str) -> None:
    """Deallocate what earlier attempts left in this cell. Raise if someone else allocated it."""
    network, record = addresses.service(run), run.record
    owed = [debt for debt in record.debts if debt.host and network.same_cell(debt.host, host)]
    if any(debt.watch_until or run.writes.may_arrive_late for debt in owed):
        raise PortError(
            Code.BINDING_FAILED,
            "the network service has not answered an earlier call for this server",
            "that call could still change the server's addresses, until its watch has ended",
        )
    found = network.interfaces(record.request, host, ask_host=True)
    if any(found or not debt.paid for debt in owed):
        addresses.deallocate(run, host)
    elif found:
        raise PortError(
            Code.SERVER_CONFLICT, f"Server {run.server} already has addresses in nova-network."
        )


def allocate(run: Run, host: str, *, but_for: Collection[str] = ()) -> None:
    """`but_for` are the networks on which the server already has its address."""
    network, request = addresses.service(run), run.record.request
    missing = tuple(nic for nic in request.nics if nic.network_id not in but_for)
    sent = Allotment(host=host, answer_by=run.system.now() + network.timeout)
    run.unit.store_now(replace(run.record, allotment=sent))
    try:
        made = run.writes.send(network.allocate, replace(request, nics=missing), host)
    except PortError as error:
        if error.code is Code.UNAVAILABLE and _adopt(run, sent):
            return
        raise
    if request.mode == "auto" and not made:
        raise PortError(
            Code.NO_AUTO_NETWORK, f"Project {request.project_id} has no network that it can use."
        )
    if request.nics and not addresses.satisfy(made, request):
        raise PortError(
            Code.BINDING_FAILED,
            "a network gave the server no address",
            f"nova-network allocated only {', '.join(addresses.of_interfaces(made)) or 'nothing'}",
        )
    remember(run, host, made)
    run.unit.note("allocate", host=host, addresses=addresses.of_interfaces(made))


def _adopt(run: Run, earlier: Allotment) -> bool:
    """Use an earlier call's allocation if it is complete, or becomes so before its timeout."""
    network, request = addresses.service(run), run.record.request
    while True:
        over = run.system.now() >= earlier.answer_by
        found = run.retry.a_few_times(network.interfaces, request, earlier.host)
        # If no NIC is named, we cannot tell that the allocation is complete until the timeout.
        if (over or request.nics) and addresses.satisfy(found, request):
            remember(run, earlier.host, found)
            run.unit.note("adopt", host=earlier.host, addresses=addresses.of_interfaces(found))
            return True
        if over:
            return False
        run.system.sleep(POLL_SECONDS)
        run.retry.stop_if_unwanted()


def remember(run: Run, host: str, interfaces: list[Interface]) -> None:
    order = {nic.network_id: index for index, nic in enumerate(run.record.request.nics)}
    ordered = sorted(interfaces, key=lambda each: order.get(each.port.network_id, len(order)))
    run.unit.store_later(
        replace(run.record, allotment=Allotment(host=host, interfaces=tuple(ordered)))
    )
