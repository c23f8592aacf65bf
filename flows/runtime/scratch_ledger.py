"""For a run with no ledger: a dry run, a `show`, a repair, and all work in Nova's processes."""

from collections.abc import Callable
from dataclasses import dataclass, field

from flows.model import Stage, Step
from flows.model.record import Record


@dataclass
class ScratchLedger:
    record: Record | None = None
    steps: list[Step] = field(default_factory=list)
    cancelled: bool = False
    standing: None = None
    began_in_this_epoch: bool = True
    guard: Callable[[], None] = lambda: None  # It raises `LeaseLost` to stop the next write.

    def cancel(self) -> None:
        self.cancelled = True

    def check(self) -> None:
        self.guard()

    def store_later(self, record: Record) -> None:
        self.record = record

    store_now = store_later

    def note(self, step: Step) -> None:
        self.steps.append(step)


class SiteWithoutLedger:
    """The `Site` for work whose stage and project somebody else has checked."""

    def stage(self, caller: str, *, resource_request: bool) -> tuple[Stage, str]:
        return Stage.BIND, ""

    def project_exists(self, project_id: str) -> bool:
        return True

    def nova_has(self, server: str) -> bool:
        return False
