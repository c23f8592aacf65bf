"""Bind or release a server's ports in the caller's own process, while the service is away.

These are the service's graphs, run without a ledger. The caller must be sure that the service has
stopped writing (see `rpc.awaited`), and must tell it of the result later, with `adopt`.
"""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from taskflow.flow import Flow

from flows import allocate, release
from flows.actions.operation import perform
from flows.model import Candidate, HandedPort, HandOff, Request, Stage, State, hand_off, markers
from flows.model.errors import Code, PortError
from flows.model.record import PortRecord
from flows.model.resources import Port
from flows.runtime.context import Run, Settings
from flows.runtime.gateways import Gateways, Network, Placement, System
from flows.runtime.scratch_ledger import ScratchLedger
from flows.scheduling.batches import Room
from orchestrator.compute import SiteWithoutLedger


@dataclass(frozen=True)
class Direct:
    network: Network
    placement: Placement
    system: System
    caller: str
    timeout: float

    def recall(self, request: Request, stage: Stage, owned: Mapping[str, bool]) -> HandOff:
        """The hand-off of a server that has been bound before. `owned` lists its ports in order."""
        run = self._start(request.server, ScratchLedger())
        found = run.retry.until_deadline(self.network.ports, list(owned))
        if missing := [port_id for port_id in owned if port_id not in found]:
            raise PortError(Code.PORT_NOT_FOUND, f"Port {', '.join(missing)} has been deleted.")
        ports = tuple(HandedPort(port=found[key], owned=value) for key, value in owned.items())
        return HandOff(
            request=request, caller=self.caller, state=State.PREPARED, stage=stage, ports=ports
        )

    def bind(self, given: HandOff, candidates: Sequence[Candidate]) -> HandOff:
        """As the service's `bind`. It claims each candidate, since a claim may have been lost."""
        unclaimed = [replace(each, claimed=False) for each in candidates]
        return self._perform(given, allocate.bind, candidates=unclaimed)

    def room_for(self, prepared: HandOff) -> Room:
        return Room(self._start(prepared.server, ScratchLedger(hand_off.recall(prepared))))

    def release(self, given: HandOff) -> HandOff:
        return self._perform(given, release.release, sighting=None)

    def delete_unused(self, server: str, project_id: str) -> None:
        """Delete the ports that a `prepare` has made for a boot that goes on without them."""
        run, marker = self._start(server, ScratchLedger()), markers.description(server)

        def attempt() -> None:
            for port in self.network.ports_marked(marker):
                if port.project_id == project_id and not port.device_id:
                    run.writes.send(self.network.delete_port, port)

        run.retry.a_few_times(attempt)

    def _perform(self, given: HandOff, graph: Callable[[], Flow], **inputs: Any) -> HandOff:
        record = hand_off.recall(given)
        run = self._start(given.server, ScratchLedger(record))
        now = run.retry.until_deadline(self.network.ports, [each.port.id for each in record.ports])

        def made_again(entry: PortRecord) -> Port | None:
            found = run.retry.until_deadline(
                self.network.port_with_mac, entry.network_id, entry.mac_address
            )
            return found if found and entry.owned and found.device_id == given.server else None

        def current(entry: PortRecord) -> PortRecord:
            port = now.get(entry.port.id) or made_again(entry) or entry.port
            # A bind, whole or interrupted, gives a port its device_id and its address together.
            from_a_bind = port.ip_allocation == "deferred" and port.device_id == given.server
            return replace(
                entry,
                seen=port,
                pinned=bool(port.fixed_ips)
                and not (from_a_bind and (entry.owned or not entry.port.fixed_ips)),
                named=bool(entry.port.dns_name and not entry.port.device_id),
            )

        ports = tuple(map(current, record.ports))
        run.unit.store_later(replace(record, ports=ports, stage=given.stage))
        return perform(run, graph, **inputs)

    def _start(self, server: str, ledger: ScratchLedger) -> Run:
        return Run.start(
            Gateways(self.network, self.placement, SiteWithoutLedger(), None),
            ledger,
            self.system,
            Settings(),
            operation_id=str(uuid.uuid4()),
            server=server,
            caller=self.caller,
            deadline=self.system.now() + self.timeout,
        )
