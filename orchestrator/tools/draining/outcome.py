"""What has become of one server, or would."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from flows.model.enums import StrEnum
from flows.model.resources import Port
from orchestrator.clients.servers import Server
from orchestrator.tools.planning.methods import Blocker, Method


class Result(StrEnum):
    PLANNED = "planned"
    BLOCKED = "blocked"
    MOVED = "moved"
    REFUSED = "refused"  # The server is where it was, and is unharmed.
    FAILED = "failed"  # No more moves are started.
    SKIPPED = "skipped"


@dataclass(frozen=True, kw_only=True)
class Outcome:
    server: Server  # As it was before the move.
    result: Result
    method: Method | None = None
    new_host: str | None = None
    old_addresses: Sequence[str] = ()
    new_addresses: Sequence[str] = ()  # In a plan, a subnet stands for an address in it.
    blockers: Sequence[Blocker] = ()

    def stopped(self, result: Result, reason: str, fix: str) -> "Outcome":
        return replace(self, result=result, blockers=[Blocker(reason, fix)])

    @property
    def unseen(self) -> "Outcome":
        """Without the new host and addresses, which were only planned."""
        return replace(self, new_host=None, new_addresses=())


def addresses(ports: Iterable[Port], but: Collection[str] = ()) -> list[str]:
    """`but` has the subnets to leave out."""
    return [ip.ip_address for port in ports for ip in port.fixed_ips if ip.subnet_id not in but]
