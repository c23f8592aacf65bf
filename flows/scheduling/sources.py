"""Where candidates come from: the caller, the hosts that it names, or all of Placement's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from flows.model import Candidate, Constraints, Stage
from flows.model.errors import Code, PortError
from flows.model.record import PortKeys
from flows.model.resources import Resources
from flows.runtime.context import Run
from flows.scheduling import fitness
from flows.scheduling.constraints import lacks_resources, refusal
from flows.scheduling.shortlist import MAX_NOTED, PAUSE, Shortlist

FIRST_PAGE = 200  # The size of the first query. More are read only if none of these can serve.


def shortlist(
    run: Run, ports: PortKeys, offered: Sequence[Candidate] | None, constraints: Constraints
) -> Shortlist:
    """The hosts for a boot or a move, without those that have failed and without the source."""
    record = run.record
    wanted = record.move or record.request
    skip = {*(record.move or record).failed_hosts, *fitness.unfit_for_subports(run, ports)}
    if record.move and record.placed:
        skip.add(record.placed.host)

    def source(listed: Shortlist) -> Iterator[Candidate]:
        # An attempt that a crash interrupted may still hold a claim, so try its host first.
        if run.unit.continuing and record.aim:
            yield record.aim
            yield PAUSE
        if offered is not None:
            yield from offered
        elif wanted.hosts:
            hosts = (host for host in wanted.hosts if host not in skip)
            yield from named_hosts(run, listed, hosts, wanted.resources, constraints)
        else:
            yield from any_host(run, listed, wanted.resources, constraints)

    we_choose = offered is None and not wanted.hosts
    return Shortlist(
        run,
        ports,
        source,
        constraints=constraints,
        skip=skip,
        keep_addresses=we_choose and bool(record.failed_hosts),
        assume_room=offered is not None and _has_just_counted(run, ports),
        max_attempts=run.settings.max_attempts if we_choose else None,
    )


def _has_just_counted(run: Run, ports: PortKeys) -> bool:
    """Whether the first host may be tried without counting the free addresses again.

    `prepare` has ruled out the full segments, and Neutron picks the subnet of a port's first bind.
    The servers of a batch were all scheduled on one count, so they need another.
    """
    record = run.record
    return (
        record.stage is Stage.BIND
        and record.request.batch_size == 1
        and not record.move
        and not any(
            entry.touched
            or entry.port.host
            or (entry.port.ip_allocation == "deferred" and entry.port.fixed_ips)
            for entry in run.unit.entries(ports)
        )
    )


def has_untried_hosts(run: Run) -> bool:
    """Placement lists no host that is full, so ask Neutron whether there are more."""
    record = run.record
    if record.request.hosts or record.caller_schedules or run.nova_network:
        return False
    try:
        hosts = run.retry.a_few_times(run.network.physical_networks, None, fresh=True)
    except PortError:
        return True
    return bool(hosts.keys() - set(record.failed_hosts))


def named_hosts(
    run: Run,
    listed: Shortlist,
    hosts: Iterable[str],
    resources: Resources,
    constraints: Constraints,
) -> Iterator[Candidate]:
    """Yield a candidate for each of these hosts that has the resources for the server."""
    wanted = replace(constraints, member_of=())
    for host in hosts:
        if not (resources or wanted.groups):
            if _exists(run, host):
                yield Candidate(host=host)
            else:
                listed.rule_out(host, _no_such_host(host))
        elif isinstance(found := _candidate_on(run, host, resources, wanted), Candidate):
            yield found
            yield PAUSE
        else:
            # A host on the wrong segment also lacks the bandwidth. Report the segment first.
            listed.rule_out(host, listed.unfit(host) or found)


def _candidate_on(
    run: Run, host: str, resources: Resources, wanted: Constraints
) -> Candidate | PortError:
    ask, root = run.retry.until_deadline, None
    for fresh in (False, True):  # A host that was registered again has a new provider.
        tried, root = root, ask(run.placement.host_provider, host, fresh=fresh)
        if root is None:
            return _no_such_host(host)
        if root != tried and (
            found := ask(run.placement.candidates, resources, wanted, in_tree=root)
        ):
            return replace(found[0], host=host)
    return lacks_resources(
        wanted if _fits_without_ports(run, resources, wanted, root) else Constraints()
    )


def _fits_without_ports(
    run: Run, resources: Resources, wanted: Constraints, root: str | None = None
) -> bool:
    """Whether a host would have room, if the ports had no resource request."""
    return not (resources and wanted.groups) or bool(
        run.retry.until_deadline(
            run.placement.candidates, resources, Constraints(), in_tree=root, limit=1
        )
    )


def check_named(run: Run, hosts: Sequence[str]) -> None:
    """Refuse the request, before anything is written, if none of these hosts exists."""
    if hosts and not any(_exists(run, host) for host in hosts):
        causes = [_no_such_host(host) for host in hosts]
        for host, cause in zip(hosts[:MAX_NOTED], causes, strict=False):
            run.unit.note("rule-out", result=cause.code.value, host=host, detail=cause.message)
        raise refusal(causes, "")


def _exists(run: Run, host: str) -> bool:
    """Ask both services: some Neutron drivers have no agents, and some hosts have no provider."""
    return bool(
        run.nova_network
        or run.retry.until_deadline(run.network.physical_networks, [host])
        or run.retry.until_deadline(run.placement.host_provider, host)
        or run.retry.until_deadline(run.network.physical_networks, [host], fresh=True)
    )


def _no_such_host(host: str) -> PortError:
    return PortError(Code.CLAIM_REFUSED, f"there is no host {host}")


def any_host(
    run: Run, listed: Shortlist, resources: Resources, constraints: Constraints
) -> Iterator[Candidate]:
    """Placement's candidates: a first page under the constraints, then all that it has."""
    first = constraints, FIRST_PAGE
    # The second query finds hosts that the aggregates do not list yet, and the cause of a refusal.
    for wanted, limit in (first, (replace(constraints, member_of=()), None)):
        found = run.retry.until_deadline(
            run.placement.candidates, resources or {"VCPU": 1}, wanted, limit=limit
        )
        for candidate in found:
            yield candidate if resources else _without_probe(candidate)
        yield PAUSE
    if not (found or _fits_without_ports(run, resources, constraints)):
        listed.blame_no_port()


def _without_probe(candidate: Candidate) -> Candidate:
    """Drop the one VCPU that was asked for only to find compute hosts."""
    trimmed = {
        provider: {name: amount for name, amount in held.items() if name != "VCPU"}
        for provider, held in candidate.allocations.items()
    }
    return replace(candidate, allocations={key: held for key, held in trimmed.items() if held})
