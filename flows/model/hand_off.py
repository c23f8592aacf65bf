"""Convert the ledger's record to the hand-off that callers get, and back."""

from collections.abc import Mapping
from dataclasses import replace

from flows.model import Constraints, HandedPort, HandOff, Owed
from flows.model.record import PortRecord, Record
from flows.model.resources import Net


def describe(
    record: Record, networks: Mapping[str, Net], constraints: Constraints | None = None
) -> HandOff:
    entries = [entry for entry in record.ports if entry.seen]
    used = {ip.subnet_id for entry in entries for ip in entry.port.fixed_ips}
    interfaces = record.allotment.interfaces if record.allotment else ()
    tags = {nic.network_id: nic.tag for nic in record.request.nics}
    return HandOff(
        request=record.request,
        caller=record.caller,
        state=record.state,
        stage=record.stage,
        stage_reason=record.stage_reason,
        placed=record.placed,
        alternates=tuple(candidate.host for candidate in record.alternates),
        ports=tuple(
            HandedPort(
                port=entry.port,
                owned=entry.owned,
                tag=entry.tag,
                floating_ips=entry.floating_ips,
                guessed=entry.guessed,
            )
            for entry in entries
        )
        + tuple(
            HandedPort(
                port=each.port,
                owned=True,
                tag=tags.get(each.port.network_id),
                floating_ips=each.floating_ips,
            )
            for each in interfaces
        ),
        networks=tuple(
            _trimmed(networks[key], used)
            for key in dict.fromkeys(entry.network_id for entry in entries)
            if key in networks
        )
        + tuple(each.network for each in interfaces),
        constraints=constraints or Constraints(),
        move_id=record.move.id if record.move else None,
        move_target=record.move.target if record.move else None,
        debts=tuple(
            Owed(subject=debt.label, cause=debt.cause, blocked=debt.blocked)
            for debt in record.debts
            if not debt.paid
        ),
        failure=None if record.live else record.failure,
        undecided=record.undecided,
    )


def _trimmed(network: Net, subnet_ids: set[str]) -> Net:
    """Leave out the other subnets and segments.

    A reply must not grow with the number of racks, or reveal them to a tenant.
    """
    return replace(
        network,
        segments=(),
        subnets=tuple(subnet for subnet in network.subnets if subnet.id in subnet_ids),
    )


def recall(hand_off: HandOff) -> Record:
    """The record behind a hand-off, as far as the compute side needs it."""
    return Record(
        request=hand_off.request,
        caller=hand_off.caller,
        ports=tuple(
            PortRecord(
                network_id=each.port.network_id,
                mac_address=each.port.mac_address,
                owned=each.owned,
                tag=each.tag,
                seen=each.port,
                touched=True,
                pinned=bool(each.port.fixed_ips),
                floating_ips=each.floating_ips,
            )
            for each in hand_off.ports
        ),
    )
