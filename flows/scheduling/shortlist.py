"""The hosts that an operation may try, in order, each checked against the segments first."""

import itertools
from collections import deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from flows.model import Candidate, Constraints, markers
from flows.model.errors import PortError
from flows.model.record import PortKeys, PortRecord
from flows.runtime.context import Run
from flows.scheduling import needs
from flows.scheduling.constraints import guarantees, refusal
from flows.scheduling.segments import Fit, SegmentChoice, SegmentMatcher, Unfit

BATCH = 50  # Hosts whose physical networks are read at once.
MAX_NOTED = 100
MAX_ALTERNATES = 10


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    segments: dict[str, SegmentChoice | None]  # The keys are those of the port records.
    alternates: tuple[Candidate, ...] = ()


class EveryHostFailed(PortError):
    """Every host was tried and has failed. None was only ruled out for the moment."""


class Shortlist:
    """Yields each host that can serve the ports; at the end, raises why the others could not."""

    def __init__(
        self,
        run: Run,
        ports: PortKeys,
        source: Callable[["Shortlist"], Iterable[Candidate]],
        *,
        constraints: Constraints | None = None,
        skip: Collection[str] = (),
        max_attempts: int | None = None,
        keep_addresses: bool = False,
        assume_room: bool = False,
    ) -> None:
        self._run, self._attempts_left, self._keep_addresses = run, max_attempts, keep_addresses
        self._ports, self._constraints = ports, constraints or Constraints()
        self._seen, self._assume_room = set(skip), assume_room
        self._source = iter(source(self))
        self._queue: deque[Candidate] = deque()
        self._physical: dict[str, frozenset[str]] = {}
        self._unfit: list[Candidate] = []
        self._causes: dict[str, PortError] = {}
        self._failed: set[str] = set()
        self._refreshed = False
        self._matcher: SegmentMatcher | None = None

    @property
    def _entries(self) -> list[PortRecord]:
        return self._run.unit.entries(self._ports)

    def rule_out(self, host: str, cause: PortError) -> None:
        if host not in self._causes and len(self._causes) < MAX_NOTED:
            network, segment = (
                (cause.need.network.id, cause.segment_id)
                if isinstance(cause, Unfit)
                else (None, None)
            )
            self._run.unit.note(
                "rule-out",
                result=cause.code.value,
                host=host,
                network=network,
                segment=segment,
                detail=cause.detail or cause.message,
            )
        self._causes[host] = cause

    def blame_no_port(self) -> None:
        """No host has room even without the ports' requests, so a refusal must not name them."""
        self._constraints = Constraints()

    def unfit(self, host: str) -> Unfit | None:
        self._load_physical_networks([host], fresh=False)
        verdict = self._fit(Candidate(host=host))
        return verdict if isinstance(verdict, Unfit) else None

    def failed(self, host: str, cause: PortError) -> None:
        """Note that a claim or bind failed there, and forget the free addresses that we read."""
        self._causes[host] = cause
        self._failed.add(host)
        self._matcher = None
        self._run.reads.forget_free_addresses()

    def next(self) -> Choice:
        while self._attempts_left != 0:
            if not (self._queue or self._read_more() or self._recheck_unfit_hosts()):
                error = self._refusal()
                all_failed = self._causes.keys() <= self._failed
                raise EveryHostFailed(error.code, error.message) if all_failed else error
            candidate = self._queue.popleft()
            verdict = self._fit(candidate)
            if isinstance(verdict, Unfit):
                self._unfit.append(candidate)
                self.rule_out(candidate.host, verdict)
                continue
            if self._attempts_left:
                self._attempts_left -= 1
            segments = dict(zip((entry.key for entry in self._entries), verdict, strict=True))
            return Choice(candidate, segments, tuple(itertools.islice(self._queue, MAX_ALTERNATES)))
        raise self._refusal()

    def _refusal(self) -> PortError:
        return refusal(
            list(self._causes.values()),
            "no host that is left has room for the server" + guarantees(self._constraints),
        )

    def _read_more(self) -> bool:
        for candidate in self._source:
            if candidate is PAUSE:
                if self._queue:
                    break
            elif candidate.host not in self._seen:
                self._seen.add(candidate.host)
                self._queue.append(candidate)
                if len(self._queue) == BATCH:
                    break
        self._load_physical_networks([each.host for each in self._queue], fresh=False)
        if self._keep_addresses:
            self._queue = deque(sorted(self._queue, key=self._changes_address))
        return bool(self._queue)

    def _recheck_unfit_hosts(self) -> bool:
        """Before refusing, use fresh facts to recheck the hosts that cached facts ruled out."""
        if self._refreshed or not self._unfit:
            return False
        self._refreshed, self._matcher = True, None
        self._run.reads.refresh()
        self._queue.extend(self._unfit)
        self._load_physical_networks([each.host for each in self._queue], fresh=True)
        return True

    def _load_physical_networks(self, hosts: list[str], *, fresh: bool) -> None:
        run = self._run
        networks = run.reads.networks_of(self._entries)
        if hosts and any(networks[entry.network_id].routed for entry in self._entries):
            self._physical.update(
                run.retry.until_deadline(run.network.physical_networks, hosts, fresh=fresh)
            )

    def _fit(self, candidate: Candidate) -> Fit:
        if (
            candidate.host not in self._physical
        ):  # No agent reports its segments, so the bind will decide.
            return (None,) * len(self._entries)
        if self._matcher is None:
            self._matcher = self._new_matcher()
        owner = markers.known_owner(self._run.caller, candidate.zone)
        return self._matcher.fit(self._physical[candidate.host], owner)

    def _new_matcher(self) -> SegmentMatcher:
        if not self._assume_room or self._failed:
            return SegmentMatcher(*needs.with_free_addresses(self._run, self._entries))
        wanted = needs.of_ports(self._run, self._entries)
        return SegmentMatcher(
            wanted, {subnet.id: len(wanted) for need in wanted for subnet in need.network.subnets}
        )

    def _changes_address(self, candidate: Candidate) -> bool:
        verdict = self._fit(candidate)
        return isinstance(verdict, Unfit) or any(
            segment and segment.subnet_ids for segment in verdict
        )


PAUSE = Candidate(host="")
"""A source yields this before it makes another call, so that earlier candidates are tried first."""
