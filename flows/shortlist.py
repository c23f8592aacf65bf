"""The hosts that an operation may try, in order, each checked against the segments first."""

import itertools
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from flows import constraints, survey
from flows.errors import Code, PortError
from flows.facts import Resources
from flows.job import Job
from flows.model import Candidate, Constraints
from flows.segments import Judge, Spot, Unfit

FIRST_PAGE = 200  # Candidates asked of Placement at first; the rest only if none of them will do.
BATCH = 50  # Hosts whose physical networks are read at once.
MAX_NOTED = 100
MAX_ALTERNATES = 10


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    spots: dict[str, Spot | None]  # By port record's key.
    alternates: tuple[Candidate, ...] = ()


class Shortlist:
    """Yields each host that can serve the ports; at the end, raises why the others could not."""

    def __init__(
        self,
        job: Job,
        source: Callable[["Shortlist"], Iterable[Candidate]],
        *,
        skip: Collection[str] = (),
        max_attempts: int | None = None,
        keep_addresses: bool = False,
    ) -> None:
        self._job, self._attempts_left, self._keep = job, max_attempts, keep_addresses
        self._seen = set(skip)
        self._source = iter(source(self))
        self._queue: deque[Candidate] = deque()
        self._physical: dict[str, frozenset[str]] = {}
        self._unfit: list[Candidate] = []
        self._causes: dict[str, PortError] = {}
        self._failed: set[str] = set()
        self._refreshed = False
        self._judge: Judge | None = None
        self._ended = False

    @property
    def all_failed(self) -> bool:
        """Whether no host is left at all, as opposed to none that could serve just now."""
        return self._ended and self._causes.keys() <= self._failed

    def rule_out(self, host: str, cause: PortError) -> None:
        if host not in self._causes and len(self._causes) < MAX_NOTED:
            network, segment = (
                (cause.need.network.id, cause.segment_id)
                if isinstance(cause, Unfit)
                else (None, None)
            )
            self._job.note(
                "rule-out",
                result=cause.code.value,
                host=host,
                network=network,
                segment=segment,
                detail=cause.detail or cause.message,
            )
        self._causes[host] = cause

    def unfit(self, host: str) -> Unfit | None:
        self._locate([host], fresh=False)
        verdict = self._fit(host)
        return verdict if isinstance(verdict, Unfit) else None

    def failed(self, host: str, cause: PortError) -> None:
        """A claim or bind there has failed, so what we knew of ports and addresses is old."""
        self._causes[host] = cause
        self._failed.add(host)
        self._judge = self._job.free = None

    def next(self) -> Choice:
        while self._attempts_left != 0:
            if not (self._queue or self._read_more() or self._refresh()):
                self._ended = True
                break
            candidate = self._queue.popleft()
            verdict = self._fit(candidate.host)
            if isinstance(verdict, Unfit):
                self._unfit.append(candidate)
                self.rule_out(candidate.host, verdict)
                continue
            if self._attempts_left:
                self._attempts_left -= 1
            spots = dict(zip((entry.key for entry in self._job.ports), verdict, strict=True))
            return Choice(candidate, spots, tuple(itertools.islice(self._queue, MAX_ALTERNATES)))
        raise constraints.refusal(
            list(self._causes.values()),
            "no host that is left has room for the server" + _guarantees(self._job.constraints),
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
        self._locate([each.host for each in self._queue], fresh=False)
        if self._keep:
            self._queue = deque(sorted(self._queue, key=self._changes_address))
        return bool(self._queue)

    def _refresh(self) -> bool:
        """Before refusing, judge again on fresh facts the hosts that cached ones ruled out."""
        if self._refreshed or not self._unfit:
            return False
        self._refreshed, self._judge = True, None
        survey.forget(self._job)
        self._queue.extend(self._unfit)
        self._locate([each.host for each in self._queue], fresh=True)
        return True

    def _locate(self, hosts: list[str], *, fresh: bool) -> None:
        job = self._job
        networks = survey.networks_of(job, job.ports)
        if hosts and any(networks[entry.network_id].routed for entry in job.ports):
            self._physical.update(job.insist(job.network.physical_networks, hosts, fresh=fresh))

    def _fit(self, host: str) -> tuple[Spot | None, ...] | Unfit:
        if host not in self._physical:  # No agent tells us its segments: the bind decides.
            return (None,) * len(self._job.ports)
        if self._judge is None:
            needs = survey.needs(self._job, self._job.ports)
            self._judge = Judge(needs, survey.free(self._job, needs))
        return self._judge.fit(self._physical[host])

    def _changes_address(self, candidate: Candidate) -> bool:
        verdict = self._fit(candidate.host)
        return isinstance(verdict, Unfit) or any(spot and spot.subnet_ids for spot in verdict)


PAUSE = Candidate(host="")
"""From a source: its next candidates cost a call, so try those already given first."""


def named_hosts(
    job: Job, shortlist: Shortlist, hosts: Iterable[str], resources: Resources
) -> Iterator[Candidate]:
    """What the server would hold on each of these hosts."""
    wanted = replace(job.constraints, member_of=())
    for host in hosts:
        if not (resources or wanted.groups):
            if _exists(job, host):
                yield Candidate(host=host)
            else:
                shortlist.rule_out(host, _no_such_host(host))
        elif (root := job.insist(job.placement.host_provider, host)) is None:
            shortlist.rule_out(host, _no_such_host(host))
        elif found := job.insist(job.placement.candidates, resources, wanted, in_tree=root):
            yield replace(found[0], host=host)
            yield PAUSE
        else:
            # The wrong rack has no bandwidth on the port's segment either; name the real cause.
            shortlist.rule_out(host, shortlist.unfit(host) or lacks_resources(wanted))


def check_named(job: Job, hosts: Sequence[str]) -> None:
    """Refuse a list of hosts of which none exists, while that still costs no write."""
    if hosts and not any(_exists(job, host) for host in hosts):
        causes = [_no_such_host(host) for host in hosts]
        for host, cause in zip(hosts[:MAX_NOTED], causes, strict=False):
            job.note("rule-out", result=cause.code.value, host=host, detail=cause.message)
        raise constraints.refusal(causes, "")


def _exists(job: Job, host: str) -> bool:
    """Not every driver of Neutron's has agents, and not every caller's host has a provider."""
    return bool(
        job.nova_network
        or job.insist(job.network.physical_networks, [host])
        or job.insist(job.placement.host_provider, host)
        or job.insist(job.network.physical_networks, [host], fresh=True)
    )


def _no_such_host(host: str) -> PortError:
    return PortError(Code.CLAIM_REFUSED, f"there is no host {host}")


def _guarantees(wanted: Constraints) -> str:
    return f", and {wanted.reason}" if wanted.groups else ""


def lacks_resources(wanted: Constraints) -> PortError:
    reason = _guarantees(wanted)
    return PortError(Code.CLAIM_REFUSED, f"the resources that the server needs are taken{reason}")


def any_host(job: Job, resources: Resources) -> Iterator[Candidate]:
    """Placement's candidates: a first page under the constraints, then all that it has."""
    first = job.constraints, FIRST_PAGE
    # The second query finds hosts that the aggregates do not list yet, and the cause of a refusal.
    for wanted, limit in (first, (replace(job.constraints, member_of=()), None)):
        found = job.insist(job.placement.candidates, resources or {"VCPU": 1}, wanted, limit=limit)
        for candidate in found:
            yield candidate if resources else _without_probe(candidate)
        yield PAUSE


def _without_probe(candidate: Candidate) -> Candidate:
    """Drop the one VCPU that was asked for only to find compute hosts."""
    trimmed = {
        provider: {name: amount for name, amount in held.items() if name != "VCPU"}
        for provider, held in candidate.allocations.items()
    }
    return replace(candidate, allocations={key: held for key, held in trimmed.items() if held})
