"""Wait for one server's move to end, and check its ports."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from flows.actions import readdressing
from flows.model.errors import Code, PortError
from flows.model.keepers import Change, Note
from flows.model.resources import Port
from orchestrator.clients.inventory import Inventory
from orchestrator.clients.servers import Server
from orchestrator.tools.draining.outcome import Outcome, Result, addresses
from orchestrator.tools.planning.guests import is_nic

POLL_SECONDS = 1.0
MOVE_SECONDS = 3600.0
PORT_SECONDS = 90.0  # For the agent to wire the ports, and for the sweep to end the move.
IN_ERROR = "ERROR"  # The reason for a server that Nova has put in that state.


class Arrivals:
    def __init__(self, cloud: Inventory) -> None:
        self._cloud, self.interrupted = cloud, threading.Event()

    def finish(
        self, planned: Outcome, before: Sequence[Port], changes: Sequence[Change]
    ) -> Outcome:
        """Confirm a cold migration if the ports are right, and else revert it."""
        key, servers = planned.server.id, self._cloud.servers
        if (server := self.at_rest(key)) is None:
            return replace(planned.unseen, result=Result.MOVED)
        stayed, problem = server.host and server.host == planned.server.host, ""
        if not (stayed or server.state == "error"):
            problem = self._await_ports(server, before, changes)
        last = next(servers.migrations(key), None) if server.state in ("resized", "error") else None
        if server.state == "resized" and last and last.kind == "migration":
            if last.status == "finished":
                servers.act(key, "revertResize" if problem else "confirmResize")
            server = self.at_rest(key, but="resized") or server
        if changes and server.state != "resized":
            self._until(lambda: not self.notes(key), PORT_SECONDS)
        now = replace(
            planned, new_host=server.host or None, new_addresses=addresses(self.ports(server))
        )
        see = f"see `portctl explain {key}`"
        # Nova sets ERROR even if only the scheduler refuses. A target would say "failed".
        if stayed and last and (last.kind, last.status) == ("evacuation", "error"):
            return now.stopped(Result.REFUSED, IN_ERROR, f"Nova did not evacuate it; {see}")
        if server.state == "error":
            return now.stopped(Result.FAILED, IN_ERROR, f"it is in ERROR; {see}")
        if problem:
            return now.stopped(Result.FAILED, "PORTS", problem)
        if stayed or server.state == "resized":
            return now.stopped(Result.REFUSED, "NOT_MOVED", f"Nova did not move it; {see}")
        return replace(now, result=Result.MOVED)

    def notes(self, key: str | None = None) -> list[Note]:
        """Those of the moves that the sweep has not ended. It ends a refused move too."""
        found = readdressing.find(self._cloud.network, key)
        return [each.note for each in found if each.note.in_use]

    def at_rest(self, key: str, but: str = "") -> Server | None:
        """Return the server when Nova has stopped working on it, or None if it is deleted."""
        servers, server = self._cloud.servers, None

        def rests() -> bool:
            nonlocal server
            server = servers.get(key)
            # An offload and an evacuation both end their task before they change the host.
            offloading = server and server.state == "shelved_offloaded" and server.host
            if server and (server.task or server.state == but or offloading):
                return False
            last = next(servers.migrations(key), None) if server else None
            if last and not last.ended and last.status != "finished":
                return last.idle_seconds > PORT_SECONDS
            return server == servers.get(key)

        if not self._until(rests, MOVE_SECONDS):
            raise PortError(Code.DEADLINE_EXCEEDED, "It is still moving. Drain again later.")
        return server

    def _await_ports(
        self, server: Server, before: Sequence[Port], changes: Sequence[Change]
    ) -> str:
        problem = ""

        def are_right() -> bool:
            nonlocal problem
            problem = next(iter(self._problems(server, before, changes)), "")
            return not problem

        self._until(are_right, PORT_SECONDS)
        return problem

    def _problems(
        self, server: Server, before: Sequence[Port], changes: Sequence[Change]
    ) -> Iterable[str]:
        neutron, ports = self._cloud.network, {each.id: each for each in self.ports(server)}
        leave = {key for each in changes for key in each.leave}
        reached = neutron.physical_networks([server.host]).get(server.host) if server.host else None
        networks = neutron.networks({each.network_id for each in ports.values()})
        for old in before:
            if (port := ports.get(old.id)) is None or (old.fixed_ips and not port.fixed_ips):
                yield f"port {old.id} or its address is gone"
            elif old.status == "ACTIVE" != port.status:
                yield f"port {old.id} was ACTIVE, and is now {port.status}"
        for port in ports.values():
            network = networks[port.network_id]
            own = [
                each for each in network.segments if each.id == network.segment_of(port.fixed_ips)
            ]
            if port.host != server.host or (server.host and not port.bound):
                yield f"port {port.id} is {port.vif_type} on {port.host or 'no host'}"
            if reached is not None and any(each.physical_network not in reached for each in own):
                yield f"the address of port {port.id} is not routed to {server.host}"
            if any(each.subnet_id in leave for each in port.fixed_ips):
                yield f"port {port.id} still has its old address"
        for keeper in readdressing.find(neutron, server.id) if changes else ():
            if keeper.note.floating:
                yield f"floating IP {keeper.note.floating[0]} has not followed"

    def ports(self, server: Server) -> list[Port]:
        found = self._cloud.network.ports_of(server.id)
        return sorted((port for port in found if is_nic(port, server)), key=lambda port: port.id)

    def _until(self, holds: Callable[[], bool], seconds: float) -> bool:
        """A service that is away for a moment does not end the wait. No answer is not a no."""
        until = time.monotonic() + seconds
        while True:
            late = time.monotonic() > until
            try:
                if (held := holds()) or late:
                    return held
            except PortError as error:
                if late or not error.retryable:
                    raise
            if self.interrupted.wait(POLL_SECONDS):
                raise PortError(Code.CANCELLED, "The command was interrupted.")
