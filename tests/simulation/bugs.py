"""Bugs to plant, each of a kind that the simulation must catch. Each takes a `MonkeyPatch`."""

from dataclasses import replace

from flows.actions import allocations, cleanup, port_writes
from flows.checks import ports
from flows.model import markers
from flows.model.errors import LeaseLost
from flows.reconcile import witnesses
from flows.runtime.unit_of_work import UnitOfWork
from flows.runtime.writes import Writes
from flows.scheduling import needs
from orchestrator.store import lease


def ports_created_before_the_ledger_knows(patch):
    store_now = UnitOfWork.store_now

    def lazy(unit, record):
        unborn = any(entry.seen is None for entry in record.ports)
        (UnitOfWork.store_later if unborn else store_now)(unit, record)

    patch.setattr(UnitOfWork, "store_now", lazy)


def no_watch_for_late_writes(patch):
    rescheduled = cleanup._rescheduled
    patch.setattr(cleanup, "watch", lambda run: None)
    patch.setattr(cleanup, "_rescheduled", lambda *args: replace(rescheduled(*args), watch_until=0))


def no_if_match(patch):
    send = Writes.send

    def blind(writes, call, *args, **kwargs):
        if hasattr(args[0], "revision"):
            args = (replace(args[0], revision=None), *args[1:])
        return send(writes, call, *args, **kwargs)

    patch.setattr(Writes, "send", blind)


def no_fence(patch):
    fence = lease.Lease._fence

    def lenient(self, connection, **values):
        try:
            fence(self, connection, **values)
        except LeaseLost:
            self._lost = False

    patch.setattr(lease.Lease, "_fence", lenient)


def a_200_is_success(patch):
    patch.setattr(port_writes, "verify", lambda *args: None)


def chosen_addresses_traded(patch):
    of_ports, give = needs.of_ports, port_writes.give
    patch.setattr(
        needs, "of_ports", lambda *args: [replace(each, pinned=False) for each in of_ports(*args)]
    )
    patch.setattr(
        port_writes,
        "give",
        lambda run, entry, *args, **kwargs: give(
            run, replace(entry, pinned=False), *args, **kwargs
        ),
    )


def a_moves_claim_forgotten(patch):
    settle = allocations.settle
    patch.setattr(
        allocations,
        "settle",
        lambda run, debt: settle(run, replace(debt, consumers=(run.record.consumer,))),
    )


def a_lapsed_hold_or_a_passed_deadline_is_proof(patch):
    patch.setattr(witnesses.Proof, "holds", True)
    patch.setattr(witnesses.Proof, "objected", False)


def an_added_address_is_taken_for_ours(patch):
    """After a lost reply, any new address of a port that the server has is taken for ours."""

    def credulous(run, entry, port):
        return markers.is_given(port, run.server)

    patch.setattr(ports, "_is_from_unanswered_bind", credulous)


HARMFUL = (a_lapsed_hold_or_a_passed_deadline_is_proof,)
BUGS = (
    ports_created_before_the_ledger_knows,
    no_watch_for_late_writes,
    no_if_match,
    no_fence,
    a_200_is_success,
    chosen_addresses_traded,
    a_moves_claim_forgotten,
    an_added_address_is_taken_for_ours,
)
