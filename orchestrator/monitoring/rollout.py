"""Which of Nova's servers port-nova-conductor serves, and whether it only observes them.

One NIC on a chosen network is enough, and a port counts by its network, which the conductor reads
from Neutron. A request that names no network or port is not chosen by its networks, but its
server's moves can be.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from typing_extensions import Self


@dataclass(frozen=True, kw_only=True)
class Rollout:
    observe: bool = False
    projects: tuple[str, ...] = ()
    networks: tuple[str, ...] = ()
    percent: int = 100

    @classmethod
    def from_options(cls, options: Any) -> Self:
        projects, networks = (
            tuple(sorted({*each})) for each in (options.projects, options.networks)
        )
        unless_set = 0 if projects or networks else 100
        return cls(
            observe=options.observe,
            projects=projects,
            networks=networks,
            percent=unless_set if options.percent is None else options.percent,
        )

    def includes(self, project: str, networks: Iterable[str | None], reservation: str) -> bool:
        """The servers of one request share a reservation id, and keep it for life."""
        return (
            project in self.projects
            or zlib.crc32(reservation.encode()) % 100 < self.percent
            or (bool(self.networks) and any(each in self.networks for each in networks))
        )

    @property
    def chooses_nobody(self) -> bool:
        return not (self.projects or self.networks or self.percent)

    def describe(self) -> str:
        chosen = [
            *([f"the servers of {len(self.projects)} project(s)"] if self.projects else []),
            *([f"the servers on {len(self.networks)} network(s)"] if self.networks else []),
            *([f"{self.percent}% of all requests"] if self.percent else []),
        ]
        whom = "every server" if self.percent == 100 else " and ".join(chosen) or "no server"
        return f"port-nova-conductor {'only observes' if self.observe else 'serves'} {whom}."
