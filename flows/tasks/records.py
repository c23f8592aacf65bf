"""The tasks that begin and end a server's record."""

from dataclasses import replace

from flows.actions import allocations, cleanup, following, releasing
from flows.checks import ports as port_checks
from flows.checks import records, topology
from flows.model import Request, Sighting, State
from flows.model.errors import Code, PortError
from flows.model.record import PortKeys, Record
from flows.model.states import Event, after
from flows.reconcile import operations
from flows.runtime.context import Run
from flows.tasks.base import PortTask


class OpenRecord(PortTask):
    """Start the server's record. It takes over the debts of an earlier one, and nothing else.

    Its revert releases all that the later tasks made: ports, bindings and claim.
    """

    cancellable = False  # There must always be a record that tells the caller why it failed.

    def apply(self, run: Run, request: Request) -> None:
        unit = run.unit
        if unit.continuing or records.is_repeat(run, request):
            return
        records.refuse_novas(run, run.server)
        if unit.found:
            cleanup.pay(run, everything=True)  # They may hold a port or an address that we need.
        debts = run.record.debts if unit.found else ()
        unit.store_later(
            Record(request=request, caller=run.caller, debts=debts, epoch=unit.standing.epoch)
        )

    def undo(self, run: Run, error: PortError) -> None:
        if run.unit.current:
            cleanup.release(run, error.fault)


class OpenDryRun(PortTask):
    """Start a record that is never stored. Writes nothing."""

    cancellable = in_history = False

    def apply(self, run: Run, request: Request) -> None:
        run.unit.store_later(Record(request=request, caller=run.caller))


class Commit(PortTask):
    """The caller has taken the ports over, so the hold ends. Nothing follows that could fail."""

    def apply(self, run: Run) -> None:
        record = records.live_record(run)
        if record.placed is None and record.state is not State.COMMITTED:
            raise PortError(
                Code.SERVER_CONFLICT, f"Server {record.server} has no host yet. Call `bind` first."
            )
        run.unit.store_later(after(Event.COMMIT, record, undecided=""))


class ReadPorts(PortTask):
    """Read the ports as they are now, and free what a deleted one has claimed. Never reverted."""

    default_provides = "ports"

    def apply(self, run: Run) -> PortKeys:
        entries = [entry for entry in run.record.ports if entry.seen]
        found = run.retry.until_deadline(run.network.ports, [entry.port.id for entry in entries])
        present = [
            port_checks.observed(run, entry, found[entry.port.id])
            for entry in entries
            if entry.port.id in found
        ]
        topology.confirm(run, present)
        record = run.record.with_ports(*present)
        if record.state is State.COMMITTED:  # Neutron is the truth, so drop what it no longer has.
            kept = tuple(entry for entry in present if entry.port.device_id == run.server)
            record = replace(record, ports=kept)
        stores = run.unit.ledger.standing is not None
        if stores and (freed := following.freeing_lost_ports(run, record)) != record:
            cleanup.undo(run, freed)
        else:
            run.unit.store_later(record)
        return run.record.port_keys


class ReleasePorts(PortTask):
    """Delete what we created, unbind what the user brought, and drop the claim that we made.

    Never reverted: what cannot be done now is a debt.
    """

    cancellable = False

    def apply(self, run: Run, sighting: Sighting | None, uncommitted_only: bool) -> None:
        record = run.unit.found
        if uncommitted_only and (record is None or record.state is State.COMMITTED):
            return
        if releasing.find_everything(run, sighting):
            cleanup.release_on_request(run)


class Settle(PortTask):
    """Let the reconciler end a lapsed hold, and pay the debts that are due. Never reverted."""

    cancellable = False

    def apply(self, run: Run, everything: bool) -> None:
        operations.settle(run, everything=everything)


class PayDebts(PortTask):
    """Pay the debts that an interrupted operation has left. Never reverted."""

    cancellable = False

    def apply(self, run: Run) -> None:
        if run.unit.current:
            cleanup.pay(run)


class DropClaim(PortTask):
    """Delete the claim that Nova's scheduler has made for this process's boot. Never reverted."""

    cancellable = in_history = False

    def apply(self, run: Run) -> None:
        run.retry.a_few_times(allocations.drop, run)
