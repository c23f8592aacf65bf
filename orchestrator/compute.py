"""The compute side: finish what the upgrade gate left undone, with the conductor's own tasks.

A compute has no ledger. It gives each port its device_id as it creates it, so that whatever a
crash leaves is found when the server is released.
"""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from flows import compute, engine, hand_off, legacy
from flows.gateways import Network, NovaNetwork, Pace, Placement
from flows.job import Job, Settings
from flows.model import Candidate, HandOff, Stage
from flows.record import Record
from flows.scratch import ScratchLedger
from orchestrator.clients.cloud import Cloud
from orchestrator.pace import RealPace
from orchestrator.policy import Facts, Policy


@dataclass(frozen=True)
class _ThisHost:
    """The `flows.gateways.Site` of a compute, which is past every gate and check of the project."""

    def stage(self, caller: str, *, resource_request: bool) -> tuple[Stage, str]:
        return Stage.BIND, ""

    def allows(self, rule: str, user: Facts, target: Facts) -> bool | None:
        return Policy().allows(rule, user, target)

    def project_exists(self, project_id: str) -> bool:
        return True

    def nova_has(self, server: str) -> bool:
        return False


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
    With the nova-network backend, give its gateway; the conductor then needs no word.
    """
    placed = given.placed or Candidate(host=host or "")
    target = replace(placed, host=host or placed.host, profiles=dict(profiles or {}), claimed=True)
    return finish_with(
        cloud.network(request_id, user_token),
        cloud.placement(request_id),
        RealPace(),
        given,
        target,
        timeout,
        nova_network,
    )


def finish_with(
    network: Network,
    placement: Placement,
    pace: Pace,
    given: HandOff,
    target: Candidate,
    timeout: float,
    nova_network: NovaNetwork | None = None,
) -> HandOff:
    record, graph = hand_off.recall(given), compute.finish
    if nova_network:
        record, graph = Record(request=given.request, caller=given.caller), legacy.finish
    job = Job(
        id=str(uuid.uuid4()),
        server=given.server,
        caller=given.caller,
        network=network,
        placement=placement,
        site=_ThisHost(),
        ledger=ScratchLedger(record),
        pace=pace,
        deadline=pace.now() + timeout,
        settings=Settings(),
        on_compute=True,
        nova_network=nova_network,
    )
    if error := engine.run(job, lambda job: graph(job, given, target)):
        raise error
    return replace(
        hand_off.describe(job.record, job.networks), state=given.state, stage=given.stage
    )
