"""Compare the ledger with Nova's databases, because deletes and aborts bypass the conductor.

`verdicts.py` decides, and `databases.py` talks to Nova. This module imports none of Nova.
"""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from flows.model import HandOff, State
from flows.model.errors import Code, PortError
from orchestrator.nova import verdicts
from orchestrator.nova.verdicts import Compute, Finding, Phase, Verdict
from orchestrator.rpc.client import Client
from orchestrator.store.rows import Review

LOG = logging.getLogger(__name__)

SECONDS = 3.0
MAX_NAMED = 1000
PASS_SECONDS = 8.0  # A pass ends well before the service gives its servers to another process.
LONGEST_RETRY_SECONDS = 30.0
BEHIND = "Nova says that it waits for its build, but it may have run"


class Databases(Protocol):
    """Nova's. A method raises UNAVAILABLE if a database or Placement cannot be asked."""

    def ended_lately(self, limit: int) -> list[str]:
        """The servers that were deleted or put in ERROR since the last call."""

    def find(self, servers: Mapping[str, bool]) -> dict[str, Finding]:
        """Each server comes with whether to look for its build request even if it has a row."""

    def queued_for_delete(self, servers: Sequence[str]) -> list[str]:
        """One cheap query for those that may be deleted. `find` has the evidence."""

    def is_migrating(self, server: str) -> bool: ...

    def compute_of(self, ours: HandOff) -> Compute:
        """The state of the compute that this waiting build was given to."""

    def stop_build(self, ours: HandOff, error: PortError) -> bool:
        """Put the server in ERROR. False if its build has begun meanwhile."""

    def forget_ports(self, server: str) -> None: ...

    def drop_allocation(self, server: str) -> None: ...


class Sweep:
    """Runs in every conductor that has the API database. Each review goes to one of them."""

    def __init__(
        self,
        nova: Databases,
        client: Callable[[], Client],
        build_start_timeout: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._nova, self._client, self._timeout = nova, client, build_start_timeout
        self._clock = clock
        self._taken: list[str] = []
        self._unfinished: list[str] = []
        self._launched: list[str] = []
        self._failures: dict[str, tuple[float, float]] = {}  # The first one, and the next attempt.
        self._suspects: dict[str, float] = {}  # Since when each one's compute has not worked.

    def run(self) -> None:
        suspects, self._suspects = self._suspects, {}  # A pass that fails ends every suspicion.
        reviews = self._take()
        end = self._clock() + PASS_SECONDS
        found = self._nova.find(
            {server: each.hand_off.state is not State.COMMITTED for server, each in reviews.items()}
        )
        self._launched = [
            server
            for server, review in reviews.items()
            if verdicts.has_just_launched(review, found[server])
        ]
        self._unfinished = []
        # Suspects come first, so that they are seen in each pass. Servers that failed come last.
        ordered = sorted(reviews, key=lambda each: (each not in suspects, each in self._failures))
        for server in ordered:
            late = server != ordered[0] and self._clock() > end
            if late or not self._try(reviews[server], found[server], suspects.get(server)):
                self._unfinished.append(server)
        self._failures = {
            server: self._failures[server] for server in self._failures.keys() & self._unfinished
        }

    def _take(self) -> dict[str, Review]:
        named = [*self._unfinished, *self._nova.ended_lately(MAX_NAMED)]
        self._unfinished = named = list(dict.fromkeys(named))[:MAX_NAMED]
        due = self._client().review(
            named, while_paused=True, launched=self._launched, finished=self._taken
        )
        reviews = {each.hand_off.server: each for each in due if verdicts.needs_a_look(each)}
        self._taken = [each.hand_off.server for each in due]
        self._unfinished, self._launched = list(reviews), []
        return reviews

    def _try(self, review: Review, found: Finding, suspected_at: float | None) -> bool:
        """Returns whether the server is finished. If not, this process keeps it."""
        server, now = review.hand_off.server, self._clock()
        failed_at, due = self._failures.get(server, (now, now))
        if now < due:
            return False
        try:
            if verdicts.is_overdue(review, found, self._timeout):
                found = replace(found, stranded=self._is_stranded(review.hand_off, suspected_at))
            self._act(review.hand_off, found, verdicts.decide(review, found, self._timeout))
        except PortError as error:
            if error.code is Code.CLEANUP_PAUSED:
                LOG.debug("Server %s is left alone. %s", server, error.message)
            else:
                LOG.warning("The sweep will check server %s again. %s", server, error.message)
            pause = min(LONGEST_RETRY_SECONDS, (now - failed_at) / 4)
            self._failures[server] = failed_at, now + pause
            return False
        except Exception:
            LOG.exception("The sweep hit a defect while it checked server %s.", server)
            return True
        return found.stranded or server not in self._suspects

    def _is_stranded(self, ours: HandOff, suspected_at: float | None) -> bool:
        compute, now = self._nova.compute_of(ours), self._clock()
        if compute is Compute.WORKING:
            return False
        since = self._suspects[ours.server] = now if suspected_at is None else suspected_at
        return verdicts.is_stranded(compute, now - since, self._timeout)

    def _act(self, ours: HandOff, found: Finding, verdict: Verdict) -> None:
        client, server, instance = self._client(), ours.server, found.instance
        # Without an open move, following a server writes only to the ledger.
        if verdict in verdicts.SIGNS and (verdict is not Verdict.FOLLOW or ours.move_id):
            try:
                client.permit_cleanup(server, verdicts.SIGNS[verdict])
            except PortError as refusal:
                if refusal.code is not Code.UNDECIDED:
                    raise
                client.question(server, BEHIND)
                return
        match verdict:
            case Verdict.ADOPT if instance:
                LOG.warning("Adopting server %s, which is building or running.", server)
                client.adopt(server, instance.sighting if instance.phase is Phase.AT_REST else None)
            case Verdict.FOLLOW if instance and not self._nova.is_migrating(server):
                client.follow(server, replace(instance.sighting, move_id=ours.move_id))
            case Verdict.QUESTION:
                client.question(
                    server, "Nova's databases have no row for it, not even a deleted one"
                )
            case Verdict.DOUBT:
                client.question(server, BEHIND)
            case Verdict.ACKNOWLEDGE:
                client.abandon(server)
            case Verdict.FREE_DELETED:
                # The scheduler's claim can land after a delete has dropped the allocation.
                self._nova.drop_allocation(server)
                client.release(server)
            case Verdict.FREE_FAILED:
                self._free(server, client.release)
            case Verdict.STOP:
                self._stop(ours, has_ports=bool(instance and instance.sighting.ports))

    def _stop(self, ours: HandOff, *, has_ports: bool) -> None:
        """Stock Nova would leave the server in BUILD for ever."""
        committed, client = ours.state is State.COMMITTED, self._client()
        message = (
            f"No compute host began to build the server within {self._timeout:g} seconds. Its "
            "host is down, or has not received the build."
            if committed
            else f"The service that was building server {ours.server} stopped answering."
        )
        error = PortError(Code.HOLD_EXPIRED, message)
        # A `prepare` is cancelled when its conductor dies, so the cancellation is not the cause.
        if ours.failure and ours.failure.code != Code.CANCELLED:
            error = PortError.from_fault(ours.failure)
        if self._nova.stop_build(ours, error):
            # A conductor that was only slow may have committed meanwhile, and `abandon` spares it.
            # But only `release` hands back a port of the user's that was bound without the service.
            self._free(ours.server, client.release if committed or has_ports else client.abandon)

    def _free(self, server: str, release: Callable[[str], HandOff]) -> None:
        if release(server).state is State.RELEASED:
            self._nova.forget_ports(server)
            self._nova.drop_allocation(server)


def free_deleted(nova: Databases, client: Client, servers: Sequence[str]) -> bool:
    """Release now those that Nova has deleted. Returns whether there was one."""
    found = nova.find(dict.fromkeys(servers, False))
    deleted = [server for server in servers if found[server].deleted]
    for server in deleted:
        client.permit_cleanup(server, verdicts.SIGNS[Verdict.FREE_DELETED])
        client.release(server)
    return bool(deleted)
