"""The addresses that are left as the servers of one request are given their hosts."""

from collections import Counter
from collections.abc import Collection

from flows.runtime.context import Run
from flows.scheduling import needs
from flows.scheduling.segments import SegmentMatcher, Unfit


class Room:
    """Every server of a request has the same NICs, so the run's record stands for all of them."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._needs, free = needs.with_free_addresses(run, run.record.ports)
        self._free = Counter(free)

    def take(self, host: str) -> bool:
        """Count one server's addresses on this host. False if the host is known to lack them."""
        if (reached := self._physical_networks([host]).get(host)) is None:
            return True
        verdict = SegmentMatcher(self._needs, self._free).fit(reached)
        if isinstance(verdict, Unfit):
            return False
        self._free.subtract(subnet for each in verdict if each for subnet in each.subnet_ids)
        return True

    def hosts_without_room(self) -> list[str]:
        matcher = SegmentMatcher(self._needs, self._free)
        hosts = self._physical_networks(None)
        return sorted(host for host, each in hosts.items() if isinstance(matcher.fit(each), Unfit))

    def _physical_networks(self, hosts: Collection[str] | None) -> dict[str, frozenset[str]]:
        return self._run.retry.a_few_times(self._run.network.physical_networks, hosts)
