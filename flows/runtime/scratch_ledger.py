"""A ledger that stores nothing: for a dry run, a `show`, and the work in Nova or on a compute."""

from dataclasses import dataclass, field

from flows.model import Sign, Step
from flows.model.record import Record


@dataclass
class ScratchLedger:
    record: Record | None = None
    steps: list[Step] = field(default_factory=list)
    cancelled: bool = False
    standing: None = None
    began_in_this_epoch: bool = True

    def cancel(self) -> None:
        self.cancelled = True

    def permit(self, sign: Sign) -> None:
        """A caller waits for such work, so the brake does not apply."""

    def check(self) -> None:
        """There is no lease to lose."""

    def store_later(self, record: Record) -> None:
        self.record = record

    store_now = store_later

    def note(self, step: Step) -> None:
        self.steps.append(step)
