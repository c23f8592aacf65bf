"""Work out which port each requested NIC will be. This module writes no port."""

import ipaddress
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from flows.checks import ports as port_checks
from flows.checks import rights, validation
from flows.model import Nic, Request, markers
from flows.model.errors import Code, PortError
from flows.model.record import PortRecord
from flows.model.resources import FixedIp, Net, Port
from flows.runtime.context import Run


def of_request(run: Run, request: Request, *, dry_run: bool) -> Sequence[Nic]:
    """Return the NICs that the request names, or else one NIC on the project's only network."""
    if request.nics or request.mode == "none":
        return request.nics
    project, auto = request.project_id, request.mode == "auto"
    # When two `auto` boots race, Neutron briefly lists a second network, which is disabled.
    found = run.retry.until_deadline(run.network.usable_networks, project, enabled_only=auto)
    if len(found) > 1:
        raise PortError(
            Code.NETWORK_AMBIGUOUS,
            f"Project {project} can use {len(found)} networks, "
            f"among them {found[0]} and {found[1]}. Name the one that you want.",
        )
    if auto and not found:
        rights.wait_for_caller(run)
        rights.check_project(run, request, ())
        run.retry.until_deadline(run.network.check_auto_allocation, project)
        found = [] if dry_run else [run.retry.until_deadline(run.network.auto_allocate, project)]
    return [Nic(network_id=network_id) for network_id in found]


def resolve(
    run: Run, request: Request, nics: Sequence[Nic], subnets: Sequence[str] = ()
) -> list[PortRecord]:
    ids = [nic.port_id for nic in nics if nic.port_id]
    if len(ids) < len(nics):
        rights.wait_for_caller(run)
    found = run.retry.until_deadline(run.network.ports, ids)
    ports = {port_id: rights.check_port(request, port_id, found.get(port_id)) for port_id in ids}
    try:
        entries = _plan(run, request, nics, ports, subnets, fresh=False)
    except PortError as error:
        if error.retryable:
            raise
        # Never refuse on a cached fact.
        entries = _plan(run, request, nics, ports, subnets, fresh=True)
    users = port_checks.with_floating_ips(run, [entry for entry in entries if entry.seen])
    by_key = {entry.key: entry for entry in users}
    return [by_key.get(entry.key, entry) for entry in entries]


def _plan(
    run: Run,
    request: Request,
    nics: Sequence[Nic],
    ports: dict[str, Port],
    subnets: Sequence[str],
    *,
    fresh: bool,
) -> list[PortRecord]:
    ids = [nic.network_id or ports[nic.port_id or ""].network_id for nic in nics]
    found = run.reads.load_networks(ids, fresh=fresh)
    networks = [found[network_id] for network_id in ids]
    wanted = list(zip(_with_subnets(nics, networks, subnets), networks, strict=True))
    rights.check_project(
        run,
        request,
        {each.project_id for each in networks} | {port.project_id for port in ports.values()},
    )
    rights.check_networks(run, request, wanted)
    # A port that the user brings keeps its own groups, so its network does not matter here.
    of_new_ports = [network for nic, network in wanted if not nic.port_id]
    groups = rights.security_groups(run, request, of_new_ports) if nics else ()
    entries: list[PortRecord] = []
    for nic, network in wanted:
        if nic.port_id:
            port = ports[nic.port_id]
            entries.append(
                PortRecord(
                    network_id=network.id,
                    mac_address=port.mac_address,
                    owned=False,
                    tag=nic.tag,
                    seen=port,
                    pinned=bool(port.fixed_ips),
                    named=bool(port.dns_name),
                    added_by=run.id,
                )
            )
        else:
            asked = _addresses(nic, network)
            entries.append(
                PortRecord(
                    network_id=network.id,
                    slot=f"{run.id}/{len(entries)}",
                    as_user=run.network.acts_as_user,
                    owned=True,
                    tag=nic.tag,
                    asked=asked,
                    pinned=bool(asked),
                    security_groups=groups,
                    added_by=run.id,
                )
            )
    return entries


def _with_subnets(
    nics: Sequence[Nic], networks: Sequence[Net], subnets: Sequence[str]
) -> list[Nic]:
    chosen = list(nics)
    for subnet in validation.subnets(subnets):
        for index, (nic, network) in enumerate(zip(chosen, networks, strict=True)):
            if network.subnet(subnet) and not (nic.port_id or nic.subnet_id or nic.fixed_ips):
                chosen[index] = replace(nic, subnet_id=subnet)
                break
        else:
            raise PortError(
                Code.ADDRESS_INVALID,
                f"No NIC is left for subnet {subnet}. Each subnet needs a NIC of its own on the "
                "subnet's network, with no port and no fixed IP.",
            )
    return chosen


def owner_at_creation(run: Run, entry: PortRecord) -> str:
    """Return a new port's device_owner. Nova's need one only if all subnets have service types.

    The server's zone may not be known yet. The bind then corrects the owner and the address.
    """
    if known := markers.known_owner(run.caller, None):
        return known
    network = run.reads.networks[entry.network_id]
    subnets = network.subnets_of(entry.asked) or network.subnets
    if (all if entry.asked else any)(subnet.serves("") for subnet in subnets):
        return ""
    owners = Counter(
        owner
        for subnet in subnets
        for owner in subnet.service_types
        if owner.startswith("compute:")
    )
    return max(owners, key=owners.__getitem__, default="")


def _addresses(nic: Nic, network: Net) -> tuple[FixedIp, ...]:
    if nic.subnet_id and not network.subnet(nic.subnet_id):
        raise PortError(
            Code.ADDRESS_INVALID, f"Subnet {nic.subnet_id} is not on network {network.label}."
        )
    asked = [_address(text, network) for text in nic.fixed_ips]
    if nic.subnet_id and not asked:
        asked = [FixedIp(subnet_id=nic.subnet_id)]
    if nic.subnet_id and all(each.subnet_id != nic.subnet_id for each in asked):
        raise PortError(
            Code.ADDRESS_INVALID, f"Address {nic.fixed_ips[0]} is not in subnet {nic.subnet_id}."
        )
    if len({network.segment_of([each]) for each in asked}) > 1:
        raise PortError(
            Code.ADDRESS_INVALID,
            f"Addresses {' and '.join(nic.fixed_ips)} of network "
            f"{network.label} are not routed to the same place. Choose addresses of one subnet.",
        )
    return tuple(asked)


def _address(text: str, network: Net) -> FixedIp:
    address = ipaddress.ip_address(text)
    for subnet in network.subnets:
        cidr = ipaddress.ip_network(subnet.cidr)
        reserved = (cidr[0], cidr[-1]) if cidr.version == 4 else (cidr[0],)
        if address in cidr and (address not in reserved or cidr.num_addresses <= 2):
            if subnet.automatic:
                raise PortError(
                    Code.ADDRESS_INVALID,
                    f"Address {text} cannot be chosen: network "
                    f"{network.label} derives such addresses from the MAC.",
                )
            return FixedIp(subnet_id=subnet.id, ip_address=text)
    raise PortError(
        Code.ADDRESS_INVALID, f"Address {text} is not a usable address of network {network.label}."
    )
