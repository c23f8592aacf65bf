"""The networks and free addresses that a run has read. Each is read once, unless it may be old."""

from collections.abc import Collection, Mapping, Sequence

from flows.model.errors import Code, PortError
from flows.model.record import PortRecord
from flows.model.resources import Net, Port
from flows.runtime.gateways import Network
from flows.runtime.retries import Retries


def no_such_network(network_id: str) -> PortError:
    return PortError(Code.NETWORK_NOT_FOUND, f"Network {network_id} could not be found.")


class Reads:
    def __init__(self, network: Network, retry: Retries) -> None:
        self._network, self._retry = network, retry
        self.networks: dict[str, Net] = {}
        self.current: set[str] = set()  # The networks and subnets that did not come from a cache.
        self._free: dict[str, int] | None = None

    def load_networks(self, ids: Collection[str], *, fresh: bool = False) -> dict[str, Net]:
        if wanted := sorted(set(ids) if fresh else set(ids) - self.networks.keys()):
            found = self._retry.until_deadline(self._network.networks, wanted, fresh=fresh)
            for network_id in wanted:
                if network_id not in found:
                    raise no_such_network(network_id)
            self.networks.update(found)
            if fresh:
                self.current.update(
                    found, (sub.id for net in found.values() for sub in net.subnets)
                )
        return self.networks

    def networks_of(self, entries: Sequence[PortRecord]) -> dict[str, Net]:
        """These ports' networks, read again if a port shows that the cached one is out of date."""
        found = self.load_networks([entry.network_id for entry in entries])

        def outdated(port: Port) -> bool:
            network = found[port.network_id]
            return any(network.subnet(ip.subnet_id) is None for ip in port.fixed_ips) or (
                port.ip_allocation == "deferred" and not network.routed
            )

        stale = [entry.network_id for entry in entries if entry.seen and outdated(entry.seen)]
        return self.load_networks(stale, fresh=True)

    def free_addresses(self, network_ids: Collection[str], enough: int) -> Mapping[str, int]:
        """Return the number of free addresses in each subnet."""
        if self._free is None:
            if not network_ids:
                return {}
            ids = sorted(set(network_ids))
            self._free = self._retry.until_deadline(self._network.free_addresses, ids, enough)
            # The count lists every subnet, so it shows a new one that the cache lacks.
            known = {subnet.id for each in self.networks.values() for subnet in each.subnets}
            if self._free.keys() - known:
                self.load_networks(ids, fresh=True)
        return self._free

    def forget_free_addresses(self) -> None:
        self._free = None

    def refresh(self) -> None:
        """Read the routed networks again, so that a stale cache never causes a refusal."""
        self.forget_free_addresses()
        self.load_networks([key for key, each in self.networks.items() if each.routed], fresh=True)
