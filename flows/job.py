"""One run of one operation: its gateways, its record, and how it retries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ParamSpec, TypeVar

import tenacity

from flows.errors import Code, PortError
from flows.facts import Net
from flows.gateways import Ledger, Network, NovaNetwork, Pace, Placement, Site
from flows.model import Constraints, Sign, Step
from flows.record import PortRecord, Record, Standing, hold_seconds

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

BRIEF_ATTEMPTS = 3
BRIEF_SECONDS = 5.0
LONGEST_WAIT = 4.0


@dataclass(frozen=True, kw_only=True)
class Settings:
    max_attempts: int = 10
    hold_seconds: float = 30
    watch_seconds: float = 3600
    base_mac: str = "fa:16:3e"
    query_aggregates: bool = False
    first_contact_seconds: float | None = None  # Give up this soon if nothing has been written.


@dataclass(kw_only=True)
class Job:
    id: str
    server: str
    caller: str
    network: Network
    placement: Placement
    site: Site
    ledger: Ledger
    pace: Pace
    deadline: float
    settings: Settings = Settings()
    nova_network: NovaNetwork | None = None  # Only with that backend.
    doubt: bool = False  # A write of this operation may yet arrive.
    kind: str = ""  # Of the operation.
    unattended: bool = False  # No caller waits for it, so it writes only with a `sign`.
    on_compute: bool = False  # No durable ledger, so ports get their device_id at once.
    only_added: bool = False  # Work on the ports that this operation added, and no others.

    # What the run has learnt.
    sign: Sign | None = None
    lapsed: bool = False  # The hold has lapsed, and the evidence allows it to end.
    error: PortError | None = None
    networks: dict[str, Net] = field(default_factory=dict)
    free: dict[str, int] | None = None
    near_quota: bool = False  # So that creates which race with ours could overshoot it.
    constraints: Constraints = Constraints()

    def __post_init__(self) -> None:
        self.found = self.ledger.record
        # An earlier run of this operation has written, and died.
        self.continuing = self.found is not None and self.found.written_by == self.id
        self.wrote = self.continuing
        self.began = self.pace.now()
        found, standing = self.found, self.ledger.standing
        self.trusts_record = not (found and standing) or (
            found.epoch == standing.epoch and not found.undecided
        )

    @property
    def standing(self) -> Standing:
        return self.ledger.standing or Standing(epoch=0, serving_since=0, paused=False)

    @property
    def renews_hold(self) -> bool:
        return self.kind not in ("settle", "question")

    @property
    def hold_seconds(self) -> float:
        return hold_seconds(self.caller, self.settings.hold_seconds)

    def confirm(self) -> None:
        """Note that the record is up to date."""
        self.ledger.keep(self.record.confirmed(self.standing.epoch))

    @property
    def record(self) -> Record:
        if self.ledger.record is None:
            raise PortError(Code.SERVER_NOT_FOUND, f"Server {self.server} has no ports here.")
        return self.ledger.record

    @property
    def ports(self) -> list[PortRecord]:
        """The ports that this operation works on."""
        return [
            entry for entry in self.record.ports if entry.added_by == self.id or not self.only_added
        ]

    def save(self, record: Record) -> None:
        """Write first: store what is about to be done."""
        self._require_evidence()  # What it stores could be paid as a debt later.
        self.ledger.save(self._stamped(record))
        self.wrote = True

    def keep(self, record: Record) -> None:
        """Remember what can be learnt again after a crash, without the cost of a commit."""
        self.ledger.keep(self._stamped(record))

    def _stamped(self, record: Record) -> Record:
        hold_until = record.hold_until
        if not (record.unreported or (record.held and not record.undecided)):
            hold_until = None
        elif self.renews_hold:
            hold_until = self.pace.now() + self.hold_seconds
        return replace(record, written_by=self.id, hold_until=hold_until)

    def note(self, name: str, **fields: Any) -> None:
        self.ledger.note(Step(at=self.pace.now(), name=name, **fields))

    def check(self) -> None:
        """Stop work that is no longer wanted."""
        self.ledger.check()
        if self.ledger.cancelled:
            raise PortError(Code.CANCELLED, f"The work on server {self.server} was cancelled.")
        if self.pace.now() > self.deadline:
            raise PortError(
                Code.DEADLINE_EXCEEDED, f"The work on server {self.server} did not end in time."
            )

    def write(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Send one write, under the lease, and remember if its fate is unknown."""
        self.ledger.check()
        self._require_evidence()
        try:
            return call(*args, **kwargs)
        except PortError as error:
            self.doubt |= error.code is Code.UNAVAILABLE
            raise

    def _require_evidence(self) -> None:
        if self.unattended and self.sign is None:
            raise RuntimeError("Background work tried to write without evidence.")

    def insist(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Repeat until it works, the deadline comes or the operation is cancelled."""
        until = self.deadline
        if self.settings.first_contact_seconds is not None and not self.wrote:
            until = min(until, self.began + self.settings.first_contact_seconds)

        def attempt() -> T:
            self.check()
            return call(*args, **kwargs)

        # The margin lets the cause be the service's silence, not our deadline.
        return self._retrying(lambda state: self.pace.now() + state.upcoming_sleep + 0.1 >= until)(
            attempt
        )

    def briefly(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Try a few times, whatever the deadline. For clean-up, which a debt will finish."""
        until = self.pace.now() + BRIEF_SECONDS
        return self._retrying(
            lambda state: state.attempt_number >= BRIEF_ATTEMPTS or self.pace.now() > until,
        )(call, *args, **kwargs)

    def _retrying(self, stop: Callable[[tenacity.RetryCallState], bool]) -> tenacity.Retrying:
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, PortError) and error.retryable
            ),
            wait=self._back_off,
            stop=stop,
            sleep=self.pace.sleep,
            reraise=True,
        )

    def _back_off(self, state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        if (
            state.attempt_number == 1
            and isinstance(error, PortError)
            and error.code is Code.CONCURRENT_UPDATE
        ):
            return 0.0  # Only our copy was stale.
        ceiling = min(LONGEST_WAIT, 0.1 * 2.0 ** min(state.attempt_number, 10))
        return ceiling * (0.5 + self.pace.random() / 2)

    def each(self, function: Callable[[T], R], items: Sequence[T]) -> list[R | PortError]:
        """Run in parallel and to the end, so that what did succeed is known."""

        def outcome(item: T) -> R | PortError:
            try:
                return function(item)
            except PortError as error:
                return error

        return self.pace.map(outcome, items)
