"""The tasks that record what a caller has changed about a server by itself."""

from flows.actions import adoption, following, port_writes
from flows.model import Sighting
from flows.model.errors import Code, PortError, raise_worst
from flows.model.record import PortRecord
from flows.model.states import Event, after
from flows.reconcile import operations
from flows.runtime.context import Run
from flows.tasks.base import PortTask


class Follow(PortTask):
    """Record the host and ports that the caller reports, and end the move that it names.

    This is never reverted. If it fails, the move stays open, and the caller reports again later.
    """

    def apply(self, run: Run, sighting: Sighting) -> None:
        move = run.unit.found.move if run.unit.found else None
        if move and move.id != sighting.move_id:
            return  # Another move has begun since the caller looked.
        source = run.unit.found.placed if run.unit.found else None
        record = following.committed_record(run, sighting)
        if move is None and run.unit.trusts_record:
            return
        placed = following.with_claimed_providers(run, record)
        run.unit.store_later(after(Event.CLOSE_MOVE, record, move=None, placed=placed))
        # A port stays ACTIVE on a host that is down. Anywhere else, it shows where the guest runs.
        run.writes.known_active = {(each.port.id, source.host) for each in record.ports if source}
        outcomes = run.in_parallel(
            lambda entry: run.retry.a_few_times(port_writes.restore, run, entry),
            [entry for entry in record.ports if not entry.port.bound_by_ironic],
        )
        # Neutron cannot bind on a source host that is down, but the port belongs there anyway.
        errors = [
            each
            for each in outcomes
            if isinstance(each, PortError) and each.code is not Code.BINDING_FAILED
        ]
        restored = (each for each in outcomes if isinstance(each, PortRecord))
        run.unit.store_later(record if errors else run.record.with_ports(*restored))
        raise_worst(errors)


class Adopt(PortTask):
    """Record the server as committed, with the ports that Neutron shows. Writes only the ledger."""

    cancellable = False

    def apply(self, run: Run, sighting: Sighting | None) -> None:
        if run.unit.found is None:
            adoption.adopt_unknown(run, sighting)
        else:
            operations.adopt(run, sighting)


class Question(PortTask):
    """The caller cannot say whether the server exists. Writes only the ledger."""

    cancellable = False

    def apply(self, run: Run, reason: str) -> None:
        if run.unit.found and run.unit.found.live:
            operations.question(run, reason)
