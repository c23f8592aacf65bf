"""Turn the ports' segments and resource requests into what a scheduler must ask Placement."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from flows import survey
from flows.errors import Code, PortError
from flows.facts import Net, RequestGroup, ResourceRequest
from flows.job import Job
from flows.model import Constraints
from flows.record import PortRecord
from flows.segments import Judge, Need, Unfit, pools
from flows.traits import PHYSNET_TRAIT, physnet_trait

MAX_AGGREGATES = 100  # More would take a query past the 8 KB that web servers accept.
MAX_NOTED = 100


def gather(job: Job, *, aggregates: bool) -> Constraints:
    """Without `aggregates` only the resource requests, which no host can be claimed without."""
    entries = job.ports
    needs, allowed = survey.usable(job, entries)
    requests = [
        _resource_request(job, entry, need.network, segment_ids, index)
        for index, (entry, need, segment_ids) in enumerate(
            zip(entries, needs, allowed, strict=True)
        )
    ]
    routed = [segment_ids for segment_ids in allowed if segment_ids is not None]
    if aggregates:
        _note_ruled_out(job, needs, allowed)
    return Constraints(
        member_of=_member_of(job, routed) if aggregates else (),
        groups=tuple(group for request in requests for group in request.groups),
        same_subtree=tuple(request.same_subtree for request in requests if request.same_subtree),
        reason=_reason(needs, requests),
    )


def _note_ruled_out(job: Job, needs: Sequence[Need], allowed: Sequence[set[str] | None]) -> None:
    """No host of these segments will be a candidate, so no later step could say why."""
    causes: dict[tuple[str, str], Unfit] = {}
    for need, segment_ids in zip(needs, allowed, strict=True):
        network = need.network
        if need.flexible:
            served = pools(network)
            for each in (each.id for each in network.segments):
                if each not in (segment_ids or ()):
                    code = Code.SEGMENT_EXHAUSTED if each in served else Code.SEGMENT_UNREACHABLE
                    causes[network.id, each] = Unfit(code, need, each)
        elif need.segment_id and len(network.segments) > 1:
            causes[network.id, need.segment_id] = Unfit(Code.SEGMENT_PINNED, need, need.segment_id)
    for (network_id, segment_id), cause in itertools.islice(causes.items(), MAX_NOTED):
        job.note(
            "rule-out",
            result=cause.code.value,
            network=network_id,
            segment=segment_id,
            detail=(
                "every other segment: the address is routed only on this one"
                if cause.code is Code.SEGMENT_PINNED
                else cause.message
            ),
        )


def for_another_scheduler(job: Job) -> Constraints:
    """As `gather`, and where aggregates fall short, the hosts to leave out by name."""
    constraints = gather(job, aggregates=True)
    needs, allowed = survey.usable(job, job.ports)
    reach = [
        _physical_networks(need.network, segment_ids)
        for need, segment_ids in zip(needs, allowed, strict=True)
        if segment_ids is not None
    ]
    if not reach or (len(constraints.member_of) == len(reach) and set.intersection(*reach)):
        return constraints
    judge = Judge(needs, survey.free(job, needs))
    for fresh in (False, True):
        hosts = job.insist(job.network.physical_networks, None, fresh=fresh)
        verdicts = {host: judge.fit(names) for host, names in hosts.items()}
        unfit = {host: each for host, each in verdicts.items() if isinstance(each, Unfit)}
        if len(unfit) < len(hosts) or not hosts:
            return replace(constraints, excluded_hosts=tuple(sorted(unfit)))
    raise refusal(list(unfit.values()), constraints.reason)


def refusal(causes: Sequence[PortError], otherwise: str) -> PortError:
    """One error for the tenant, from the reasons why each host would not do."""
    # That a network does not reach every host is normal, so it is the last thing worth saying.
    telling = [cause for cause in causes if cause.code is not Code.SEGMENT_UNREACHABLE] or causes
    reasons = list(dict.fromkeys(cause.message for cause in telling))[:3]
    full = bool(telling) and all(cause.code is Code.SEGMENT_EXHAUSTED for cause in telling)
    return PortError(
        Code.NO_FREE_ADDRESS if full else Code.NO_VALID_HOST,
        f"No valid host was found: {'; '.join(reasons) or otherwise}.",
    )


def _member_of(job: Job, routed: Sequence[set[str]]) -> tuple[tuple[str, ...], ...]:
    member_of, budget = [], MAX_AGGREGATES
    for segment_ids in routed:
        if len(segment_ids) > budget:
            continue
        found = job.pace.map(
            lambda segment: job.insist(job.placement.segment_aggregate, segment),
            sorted(segment_ids),
        )
        # A list that lacked one segment would wrongly rule out that segment's hosts.
        if all(found):
            member_of.append(tuple(filter(None, found)))
            budget -= len(found)
    return tuple(member_of)


def _physical_networks(network: Net, segment_ids: set[str]) -> set[str]:
    return {
        segment.physical_network or "" for segment in network.segments if segment.id in segment_ids
    }


def _resource_request(
    job: Job, entry: PortRecord, network: Net, segment_ids: set[str] | None, index: int
) -> ResourceRequest:
    if entry.seen:
        request = entry.seen.resource_request
    elif network.qos_policy_id:  # A dry run, which has made no port.
        groups = tuple(
            replace(group, id=f"nic{index}-{number}")
            for number, group in enumerate(job.insist(job.network.expected_request, network).groups)
        )
        request = ResourceRequest(groups=groups, same_subtree=tuple(each.id for each in groups))
    else:
        request = ResourceRequest()
    if segment_ids is None or not request.groups:
        return request
    traits = {physnet_trait(name) for name in _physical_networks(network, segment_ids)}
    return replace(request, groups=tuple(_on(job, group, traits) for group in request.groups))


def _on(job: Job, group: RequestGroup, traits: set[str]) -> RequestGroup:
    """Neutron names the physical network of a network's first segment; ask for the usable ones."""
    rest = tuple(trait for trait in group.required if not trait.startswith(PHYSNET_TRAIT))
    if rest == group.required:
        return group
    if len(traits) == 1:
        return replace(group, required=(*rest, *traits))
    # Nova's request groups cannot say "any of these", so forbid the others.
    others = job.insist(job.placement.physnet_traits) - traits
    return replace(group, required=rest, forbidden=tuple(sorted(others)))


def _reason(needs: Sequence[Need], requests: Sequence[ResourceRequest]) -> str:
    demands = []
    for need, request in zip(needs, requests, strict=True):
        if need.flexible:
            demands.append(f"a free address on network {need.network.label}")
        elif need.network.routed:
            port = f" of port {need.port_id}" if need.port_id else ""
            demands.append(f"a route to the address{port} on network {need.network.label}")
        if request.groups:
            demands.append(
                f"its guaranteed bandwidth or packet rate on network {need.network.label}"
            )
    if not demands:
        return ""
    return "the server can only run where it has " + " and ".join(dict.fromkeys(demands))
