"""Create the ports that the ledger already lists."""

from dataclasses import replace

from flows import debts, markers, quota, stages, survey
from flows.errors import Code, PortError
from flows.facts import NewPort, Port
from flows.job import Job
from flows.record import PortRecord
from flows.tasks import nics
from flows.tasks.base import PortTask, raise_worst

# What a repeated create can meet because of the first one. Quota is checked before the MAC.
_MAY_BE_OUR_OWN = {Code.MAC_IN_USE, Code.OVER_QUOTA, Code.ADDRESS_IN_USE, Code.NO_FREE_ADDRESS}


class CreatePorts(PortTask):
    """Create them in parallel, each under the MAC that makes a repeat harmless.

    The record's own task reverts this: it deletes them by id, or by MAC if no reply came.
    """

    def run(self) -> None:
        job = self.job
        survey.networks_of(job, job.ports)
        at_once = len(job.ports)
        while missing := [entry for entry in job.ports if not entry.seen][:at_once]:
            outcomes = job.each(lambda entry: job.insist(_create, job, entry), missing)
            pairs = list(zip(missing, outcomes, strict=True))
            job.keep(
                job.record.with_ports(
                    *(_made(entry, port) for entry, port in pairs if isinstance(port, Port))
                )
            )
            # Neutron counts a create in flight twice, so ports that fit can refuse each other.
            crowded = [each for each in outcomes if len(missing) > 1 and _over_quota(each)]
            at_once = 1 if crowded else at_once
            raise_worst(each for each in outcomes if each not in crowded)
            if collided := [entry for entry, port in pairs if port is None]:
                self._choose_other_macs(collided)
            if any(entry.asked for entry in missing):
                job.free = None
        quota.check_after(job)
        # A network's QoS policy may be newer than our cache; the ports have the last word.
        made = [entry for entry in job.ports if entry.owned]
        if not job.only_added and stages.falls_back(job, made):
            debts.undo(job, replace(job.record, ports=()), job.record.ports)

    def _choose_other_macs(self, collided: list[PortRecord]) -> None:
        job = self.job
        ports = list(job.record.ports)
        for entry in collided:
            ports[ports.index(entry)] = replace(entry, mac_address=nics.new_mac(job, ports))
        debts.undo(job, replace(job.record, ports=tuple(ports)), tuple(collided))


def _made(entry: PortRecord, port: Port) -> PortRecord:
    """One that was found by its MAC may have been given an address by its user since."""
    chosen = port.ip_allocation == "deferred" and bool(port.fixed_ips) and not port.host
    return replace(entry, seen=port, pinned=entry.pinned or chosen)


def _over_quota(outcome: object) -> bool:
    return isinstance(outcome, PortError) and outcome.code is Code.OVER_QUOTA


def _create(job: Job, entry: PortRecord) -> Port | None:
    """The port; None if its MAC is somebody else's."""
    marker = markers.description(job.server)
    try:
        port = job.write(
            job.network.create_port,
            NewPort(
                network_id=entry.network_id,
                project_id=job.record.request.project_id,
                mac_address=entry.mac_address,
                description=marker,
                fixed_ips=entry.asked,
                security_groups=entry.security_groups,
                device_id=job.server if job.on_compute else "",
            ),
        )
    except PortError as error:
        if error.code not in _MAY_BE_OUR_OWN:
            raise
        found = job.network.port_with_mac(entry.network_id, entry.mac_address)
        if not found or found.description != marker:
            if error.code is Code.MAC_IN_USE:
                return None
            raise _in_our_words(job, entry, error) from error
        port = survey.still_ours(job, replace(entry, seen=found), found)
    job.note(
        "create",
        port=port.id,
        network=port.network_id,
        addresses=tuple(ip.ip_address for ip in port.fixed_ips),
    )
    return port


def _in_our_words(job: Job, entry: PortRecord, error: PortError) -> PortError:
    detail = error.detail or error.message
    if error.code is Code.OVER_QUOTA:
        return quota.refusal(job, job.networks[entry.network_id], detail)
    network = job.networks[entry.network_id].label
    addresses = " or ".join(ip.ip_address for ip in entry.asked if ip.ip_address)
    message = {
        Code.ADDRESS_IN_USE: f"Address {addresses} is already in use on network {network}.",
        Code.NO_FREE_ADDRESS: f"Network {network} has no free IP address.",
    }[error.code]
    return PortError(error.code, message, detail)
