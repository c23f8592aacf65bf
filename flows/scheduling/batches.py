"""Which servers of one request can use the hosts that the scheduler gave them."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property

from flows.runtime.context import Run
from flows.scheduling import needs
from flows.scheduling.segments import Need, SegmentMatcher, Unfit


class BatchCapacity:
    """Every server of a request has the same NICs, so the run's record stands for all of them."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._routed = any(not each.port.fixed_ips for each in run.record.ports)

    def dead_hosts(self, hosts: Collection[str] | None) -> set[str]:
        """Of these hosts, or of all, those whose agents for the ports are dead."""
        pci = all(each.port.needs_pci for each in self._run.record.ports)
        return self._run.network.dead_hosts(hosts, pci=pci)

    def fits(self, host_lists: Sequence[Sequence[str]], dead: Collection[str]) -> list[bool]:
        """For each server, whether its first host that is not dead has an address left for it.

        `prepare` has already counted the addresses for a server that is alone.
        """
        chosen = [next((host for host in hosts if host not in dead), None) for hosts in host_lists]
        return [host is not None and (len(chosen) == 1 or self.take(host)) for host in chosen]

    def take(self, host: str) -> bool:
        """Count one server's addresses on this host. False if the host is known to lack them."""
        if (reached := self._physical_networks([host]).get(host)) is None:
            return True
        wanted, free = self._addresses
        verdict = SegmentMatcher(wanted, free).fit(reached)
        if isinstance(verdict, Unfit):
            return False
        free.subtract(subnet for each in verdict if each for subnet in each.subnet_ids)
        return True

    def hosts_to_avoid(self) -> list[str]:
        if not self._routed:
            return sorted(self._all_dead_hosts)
        matcher, hosts = SegmentMatcher(*self._addresses), self._physical_networks(None)
        full = {host for host, each in hosts.items() if isinstance(matcher.fit(each), Unfit)}
        return sorted(full | self._all_dead_hosts)

    @cached_property
    def _addresses(self) -> tuple[list[Need], Counter[str]]:
        wanted, free = needs.with_free_addresses(self._run, self._run.record.ports)
        return wanted, Counter(free)

    @cached_property
    def _all_dead_hosts(self) -> set[str]:
        return self._run.retry.a_few_times(self.dead_hosts, None)

    def _physical_networks(self, hosts: Collection[str] | None) -> dict[str, frozenset[str]]:
        if not self._routed:
            return {}
        return self._run.retry.a_few_times(self._run.network.physical_networks, hosts)
