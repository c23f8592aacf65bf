"""Check what a request asks of nova-network, and give a server's addresses back."""

from collections.abc import Sequence

from flows.model import HandOff, Request, markers
from flows.model.errors import Code, PortError
from flows.model.resources import Interface
from flows.runtime.context import Run
from flows.runtime.gateways import NovaNetwork


def needs_neutron(what: str) -> PortError:
    return PortError(Code.UNSUPPORTED, f"{what} needs Neutron, and this cloud has nova-network.")


def check_supported(request: Request) -> None:
    for index, nic in enumerate(request.nics):
        if nic.port_id:
            raise needs_neutron(f"Port {nic.port_id}")
        if nic.subnet_id:
            raise needs_neutron(f"Choosing subnet {nic.subnet_id}")
        if len(nic.fixed_ips) > 1:
            raise needs_neutron("More than one address on a NIC")
        if nic.fixed_ips and ":" in nic.fixed_ips[0]:
            raise needs_neutron(f"Choosing the IPv6 address {nic.fixed_ips[0]}")
        if any(other.network_id == nic.network_id for other in request.nics[:index]):
            raise needs_neutron(f"A second NIC on network {nic.network_id}")
    if set(request.security_groups) - {"default"}:
        raise needs_neutron("Setting security groups with the NICs")
    if request.mode != "none" and markers.consumer(request.server) != request.server:
        raise needs_neutron(f"A server whose id, {request.server}, is not a Nova instance's UUID")


def service(run: Run) -> NovaNetwork:
    if run.nova_network is None:
        raise PortError(
            Code.MISCONFIGURED,
            f"Server {run.server} has addresses of nova-network, but the backend is Neutron.",
        )
    return run.nova_network


def of_interfaces(interfaces: Sequence[Interface]) -> tuple[str, ...]:
    return tuple(ip.ip_address for each in interfaces for ip in each.port.fixed_ips)


def satisfy(interfaces: Sequence[Interface], request: Request) -> bool:
    """Whether these interfaces are all that the request asks for."""
    if not request.nics:
        return bool(interfaces)
    held = {each.port.network_id: of_interfaces([each]) for each in interfaces}
    return held.keys() == {nic.network_id for nic in request.nics} and all(
        set(nic.fixed_ips) <= set(held[nic.network_id or ""]) for nic in request.nics
    )


def require_handed(hand_off: HandOff, found: Sequence[Interface]) -> None:
    held = of_interfaces(found)
    for handed in hand_off.ports:
        for ip in handed.port.fixed_ips:
            if ip.ip_address not in held:
                raise PortError(
                    Code.PORT_NOT_FOUND, f"Address {ip.ip_address} has been deallocated."
                )


def deallocate(run: Run, host: str) -> None:
    run.writes.send(service(run).deallocate, run.record.request, host)
    run.unit.note("deallocate", host=host)


def settle(run: Run, host: str, *, watching: bool) -> None:
    """Try once to deallocate in this host's cell, unless the record has addresses there."""
    network, kept = service(run), run.record.allotment
    if kept and network.same_cell(kept.host, host):
        return
    if not watching or network.interfaces(run.record.request, host):
        deallocate(run, host)
