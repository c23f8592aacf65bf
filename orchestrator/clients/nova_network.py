"""Deprecated: nova-network's RPC API, on the message bus of each host's cell."""

import fnmatch
import functools
import logging
from dataclasses import dataclass
from typing import Any

import oslo_messaging
from oslo_config import cfg
from oslo_context.context import generate_request_id

from flows.model import Request
from flows.model.errors import Code, PortError
from flows.model.resources import FixedIp, FloatingIp, Interface, Net, Port, Subnet
from orchestrator.conf import nova_network as options

LOG = logging.getLogger(__name__)

TOPIC = "network"
VERSION = "1.9"  # Later versions take Nova's objects as arguments, not plain JSON.

# Each cell has its own networks and instances, so a host in another cell may still succeed.
_NO_NETWORK = Code.SEGMENT_UNREACHABLE, "{networks} could not be found where this server can run"
_NO_ADDRESS = Code.ADDRESS_INVALID, "{addresses} cannot be used on {networks}."
_REFUSALS = {
    "NoMoreFixedIps": (
        Code.SEGMENT_EXHAUSTED,
        "{networks} has no free IP address where this server can run",
    ),
    "NetworkNotFound": _NO_NETWORK,
    "NetworkNotFoundForUUID": _NO_NETWORK,
    "NetworkNotFoundForProject": _NO_NETWORK,
    "NoNetworksFound": _NO_NETWORK,
    "InstanceNotFound": (Code.BINDING_FAILED, "Nova has no instance {server} where it can run"),
    "FixedIpAlreadyInUse": (Code.ADDRESS_IN_USE, "{addresses} is already in use."),
    "FixedIpInvalid": _NO_ADDRESS,
    "FixedIpNotFoundForAddress": _NO_ADDRESS,
    "FixedIpNotFoundForNetwork": _NO_ADDRESS,
    "FixedIpLimitExceeded": (
        Code.OVER_QUOTA,
        "The fixed IP quota of project {project} is used up.",
    ),
}
_OTHER_REFUSAL = Code.BINDING_FAILED, "the network service failed where this server can run"


@functools.cache
def _warn_once() -> None:
    LOG.warning("The nova-network backend is deprecated; move this cloud to Neutron.")


class Cells:
    """Maps each host to its cell's message bus. It is thread-safe, and connects on first use."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        options.register(conf)
        self._conf, self.options = conf, conf.nova_network
        self._urls = [_cell(line) for line in self.options.cell]
        if self.options.transport_url:
            self._urls.append((["*"], self.options.transport_url))
        if not self._urls:
            raise PortError(Code.MISCONFIGURED, "[nova_network] needs transport_url, or a cell.")
        try:
            self._transports = {
                url: oslo_messaging.get_rpc_transport(conf, url) for _, url in self._urls
            }
        except (oslo_messaging.MessagingException, ValueError):
            # The library's message repeats the URL, password included.
            raise PortError(
                Code.MISCONFIGURED, "[nova_network] has a transport URL that cannot be used."
            ) from None
        _warn_once()

    def url(self, host: str) -> str | None:
        for patterns, url in self._urls:
            if any(fnmatch.fnmatchcase(host, pattern) for pattern in patterns):
                return url
        return None

    def client(self, host: str, *, on_host: bool, timeout: float) -> oslo_messaging.RPCClient:
        if (url := self.url(host)) is None:
            raise PortError(*_OTHER_REFUSAL, f"no cell in [nova_network] has host {host}")
        target = oslo_messaging.Target(
            exchange=self.options.exchange,
            topic=TOPIC,
            version=VERSION,
            server=host if on_host and self.options.multi_host else None,
        )
        # No retries: sending the message again could allocate twice.
        return oslo_messaging.get_rpc_client(
            self._transports[url], target, timeout=timeout, retry=0
        )

    def gateway(self, request_id: str | None = None) -> "NovaNetwork":
        return NovaNetwork(self, request_id or generate_request_id())

    def close(self) -> None:
        for transport in self._transports.values():
            transport.cleanup()


def _cell(line: str) -> tuple[list[str], str]:
    *hosts, url = line.split() or [""]
    patterns = [each for each in ",".join(hosts).split(",") if each]
    if not patterns or "://" not in url:
        raise PortError(
            Code.MISCONFIGURED, "[nova_network] cell must be host patterns, a space and a URL."
        )
    return patterns, url


class _Refused(PortError):
    """nova-network raised `exception`."""

    def __init__(self, exception: str, text: str, request: Request) -> None:
        code, message = _REFUSALS.get(exception, _OTHER_REFUSAL)
        networks = " or ".join(nic.network_id or "" for nic in request.nics)
        addresses = " or ".join(each for nic in request.nics for each in nic.fixed_ips)
        super().__init__(
            code,
            message.format(
                networks=f"network {networks}" if networks else "the project's network",
                addresses=f"Address {addresses}",
                server=request.server,
                project=request.project_id,
            ),
            f"{exception}: {text}".partition("\n")[0],
        )
        self.exception = exception


@dataclass(frozen=True)
class NovaNetwork:
    """The `flows.runtime.gateways.NovaNetwork` of one request."""

    cells: Cells
    request_id: str

    @property
    def timeout(self) -> float:
        return float(self.cells.options.timeout)

    def same_cell(self, host: str, other: str) -> bool:
        return self.cells.url(host) == self.cells.url(other)

    def interfaces(self, request: Request, host: str, *, ask_host: bool = False) -> list[Interface]:
        client = self.cells.client(host, on_host=ask_host, timeout=self.cells.options.read_timeout)
        reply = self._call(
            client,
            "get_instance_nw_info",
            request,
            host=host,
            project_id=request.project_id,
            rxtx_factor=1.0,
        )
        return _interfaces(reply, request, host)

    def allocate(self, request: Request, host: str) -> list[Interface]:
        reply = self._call(
            self.cells.client(host, on_host=True, timeout=self.timeout),
            "allocate_for_instance",
            request,
            # Without admin rights, nova-network allows only the networks of the project.
            as_admin=request.rights.any_network,
            host=host,
            project_id=request.project_id,
            rxtx_factor=1.0,
            vpn=False,
            macs=None,
            requested_networks=[
                (nic.network_id, next(iter(nic.fixed_ips), None)) for nic in request.nics
            ]
            or None,
        )
        return _interfaces(reply, request, host)

    def deallocate(self, request: Request, host: str) -> None:
        # Any nova-network in the cell can forward this call, or do the work if the host's is down.
        client = self.cells.client(host, on_host=False, timeout=self.timeout)
        try:
            self._call(
                client, "deallocate_for_instance", request, host=host, project_id=request.project_id
            )
        except _Refused as error:
            if error.exception != "InstanceNotFound":
                raise

    def _call(
        self,
        client: oslo_messaging.RPCClient,
        method: str,
        request: Request,
        *,
        as_admin: bool = True,
        **arguments: Any,
    ) -> Any:
        context = {
            "request_id": self.request_id,
            "user_id": request.user_id or request.project_id,
            "project_id": request.project_id,
            "is_admin": as_admin,
            "roles": ["admin"] if as_admin else [],
        }
        try:
            return client.call(context, method, instance_id=request.server, **arguments)
        except oslo_messaging.RemoteError as error:
            raise _Refused(str(error.exc_type), str(error.value), request) from None
        except Exception as error:  # oslo.messaging also lets kombu and socket errors through.
            name = type(error).__name__
            raise PortError(
                Code.UNAVAILABLE, "The network service does not answer.", f"{method}: {name}"
            ) from None


def _interfaces(reply: Any, request: Request, host: str) -> list[Interface]:
    try:
        return [_interface(vif, request, host) for vif in reply]
    except (AttributeError, KeyError, TypeError) as error:
        raise PortError(
            Code.REJECTED, "The network service gave a malformed reply.", repr(error)
        ) from None


def _interface(vif: dict[str, Any], request: Request, host: str) -> Interface:
    network = vif["network"]
    subnets = [subnet for subnet in network["subnets"] if subnet["cidr"]]
    ips = [(subnet["cidr"], ip) for subnet in subnets for ip in subnet["ips"]]
    return Interface(
        port=Port(
            id=vif["id"],
            network_id=network["id"],
            project_id=request.project_id,
            mac_address=vif["address"],
            fixed_ips=tuple(FixedIp(subnet_id=cidr, ip_address=ip["address"]) for cidr, ip in ips),
            device_id=request.server,
            host=host,
            vif_type=vif["type"],
            vif_details={"bridge_name": network["bridge"], **network["meta"]},
            status="ACTIVE",
        ),
        network=Net(
            id=network["id"],
            name=network["label"] or "",
            project_id=network["meta"].get("tenant_id") or "",
            mtu=network["meta"].get("mtu"),
            subnets=tuple(_subnet(subnet) for subnet in subnets),
        ),
        floating_ips=tuple(
            FloatingIp(
                port_id=vif["id"],
                fixed_ip_address=ip["address"],
                floating_ip_address=floating["address"],
            )
            for _, ip in ips
            for floating in ip["floating_ips"]
        ),
    )


def _subnet(subnet: dict[str, Any]) -> Subnet:
    dhcp_server = subnet["meta"].get("dhcp_server")
    return Subnet(
        id=subnet["cidr"],  # nova-network's subnets have no ID.
        cidr=subnet["cidr"],
        gateway_ip=(subnet["gateway"] or {}).get("address"),
        enable_dhcp=bool(dhcp_server),
        dhcp_server=dhcp_server,
        dns_nameservers=tuple(each["address"] for each in subnet["dns"]),
    )
