"""A nova-network that speaks its RPC API's messages, and has the real one's bad habits."""

import ipaddress
import itertools
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import oslo_messaging
from oslo_config import cfg

METHODS = (
    "allocate_for_instance",
    "deallocate_for_instance",
    "get_instance_nw_info",
)
_SERIAL = itertools.count(1)


def refusal(name: str) -> Exception:
    return type(name, (Exception,), {"__module__": "nova.exception"})(name)


@dataclass
class Network:
    cidr: str
    project: str | None
    holders: dict[str, str] = field(default_factory=dict)  # Instance by address.

    @property
    def pool(self) -> list[str]:
        return [str(each) for each in ipaddress.ip_network(self.cidr).hosts()][1:]


class Cell:
    """`hooks[method]` runs in place of the next call, and is given that call to run."""

    def __init__(self, url: str, exchange: str, host: str = "network-node") -> None:
        self.url, self.exchange = url, exchange
        self.calls: list[str] = []
        self.hooks: dict[str, Callable[[Callable[[], Any]], Any]] = {}
        self._networks: dict[str, Network] = {}
        self._instances: set[str] = set()
        self._vifs: dict[tuple[str, str], tuple[str, str]] = {}
        self._lock = threading.RLock()
        self._transport = oslo_messaging.get_rpc_transport(cfg.ConfigOpts(), url)
        self._server = oslo_messaging.get_rpc_server(
            self._transport,
            oslo_messaging.Target(exchange=exchange, topic="network", server=host),
            [_Endpoint(self)],
        )
        self._server.start()

    def close(self) -> None:
        self._server.stop()
        self._server.wait()
        self._transport.cleanup()

    def add_network(self, cidr: str, project: str | None, network_id: str | None = None) -> str:
        network_id = network_id or str(uuid.uuid4())
        self._networks[network_id] = Network(cidr, project)
        return network_id

    def add_instance(self, server: str, project: str) -> None:
        self._instances.add(server)

    def addresses(self, server: str) -> list[str]:
        with self._lock:
            return sorted(
                address
                for network in self._networks.values()
                for address, holder in network.holders.items()
                if holder == server
            )

    def dispatch(self, method: str, context: dict[str, Any], arguments: dict[str, Any]) -> Any:
        def run() -> Any:
            with self._lock:
                return getattr(self, method)(context, **arguments)

        self.calls.append(method)
        return self.hooks.pop(method, lambda run: run())(run)

    def allocate_for_instance(
        self, context, instance_id, project_id, host, rxtx_factor, vpn, requested_networks, macs
    ):
        visible = [
            key
            for key, network in self._networks.items()
            if context["is_admin"] or network.project in (None, context["project_id"])
        ]
        wanted = dict(requested_networks or ()) or dict.fromkeys(visible)
        if not wanted.keys() <= set(visible):
            raise refusal("NetworkNotFound")
        for network_id, address in wanted.items():
            if instance_id not in self._instances:
                raise refusal("InstanceNotFound")
            network = self._networks[network_id]
            free = [each for each in network.pool if each not in network.holders]
            if address and address not in network.pool:
                raise refusal("FixedIpNotFoundForNetwork")
            if address and address not in free:
                raise refusal("FixedIpAlreadyInUse")
            if not free:
                raise refusal("NoMoreFixedIps")
            mac = "fa:16:3e:" + next(_SERIAL).to_bytes(3, "big").hex(":")
            self._vifs.setdefault((instance_id, network_id), (str(uuid.uuid4()), mac))
            network.holders[address or free[0]] = instance_id
        return self.get_instance_nw_info(context, instance_id, rxtx_factor, host, project_id)

    def deallocate_for_instance(self, context, instance_id, project_id, host):
        if instance_id not in self._instances:
            raise refusal("InstanceNotFound")
        for network in self._networks.values():
            network.holders = {
                key: who for key, who in network.holders.items() if who != instance_id
            }
        self._vifs = {key: vif for key, vif in self._vifs.items() if key[0] != instance_id}

    def get_instance_nw_info(self, context, instance_id, rxtx_factor, host, project_id):
        return [
            _vif(*self._vifs[instance_id, key], key, network, held)
            for key, network in self._networks.items()
            if (held := [each for each, who in network.holders.items() if who == instance_id])
        ]


class _Endpoint:
    target = oslo_messaging.Target(version="1.17")

    def __init__(self, cell: Cell) -> None:
        for method in METHODS:
            setattr(
                self,
                method,
                lambda context, _method=method, **arguments: cell.dispatch(
                    _method, context, arguments
                ),
            )


def _ip(address: str | None, kind: str) -> dict[str, Any]:
    return {"address": address, "type": kind, "version": 4 if address else None, "meta": {}}


def _subnet(cidr: str | None, addresses: list[str]) -> dict[str, Any]:
    return {
        "cidr": cidr,
        "version": 4 if cidr else None,
        "gateway": _ip(str(ipaddress.ip_network(cidr)[1]) if cidr else None, "gateway"),
        "dns": [_ip("192.0.2.53", "dns")] if cidr else [],
        "ips": [_ip(each, "fixed") | {"floating_ips": []} for each in addresses],
        "routes": [],
        "meta": {},
    }


def _vif(vif_id: str, mac: str, network_id: str, network: Network, held: list[str]) -> dict:
    return {
        "id": vif_id,
        "address": mac,
        "type": "bridge",
        "meta": {},
        "network": {
            "id": network_id,
            "bridge": "br100",
            "label": "private",
            "meta": {"tenant_id": network.project},
            "subnets": [_subnet(network.cidr, held), _subnet(None, [])],
        },
    }
