"""Turn the ports' segments and resource requests into what a scheduler must ask Placement."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from flows.model import Constraints
from flows.model.errors import Code, PortError
from flows.model.record import PortKeys, PortRecord
from flows.model.resources import Net, ResourceRequest
from flows.runtime.context import Run
from flows.scheduling import bandwidth, fitness
from flows.scheduling.needs import usable_segments, with_free_addresses
from flows.scheduling.segments import Need, SegmentMatcher, Unfit, misplaced, pools

MAX_AGGREGATES = 100  # More would take a query past the 8 KB that web servers accept.
MAX_NOTED = 100


def gather(run: Run, ports: PortKeys, *, aggregates: bool) -> Constraints:
    """Return the constraints of these ports.

    Without `aggregates` they hold only the resource requests, which every claim needs.
    """
    entries = run.unit.entries(ports)
    needs, allowed = usable_segments(run, entries)
    requests = [
        _resource_request(run, entry, need.network, segment_ids, index)
        for index, (entry, need, segment_ids) in enumerate(
            zip(entries, needs, allowed, strict=True)
        )
    ]
    routed = [segment_ids for segment_ids in allowed if segment_ids is not None]
    if aggregates:
        _note_ruled_out(run, needs, allowed)
    return Constraints(
        member_of=_member_of(run, routed) if aggregates else (),
        groups=tuple(group for request in requests for group in request.groups),
        same_subtree=tuple(request.same_subtree for request in requests if request.same_subtree),
        reason=_reason(needs, requests),
        vnic_types=tuple(sorted({entry.seen.vnic_type for entry in entries if entry.seen})),
    )


def _note_ruled_out(run: Run, needs: Sequence[Need], allowed: Sequence[set[str] | None]) -> None:
    """Note in the history why each segment is ruled out.

    Its hosts will never be candidates, so no later step could give the reason.
    """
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
        run.unit.note(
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


def for_another_scheduler(run: Run, ports: PortKeys) -> Constraints:
    """Do as `gather`, and also name the hosts to exclude where aggregates cannot express that."""
    fresh = bool(run.record.move or run.record.failed_hosts)
    return fitness.without_unfit_hosts(run, ports, _for_segments(run, ports), fresh=fresh)


def _for_segments(run: Run, ports: PortKeys) -> Constraints:
    constraints = gather(run, ports, aggregates=True)
    needs, allowed = usable_segments(run, run.unit.entries(ports))
    reach = [
        _physical_networks(need.network, segment_ids)
        for need, segment_ids in zip(needs, allowed, strict=True)
        if segment_ids is not None
    ]
    # A port that must keep addresses on two segments needs a host that reaches both.
    on_two = any(
        misplaced(need.subnets, segment_ids, None)
        for need, segment_ids in zip(needs, allowed, strict=True)
        if not need.flexible
    )
    if not reach or (
        len(constraints.member_of) == len(reach) and set.intersection(*reach) and not on_two
    ):
        return constraints
    suitable, unfit = _judge_hosts(run, ports, fresh=False)
    if unfit and not suitable:
        return replace(_for_segments_by_name(run, ports), suitable_hosts=None)
    return replace(constraints, excluded_hosts=tuple(sorted(unfit)))


def by_name(run: Run, ports: PortKeys) -> Constraints:
    """Return constraints that name hosts instead of aggregates, and rest on no cached fact.

    Neutron stops filling a segment's aggregate at the first host that is not one of Nova's
    computes, so an aggregate can lack any of its hosts.
    """
    return fitness.without_unfit_hosts(run, ports, _for_segments_by_name(run, ports), fresh=True)


def _for_segments_by_name(run: Run, ports: PortKeys) -> Constraints:
    run.reads.refresh()
    constraints = gather(run, ports, aggregates=False)
    needs, _ = usable_segments(run, run.unit.entries(ports))
    if not any(need.network.routed for need in needs):
        return constraints
    suitable, unfit = _judge_hosts(run, ports, fresh=True)
    if unfit and not suitable:
        raise refusal(list(unfit.values()), constraints.reason)
    return replace(
        constraints, excluded_hosts=tuple(sorted(unfit)), suitable_hosts=tuple(sorted(suitable))
    )


def _judge_hosts(run: Run, ports: PortKeys, *, fresh: bool) -> tuple[set[str], dict[str, Unfit]]:
    """Of all hosts that have an agent, return those that suit, and why the others do not."""
    matcher = SegmentMatcher(*with_free_addresses(run, run.unit.entries(ports)))
    hosts = run.retry.until_deadline(run.network.physical_networks, None, fresh=fresh)
    verdicts = {host: matcher.fit(names) for host, names in hosts.items()}
    unfit = {host: each for host, each in verdicts.items() if isinstance(each, Unfit)}
    return hosts.keys() - unfit.keys(), unfit


def refusal(causes: Sequence[PortError], otherwise: str) -> PortError:
    """Build one error for the tenant from the reasons why each host was ruled out."""
    # It is normal that a network does not reach every host, so any other cause is preferred.
    relevant = [cause for cause in causes if cause.code is not Code.SEGMENT_UNREACHABLE] or causes
    reasons = list(dict.fromkeys(cause.message for cause in relevant))[:3]
    full = bool(relevant) and all(cause.code is Code.SEGMENT_EXHAUSTED for cause in relevant)
    return PortError(
        Code.NO_FREE_ADDRESS if full else Code.NO_VALID_HOST,
        f"No valid host was found: {'; '.join(reasons) or otherwise}.",
    )


def guarantees(wanted: Constraints) -> str:
    """Return the words to add to a refusal if a port has a resource request."""
    return f", and {wanted.reason}" if wanted.groups else ""


def lacks_resources(wanted: Constraints) -> PortError:
    reason = guarantees(wanted)
    return PortError(
        Code.CLAIM_REFUSED, f"the resources that the server needs are not free{reason}"
    )


def _member_of(run: Run, routed: Sequence[set[str]]) -> tuple[tuple[str, ...], ...]:
    member_of, budget = [], MAX_AGGREGATES
    for segment_ids in routed:
        if len(segment_ids) > budget:
            continue
        found = run.system.map(
            lambda segment: run.retry.until_deadline(run.placement.segment_aggregate, segment),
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
    run: Run, entry: PortRecord, network: Net, segment_ids: set[str] | None, index: int
) -> ResourceRequest:
    if entry.seen:
        request = entry.seen.resource_request
    elif network.qos_policy_id:  # A dry run, which has made no port.
        groups = tuple(
            replace(group, id=f"nic{index}-{number}")
            for number, group in enumerate(
                run.retry.until_deadline(run.network.expected_request, network, fresh=True).groups
            )
        )
        request = ResourceRequest(groups=groups, same_subtree=tuple(each.id for each in groups))
    else:
        request = ResourceRequest()
    if segment_ids is None or not request.groups:
        return request
    usable = _physical_networks(network, segment_ids)
    return replace(
        request, groups=tuple(bandwidth.on_any_of(run, group, usable) for group in request.groups)
    )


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
