"""Say what a port has, or why it has no address."""

import shlex
import time
from collections.abc import Sequence

from flows.model import Step
from flows.model.errors import Code
from flows.model.resources import Net, Port
from flows.scheduling import segments
from flows.scheduling.segments import Free, Need, SegmentMatcher, Unfit
from orchestrator.clients.inventory import Inventory

NO_ADDRESS = "NO_ADDRESS"
DEFERRED = "DEFERRED"


def diagnose(cloud: Inventory, port: Port) -> Step:
    network = cloud.network.networks([port.network_id], fresh=True)[port.network_id]
    result, detail = _with_address(port) if port.fixed_ips else _without(cloud, port, network)
    return Step(
        at=time.time(),
        name="end",
        result=result,
        host=port.host or None,
        port=port.id,
        network=network.id,
        segment=network.segment_of(port.fixed_ips),
        addresses=tuple(each.ip_address for each in port.fixed_ips),
        detail=detail,
    )


def _with_address(port: Port) -> tuple[str, str]:
    has = f"The port has {', '.join(each.ip_address for each in port.fixed_ips)}"
    if not port.admin_state_up:
        return "PORT_DISABLED", f"{has}, but it is administratively down."
    if port.bound:
        return "ok", f"{has}, and is bound on {port.host}. Its status is {port.status}."
    if port.vif_type == "binding_failed":
        return Code.BINDING_FAILED.value, f"{has}, but Neutron could not bind it on {port.host}."
    return "ok", f"{has}, and is not bound."


def _without(cloud: Inventory, port: Port, network: Net) -> tuple[str, str]:
    if port.ip_allocation == "none":
        return NO_ADDRESS, "The port was created with an empty list of addresses."
    if not network.subnets:
        return NO_ADDRESS, f"Network {network.label} has no subnet."
    owner = port.device_owner or None
    if not (pools := segments.pools(network, owner)):
        return NO_ADDRESS, f"Every subnet has service types, and none is {owner or 'compute:*'}."
    free = cloud.network.free_addresses([network.id])
    full = {key for key, sets in pools.items() if not segments.room(sets, free)}
    if full == pools.keys():
        return Code.NO_FREE_ADDRESS.value, f"Network {network.label} has no free address."
    if not network.routed:
        return NO_ADDRESS, _advice(port, [each[0].id for each in pools[network.id]])
    if port.host:
        return _on_host(cloud, port, network, free)
    if port.ip_allocation != "deferred":
        return NO_ADDRESS, _advice(port, [])
    names = ", ".join(sorted(each.label or each.id for each in network.segments if each.id in full))
    return DEFERRED, (
        "The network is routed, so the port gets an address when it gets a host. It has no host."
        + (f" These segments are full: {names}." if names else "")
    )


def _on_host(cloud: Inventory, port: Port, network: Net, free: Free) -> tuple[str, str]:
    agents = cloud.ports.agents(port.host).get(port.host)
    if agents is None:
        return Code.SEGMENT_UNREACHABLE.value, f"No agent maps {port.host} to a segment."
    matcher = SegmentMatcher([Need(network=network)], free)
    verdict = matcher.fit(agents.mapped, port.device_owner or None)
    if not isinstance(verdict, Unfit):
        return NO_ADDRESS, _advice(
            port, [key for each in verdict if each for key in each.subnet_ids]
        )
    segment = next((each for each in network.segments if each.id == verdict.segment_id), None)
    if segment is None:
        return verdict.code.value, f"Host {port.host} is on no segment of the network."
    lack = "free address" if verdict.code is Code.SEGMENT_EXHAUSTED else "subnet for this port"
    name = segment.label or segment.id
    return verdict.code.value, f"Segment {name} of host {port.host} has no {lack}."


def _advice(port: Port, subnets: Sequence[str]) -> str:
    cause = (
        "An address is free now, but Neutron does not give it by itself. The port's addresses "
        "were removed, or it had none to get at the time."
    )
    options = [word for each in subnets for word in ("--fixed-ip", f"subnet={each}")]
    command = shlex.join(["openstack", "port", "set", *options, port.id])
    return f"{cause} To give it one, run `{command}`." if subnets else cause
