"""The compute side: it does the work that the stage left to it, with the conductor's tasks.

A compute has no ledger. Each port names its server from the moment it is created, so the release
of the server finds any port that a crash left behind.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from flows import compute
from flows.model import Candidate, HandOff, Stage, hand_off
from flows.model.record import Record
from flows.nova_network import graphs
from flows.operation import perform
from flows.runtime.context import Run
from flows.runtime.gateways import Network, NovaNetwork, Placement, System
from flows.runtime.scratch_ledger import ScratchLedger
from orchestrator.clients.cloud import Cloud
from orchestrator.system import RealSystem


def finish(
    cloud: Cloud,
    given: HandOff,
    *,
    host: str | None = None,
    profiles: Mapping[str, dict[str, Any]] | None = None,
    request_id: str | None = None,
    user_token: str | None = None,
    timeout: float = 60.0,
    nova_network: NovaNetwork | None = None,
) -> HandOff:
    """Return the hand-off with every port bound on this host, as Neutron has it now.

    `host` is the name that Neutron knows, if that is not the hand-off's. `profiles` has the PCI
    details of each SR-IOV port. Raises `PortError` if a port cannot be bound, or has been deleted,
    taken or rebound. After stage `compute`, tell the conductor of the new ports with `follow`.
    With the nova-network backend, give its gateway; the conductor then needs no `follow`.
    """
    placed = given.placed or Candidate(host=host or "")
    target = replace(placed, host=host or placed.host, profiles=dict(profiles or {}), claimed=True)
    return finish_with(
        cloud.network(request_id, user_token),
        cloud.placement(request_id),
        RealSystem(),
        given,
        target,
        timeout,
        nova_network,
    )


def finish_with(
    network: Network,
    placement: Placement,
    system: System,
    given: HandOff,
    target: Candidate,
    timeout: float,
    nova_network: NovaNetwork | None = None,
) -> HandOff:
    record, graph = hand_off.recall(given), compute.bind_ports
    if nova_network:
        record, graph = Record(request=given.request, caller=given.caller), graphs.finish
    elif given.stage is Stage.COMPUTE and not given.ports:
        graph = compute.create_and_bind_ports
    if given.move_target and given.move_target.host == target.host:
        target = replace(given.move_target, profiles=target.profiles, claimed=True)
    run = Run.alone(
        network,
        placement,
        system,
        server=given.server,
        caller=given.caller,
        seconds=timeout,
        memory=ScratchLedger(record),
        nova_network=nova_network,
    )
    done = perform(run, graph, hand_off=given, target=target)
    return replace(done, state=given.state, stage=given.stage)
