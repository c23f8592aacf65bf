"""Neutron's rules for giving addresses."""

import functools
import ipaddress
import random
from collections.abc import Collection, Sequence

from flows.model.errors import Code
from flows.model.resources import FixedIp, Net, Port, PortChange, Subnet


class Refusal(Exception):
    """A create and an update report the same trouble under different codes."""

    def __init__(self, on_create: Code, on_update: Code) -> None:
        self.on_create, self.on_update = on_create, on_update


def _invalid() -> Refusal:
    return Refusal(Code.ADDRESS_INVALID, Code.SEGMENT_UNREACHABLE)


_parse = functools.lru_cache(maxsize=65536)(ipaddress.ip_address)


class Pool:
    def __init__(self, subnet: Subnet, size: int | None) -> None:
        self.subnet = subnet
        self.cidr = ipaddress.ip_network(subnet.cidr)
        self.automatic, self.version = subnet.automatic, subnet.ip_version
        self._first = self.cidr[2]
        whole = self.cidr.num_addresses - (3 if self.version == 4 else 2)
        self.size = self.free = whole if size is None else size
        self.holders: dict[str, str] = {}

    def pick(self, chance: random.Random, avoid: Collection[str]) -> str | None:
        if self.free > sum(map(self._pooled, avoid)):
            start = chance.randrange(self.size)
            for step in range(self.size):
                address = str(self._first + (start + step) % self.size)
                if address not in self.holders and address not in avoid:
                    return address
        return None

    def derived(self, mac: str) -> str:
        octets = bytes.fromhex(mac.replace(":", ""))
        host = int.from_bytes(octets[:3] + b"\xff\xfe" + octets[3:], "big") ^ 2 << 56
        return str(self.cidr.network_address + host)

    def admits(self, address: str) -> bool:
        parsed = _parse(address)
        return (
            parsed in self.cidr
            and parsed != self.cidr.network_address
            and (self.version == 6 or parsed != self.cidr.broadcast_address)
        )

    def take(self, address: str, port_id: str) -> None:
        self.holders[address] = port_id
        self.free -= self._pooled(address)

    def give_back(self, address: str) -> None:
        del self.holders[address]
        self.free += self._pooled(address)

    def _pooled(self, address: str) -> bool:
        parsed = _parse(address)
        return parsed.version == self.version and 0 <= int(parsed) - int(self._first) < self.size


class Addresses:
    """One network's. `for_*` only plan, so that a refusal changes nothing."""

    def __init__(self, net: Net, sizes: Sequence[int | None], chance: random.Random) -> None:
        self._chance = chance
        self.pools = {
            subnet.id: Pool(subnet, size) for subnet, size in zip(net.subnets, sizes, strict=True)
        }
        self._by_segment: dict[str | None, list[Pool]] = {}
        for pool in self.pools.values():
            self._by_segment.setdefault(pool.subnet.segment_id, []).append(pool)
        self._segments = {segment.physical_network: segment.id for segment in net.segments}

    def segments_on(self, physnets: Collection[str]) -> list[str]:
        return [self._segments[name] for name in sorted(physnets) if name in self._segments]

    def move(self, port_id: str, old: Sequence[FixedIp], new: Sequence[FixedIp]) -> None:
        for each in old:
            self.pools[each.subnet_id].give_back(each.ip_address)
        for each in new:
            self.pools[each.subnet_id].take(each.ip_address, port_id)

    def for_create(
        self, mac: str, asked: Sequence[FixedIp] | None, owner: str
    ) -> tuple[FixedIp, ...]:
        if asked is not None:
            offered = self._of_segment(asked, owner) if asked else []
            return self._ordered(self._grant(asked, offered, mac, ()))
        if self._segments or not self.pools:
            self._serving(self.pools.values(), owner)
            return ()
        return self._choose(self._serving(self._by_segment[None], owner), mac)

    def for_update(
        self, port: Port, change: PortChange, physnets: Collection[str] | None
    ) -> tuple[FixedIp, ...]:
        """`physnets` are those of the new host, or else of the old one; None if there is none."""
        if change.fixed_ips is None and not change.drop_subnets:
            if not change.host or change.host == port.host:
                return port.fixed_ips
            assert physnets is not None
            if port.ip_allocation == "deferred" and not port.host and not port.fixed_ips:
                owner = port.device_owner if change.device_owner is None else change.device_owner
                return self._choose(self._of_host(physnets, owner), port.mac_address)
            if port.fixed_ips:
                reached = {pool.subnet.id for pool in self._of_host(physnets, port.device_owner)}
                if any(each.subnet_id not in reached for each in port.fixed_ips):
                    raise _invalid()
            return port.fixed_ips
        asked = [
            each
            for each in (port.fixed_ips if change.fixed_ips is None else change.fixed_ips)
            if each.subnet_id not in change.drop_subnets
        ]
        rest, kept, added = list(port.fixed_ips), [], []
        for each in sorted(asked, key=lambda each: not each.ip_address):
            held = next(
                (
                    old
                    for old in rest
                    if old.ip_address == each.ip_address
                    or (not each.ip_address and old.subnet_id == each.subnet_id)
                ),
                None,
            )
            if held:
                rest.remove(held)
            (kept if held else added).append(held or each)
        kept += [
            old
            for old in rest
            if self.pools[old.subnet_id].automatic and old.subnet_id not in change.drop_subnets
        ]
        # Addresses that the port keeps are not checked against the host.
        offered = (
            self._of_host(physnets, port.device_owner)
            if physnets is not None
            else self._of_segment(added + kept, port.device_owner)
        )
        handled = {each.subnet_id for each in port.fixed_ips}
        return self._ordered(kept + self._grant(added, offered, port.mac_address, handled))

    def _serving(self, pools: Collection[Pool], owner: str) -> list[Pool]:
        found = [
            pool
            for pool in pools
            if not pool.subnet.service_types or owner in pool.subnet.service_types
        ]
        if self.pools and not found:
            raise Refusal(Code.NO_FREE_ADDRESS, Code.SEGMENT_UNREACHABLE)
        return sorted(found, key=lambda pool: not pool.subnet.service_types)

    def _of_host(self, physnets: Collection[str], owner: str) -> list[Pool]:
        return self._serving(
            [
                pool
                for segment in (None, *self.segments_on(physnets))
                for pool in self._by_segment.get(segment, ())
            ],
            owner,
        )

    def _of_segment(self, asked: Sequence[FixedIp], owner: str) -> list[Pool]:
        segments = {self._pool_for(each, self.pools.values()).subnet.segment_id for each in asked}
        if len(segments) > 1:
            raise _invalid()
        return [
            pool
            for pool in self._by_segment.get(next(iter(segments), None), ())
            if not pool.subnet.service_types or owner in pool.subnet.service_types
        ]

    def _pool_for(self, asked: FixedIp, offered: Collection[Pool]) -> Pool:
        try:
            for pool in offered:
                if asked.subnet_id in ("", pool.subnet.id) and (
                    not asked.ip_address or pool.admits(asked.ip_address)
                ):
                    return pool
        except ValueError:
            pass
        raise _invalid()

    def _grant(
        self, asked: Sequence[FixedIp], offered: Sequence[Pool], mac: str, handled: Collection[str]
    ) -> list[FixedIp]:
        granted: dict[str, str] = {}
        for each in sorted(asked, key=lambda each: not each.ip_address):
            pool = self._pool_for(each, offered)
            address = each.ip_address and str(_parse(each.ip_address))
            if pool.automatic:
                if address not in ("", pool.derived(mac)):
                    raise _invalid()
            elif address in granted:
                raise _invalid()
            elif address in pool.holders:
                raise Refusal(Code.ADDRESS_IN_USE, Code.ADDRESS_IN_USE)
            elif (
                address := address
                or pool.pick(
                    self._chance,
                    [taken for taken, subnet in granted.items() if subnet == pool.subnet.id],
                )
                or ""
            ):
                granted[address] = pool.subnet.id
            else:
                raise Refusal(Code.NO_FREE_ADDRESS, Code.SEGMENT_EXHAUSTED)
        granted |= {
            pool.derived(mac): pool.subnet.id
            for pool in offered
            if pool.automatic and pool.subnet.id not in handled
        }
        return [
            FixedIp(subnet_id=subnet, ip_address=address) for address, subnet in granted.items()
        ]

    def _choose(self, offered: Sequence[Pool], mac: str) -> tuple[FixedIp, ...]:
        asked = []
        for version in (4, 6):
            if pools := [
                pool for pool in offered if pool.version == version and not pool.automatic
            ]:
                roomy = next((pool for pool in pools if pool.free), pools[0])
                asked.append(FixedIp(subnet_id=roomy.subnet.id))
        return self._ordered(self._grant(asked, offered, mac, ()))

    @staticmethod
    def _ordered(addresses: Sequence[FixedIp]) -> tuple[FixedIp, ...]:
        return tuple(sorted(addresses, key=lambda each: (each.ip_address, each.subnet_id)))
