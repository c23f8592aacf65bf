"""One run's changes to one server's record. Only `store_now` is durable when it returns."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from flows.model import Step
from flows.model.errors import Code, PortError
from flows.model.record import PortRecord, Record, Standing
from flows.runtime.gateways import Ledger, System
from flows.runtime.writes import Writes


class UnitOfWork:
    def __init__(
        self,
        ledger: Ledger,
        system: System,
        writes: Writes,
        *,
        operation_id: str,
        server: str,
        hold_seconds: float,
        renews_hold: bool,
    ) -> None:
        self.ledger, self.server = ledger, server
        self.hold_seconds, self.renews_hold = hold_seconds, renews_hold
        self._system, self._writes, self._operation_id = system, writes, operation_id
        self.began = system.now()
        self.found = found = ledger.record  # As it was when the graph began.
        # An earlier run of this operation has written, and then its worker died.
        self.continuing = found is not None and found.written_by == operation_id
        self.wrote = self.continuing
        self.trusts_record = not (found and ledger.standing) or (
            found.epoch == self.standing.epoch and not found.undecided
        )

    @property
    def current(self) -> Record | None:
        return self.ledger.record

    @property
    def record(self) -> Record:
        if self.ledger.record is None:
            raise PortError(
                Code.SERVER_NOT_FOUND, f"The port service has no record of server {self.server}."
            )
        return self.ledger.record

    @property
    def standing(self) -> Standing:
        return self.ledger.standing or Standing(epoch=0, serving_since=0, paused=False)

    def entries(self, keys: Collection[str]) -> list[PortRecord]:
        """These ports as the record has them now, in its order."""
        return [entry for entry in self.record.ports if entry.key in keys]

    def store_now(self, record: Record) -> None:
        """Commit the record, before the write that it announces is sent."""
        self._writes.require_plan()  # A stored record can lead to clean-up later.
        self.ledger.store_now(self._stamped(record))
        self.wrote = True

    def store_later(self, record: Record) -> None:
        """Store it with the next commit. This is for what can be read again after a crash."""
        self.ledger.store_later(self._stamped(record))

    def amend(self, record: Record) -> None:
        """As `store_later`, but the hold and the record's last writer stay as they are given."""
        self.ledger.store_later(record)

    def confirm(self) -> None:
        """Note that the record is known to be up to date."""
        self.amend(self.record.confirmed(self.standing.epoch))

    def note(self, name: str, **fields: Any) -> None:
        """Add a step to the server's history."""
        self.ledger.note(Step(at=self._system.now(), name=name, **fields))

    def _stamped(self, record: Record) -> Record:
        hold_until = record.hold_until
        if not (record.unreported or (record.held and not record.undecided)):
            hold_until = None
        elif self.renews_hold:
            hold_until = self._system.now() + self.hold_seconds
        return replace(record, written_by=self._operation_id, hold_until=hold_until)
