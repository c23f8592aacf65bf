"""From the NICs that were asked for to the ports that they will be. Reads only."""

import ipaddress
from collections.abc import Sequence
from dataclasses import replace

from flows import quota, rights, shortlist, stages, survey
from flows.errors import Code, PortError
from flows.facts import FixedIp, Net, Port
from flows.job import Job
from flows.model import Nic, Request, Stage
from flows.record import PortRecord
from flows.tasks.base import PortTask


class ResolveNics(PortTask):
    """Check the request, choose the stage, and write the ports into the ledger.

    The record's own task reverts this.
    """

    def __init__(self, job: Job, *, dry_run: bool = False) -> None:
        super().__init__(job)
        self.dry_run = dry_run

    def run(self) -> None:
        job = self.job
        if job.record.ports:
            return
        request = job.record.request
        entries: list[PortRecord] = []
        if stages.choose(job) is not Stage.COMPUTE:
            shortlist.check_named(job, request.hosts)
            entries = resolve(job, request, _nics(job, request, dry_run=self.dry_run))
            if stages.falls_back(job, entries):
                entries = []
        new = [job.networks[entry.network_id] for entry in entries if entry.owned]
        if len(new) > (0 if self.dry_run else 1) and not job.record.is_novas:  # nova-api has.
            quota.check_before(job, new)
        survey.usable(job, entries)  # Refuses a full network before anything is written.
        record = replace(job.record, ports=tuple(entries))
        if entries:
            job.save(record)
        else:
            job.keep(record)


def _nics(job: Job, request: Request, *, dry_run: bool) -> Sequence[Nic]:
    if request.nics or request.mode == "none":
        return request.nics
    project, auto = request.project_id, request.mode == "auto"
    # While two `auto` boots race, the loser's spare network shows briefly, disabled.
    found = job.insist(job.network.usable_networks, project, enabled_only=auto)
    if len(found) > 1:
        raise PortError(
            Code.NETWORK_AMBIGUOUS,
            f"Project {project} can use {len(found)} networks, "
            f"among them {found[0]} and {found[1]}; name the one that you want.",
        )
    if auto and not found:
        rights.check_auto_allocation(job, request)
        job.insist(job.network.check_auto_allocation, project)
        found = [] if dry_run else [job.insist(job.network.auto_allocate, project)]
    return [Nic(network_id=network_id) for network_id in found]


def resolve(job: Job, request: Request, nics: Sequence[Nic]) -> list[PortRecord]:
    ids = [nic.port_id for nic in nics if nic.port_id]
    found = job.insist(job.network.ports, ids)
    ports = {port_id: rights.check_port(request, port_id, found.get(port_id)) for port_id in ids}
    try:
        entries = _plan(job, request, nics, ports, fresh=False)
    except PortError as error:
        if error.retryable:
            raise
        entries = _plan(job, request, nics, ports, fresh=True)  # Never refuse on a cached fact.
    users = survey.with_floating_ips(job, [entry for entry in entries if entry.seen])
    by_key = {entry.key: entry for entry in users}
    return [by_key.get(entry.key, entry) for entry in entries]


def _plan(
    job: Job, request: Request, nics: Sequence[Nic], ports: dict[str, Port], *, fresh: bool
) -> list[PortRecord]:
    ids = [nic.network_id or ports[nic.port_id or ""].network_id for nic in nics]
    found = survey.networks(job, ids, fresh=fresh)
    networks = [found[network_id] for network_id in ids]
    wanted = list(zip(nics, networks, strict=True))
    rights.check_project(
        job,
        request,
        {each.project_id for each in networks} | {port.project_id for port in ports.values()},
    )
    rights.check_networks(job, request, wanted)
    groups = rights.security_groups(job, request, networks) if nics else ()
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
                    added_by=job.id,
                )
            )
        else:
            asked = _addresses(nic, network)
            entries.append(
                PortRecord(
                    network_id=network.id,
                    mac_address=new_mac(job, entries),
                    owned=True,
                    tag=nic.tag,
                    asked=asked,
                    pinned=bool(asked),
                    security_groups=groups,
                    added_by=job.id,
                )
            )
    return entries


def new_mac(job: Job, others: Sequence[PortRecord] = ()) -> str:
    taken = {entry.mac_address for entry in (*others, *job.record.ports)}
    base = job.settings.base_mac.lower().split(":")[:4]
    if base[3:] == ["00"]:
        del base[3]
    while True:
        mac = ":".join(base + [f"{int(job.pace.random() * 256):02x}" for _ in range(6 - len(base))])
        if mac not in taken:
            return mac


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
            f"{network.label} are not routed to the same place.",
        )
    return tuple(asked)


def _address(text: str, network: Net) -> FixedIp:
    address = ipaddress.ip_address(text)
    for subnet in network.subnets:
        cidr = ipaddress.ip_network(subnet.cidr)
        reserved = (
            (
                {cidr.network_address, cidr.broadcast_address}
                if cidr.version == 4
                else {cidr.network_address}
            )
            if cidr.num_addresses > 2
            else set()
        )
        if address in cidr and address not in reserved:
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
