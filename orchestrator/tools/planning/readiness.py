"""Check whether a segment is ready for servers. Only the probe changes anything."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from flows.model.enums import StrEnum
from flows.model.errors import Code, PortError
from flows.model.resources import Net, Segment
from orchestrator.clients.inventory import Inventory
from orchestrator.tools.planning import addresses, lookup
from orchestrator.tools.planning.lookup import Host

NOT_THE_SEGMENTS_FAULT = (
    Code.UNAVAILABLE,
    Code.CREDENTIALS_REFUSED,
    Code.OVER_QUOTA,
    Code.REJECTED,
)


class Result(StrEnum):
    OK = "ok"
    WARN = "warn"
    FAIL = "FAIL"
    SKIP = "skip"


@dataclass(frozen=True)
class Check:
    name: str
    result: Result
    detail: str
    host: str | None = None


def check(cloud: Inventory, network: str, segment: str, *, bind: bool = False) -> list[Check]:
    hosts = lookup.hosts(cloud).values()
    net = lookup.network(cloud, network)
    found = lookup.only_segment(segment, lookup.segments(cloud, segment, network_id=net.id))
    mapped = [host for host in hosts if found.physical_network in host.physical_networks]
    usage = cloud.ports.usage([net.id])
    ipv4 = [
        (usage.get(subnet.id, addresses.EMPTY).total, subnet)
        for subnet in net.subnets
        if subnet.segment_id == found.id and subnet.ip_version == 4
    ]
    # In Placement's inventory, Neutron includes the gateway's address and marks it as reserved.
    pooled = sum(size + bool(subnet.gateway_ip) for size, subnet in ipv4 if size)
    count = addresses.by_segment(net, usage).get(found.id, addresses.EMPTY)
    if count is None:
        subnet = Check("subnet", Result.OK, "the segment has only SLAAC addresses")
    elif count.free:
        subnet = Check("subnet", Result.OK, f"{count.free} of {count.total} addresses are free")
    elif count.total:
        subnet = Check("subnet", Result.FAIL, f"all {count.total} addresses are in use")
    else:
        subnet = Check("subnet", Result.FAIL, "no subnet has an allocation pool for servers")
    checks = [subnet, _mapped(found, mapped, lookup.unmapped(cloud, found, mapped))]
    if pooled:
        checks += [_aggregate(cloud, found, mapped, hosts), _inventory(cloud, found, pooled)]
    else:
        why = "Neutron reports a segment to Placement only if it has an IPv4 allocation pool"
        checks += [Check(name, Result.SKIP, why) for name in ("aggregate", "inventory")]
    if not bind:
        return [*checks, Check("bind", Result.SKIP, "give --probe to bind a port on each host")]
    if subnet.result is Result.FAIL or not mapped:
        return [*checks, Check("bind", Result.SKIP, "the probe needs a free address and a host")]
    return [*checks, *_binds(cloud, net, found, mapped)]


def _names(hosts: Sequence[Host]) -> str:
    return ", ".join(host.name for host in hosts)


def _agent_is_up(host: Host, segment: Segment) -> bool:
    return bool(host.agents and segment.physical_network in host.agents.live)


def _mapped(segment: Segment, mapped: Sequence[Host], lost: Sequence[Host]) -> Check:
    name, physnet = "hosts-mapped", segment.physical_network
    if not mapped:
        return Check(name, Result.FAIL, f"no compute host's agent maps {physnet or 'the segment'}")
    if lost:
        detail = (
            f"Neutron seems to have dropped the mapping of {_names(lost)} to {physnet}. It does so "
            "when another agent there, such as SR-IOV's, first reports. If --probe fails there, "
            "delete the switch agent with `openstack network agent delete`, and restart it."
        )
        return Check(name, Result.FAIL, detail)
    remedies = [
        host.remedy or f"start the network agent on {host.name}"
        for host in mapped
        if host.remedy or not _agent_is_up(host, segment)
    ]
    if not remedies:
        return Check(name, Result.OK, _names(mapped))
    up = len(mapped) - len(remedies)
    detail = f"{up} of {len(mapped)} hosts on {physnet} are up: {'; '.join(remedies)}"
    return Check(name, Result.WARN if up else Result.FAIL, detail)


def _aggregate(
    cloud: Inventory, segment: Segment, mapped: Sequence[Host], hosts: Collection[Host]
) -> Check:
    aggregate = cloud.placement.segment_aggregate(segment.id, fresh=True)
    if aggregate is None:
        return Check("aggregate", Result.FAIL, "Placement has no aggregate for the segment")
    roots = cloud.providers.providers(member_of=aggregate)
    members = [host for host in hosts if host.is_among(roots)]
    missing = [host for host in mapped if host not in members]
    extra = [host for host in members if host not in mapped]
    # A stopped OVN controller leaves the aggregate at once, and its agent's mappings go later.
    stopped = [host for host in missing if not _agent_is_up(host, segment)]
    stopped += [host for host in extra if host.agents == lookup.NO_AGENT]
    problems = []
    if missing := [host for host in missing if host not in stopped]:
        problems.append(f"lacks {_names(missing)}")
    if extra := [host for host in extra if host not in stopped]:
        problems.append(f"has {_names(extra)}, where no agent maps {segment.physical_network}")
    if problems or not members:
        detail = " and ".join(problems) or "has no host"
        return Check("aggregate", Result.FAIL, f"aggregate {aggregate} {detail}")
    if stopped:
        detail = f"has {_names(members)}; start the network agent on {_names(stopped)}"
        return Check("aggregate", Result.WARN, f"aggregate {aggregate} {detail}")
    return Check("aggregate", Result.OK, _names(members))


def _inventory(cloud: Inventory, segment: Segment, expected: int) -> Check:
    total = cloud.providers.totals(segment.id).get("IPV4_ADDRESS")
    if total is None:
        return Check("inventory", Result.FAIL, "Placement has no IPV4_ADDRESS for the segment")
    # Nothing is allocated from this inventory, so a wrong total cannot stop a boot.
    if total != expected:
        return Check("inventory", Result.WARN, f"IPV4_ADDRESS is {total}, not {expected}")
    return Check("inventory", Result.OK, f"IPV4_ADDRESS is {total}")


def _binds(cloud: Inventory, net: Net, segment: Segment, hosts: Sequence[Host]) -> Iterator[Check]:
    for host in hosts:  # Probe one host at a time, so that one free address is enough.
        if not _agent_is_up(host, segment):
            yield Check("bind", Result.SKIP, "its network agent is down", host.name)
            continue
        try:
            got = _probe(cloud, net, segment, host.name)
        except PortError as error:
            if error.code in NOT_THE_SEGMENTS_FAULT:
                raise
            detail = f"{error.code.value}: {error.detail or error.message}"
            yield Check("bind", Result.FAIL, detail, host.name)
        else:
            yield Check("bind", Result.OK, got, host.name)


def _probe(cloud: Inventory, network: Net, segment: Segment, host: str) -> str:
    from flows import probe  # TaskFlow is slow to import.
    from flows.runtime import engine

    run = cloud.run("probe", "portctl", unattended=False)
    inputs = {"run": run, "network": network, "segment": segment, "host": host}
    return str(engine.execute(probe.probe(), inputs, "result"))
