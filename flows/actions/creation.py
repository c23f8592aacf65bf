"""Create the ports that the record lists, and again if one is deleted too early.

A new port names its server and is marked as reserved. So after a lost reply it can be found, and
is not created twice.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from flows.actions import port_writes
from flows.checks import nics, quota, rights
from flows.checks import ports as port_checks
from flows.model import markers
from flows.model.errors import Code, PortError, raise_worst
from flows.model.record import PortKeys, PortRecord, best_fit
from flows.model.resources import NewPort, Port
from flows.runtime.context import Run

# A create that was sent twice gets these if the first copy has taken the quota or the address.
_MAY_BE_OUR_OWN = {Code.OVER_QUOTA, Code.ADDRESS_IN_USE, Code.NO_FREE_ADDRESS}


def create_missing(run: Run, ports: PortKeys) -> None:
    run.reads.networks_of(run.unit.entries(ports))
    missing = [entry for entry in run.unit.entries(ports) if not entry.seen]
    _create(run, missing)
    if any(entry.asked for entry in missing):
        run.reads.forget_free_addresses()


def make_again(run: Run, ports: PortKeys) -> list[PortRecord]:
    """Replace ports that were deleted before their bind. No guest has seen their ids or MACs."""
    _create(run, run.unit.entries(ports))
    record = run.record
    run.unit.store_now(
        replace(
            record,
            placed=record.placed and record.with_current_groups(record.placed),
            alternates=tuple(map(record.with_current_groups, record.alternates)),
        )
    )
    entries = run.unit.entries(ports)
    run.reads.networks_of(entries)
    if run.record.placed:
        port_checks.require_providers(entries, run.record.placed)
    return entries


def _create(run: Run, entries: Sequence[PortRecord]) -> None:
    """Ports of one network look alike, so none is looked for while another's create is running."""
    missing, at_once = list(entries), len(entries)

    def take(entry: PortRecord, port: Port) -> None:
        missing.remove(entry)
        run.unit.store_later(run.record.with_ports(_with_port(entry, port)))
        addresses = tuple(ip.ip_address for ip in port.fixed_ips)
        run.unit.note("create", port=port.id, network=port.network_id, addresses=addresses)

    def take_unanswered() -> None:
        for port in port_writes.spare_ports(run, missing):
            if entry := best_fit((each for each in missing if _may_be(run, each, port)), port):
                take(entry, port)

    def attempt() -> None:
        nonlocal at_once
        if run.writes.may_arrive_late:
            take_unanswered()
        while batch := missing[:at_once]:
            errors = {}
            for entry, outcome in zip(
                batch, run.in_parallel(partial(_send, run), batch), strict=True
            ):
                if isinstance(outcome, Port):
                    take(entry, outcome)
                elif outcome.code is Code.OVER_QUOTA and len(batch) > 1:
                    at_once = 1  # Neutron counts a create in flight twice, so they can all fail.
                else:
                    errors[entry.key] = outcome
            if any(error.code in _MAY_BE_OUR_OWN for error in errors.values()):
                take_unanswered()
            raise_worst(errors.get(entry.key) for entry in missing)

    if not missing:
        return
    try:
        run.retry.until_deadline(attempt)
    except PortError:
        if not run.writes.may_arrive_late:  # Or else the revert looks for twins.
            delete_twins(run)
        raise
    # A proxy can repeat a create with no sign to us. Nova's sweep finds such a port by itself.
    if run.writes.may_arrive_late or not run.in_nova:
        delete_twins(run)


def delete_twins(run: Run) -> None:
    """Delete each second port that a repeated create has made. This never fails the operation."""
    try:
        run.retry.a_few_times(port_writes.delete_unseen, run)
    except PortError:
        run.writes.may_arrive_late = True  # The watch looks for them later.


def _may_be(run: Run, entry: PortRecord, port: Port) -> bool:
    """Whether the entry's create can have made this port. An earlier request may have made it."""
    routed = run.reads.networks[entry.network_id].routed
    if not entry.asks_for(port) or (
        routed and not entry.asked and port.ip_allocation != "deferred"
    ):
        return False
    groups = run.network.security_groups_of(port.id)
    if entry.security_groups:
        return groups == set(entry.security_groups)
    return set(run.network.security_groups(ids=groups).values()) <= {"default"}


def _with_port(entry: PortRecord, port: Port) -> PortRecord:
    """The ids of a port's request groups follow from its id, so note what they were called."""
    renamed = {
        old.id: new.id
        for old in (entry.seen.resource_request.groups if entry.seen else ())
        for new in port.resource_request.groups
        if old.resources.keys() == new.resources.keys()
    }
    earlier = {old: renamed.get(new, new) for old, new in entry.former_groups.items()}
    # If the port was found after a lost reply, its user may have given it an address.
    chosen = port.ip_allocation == "deferred" and bool(port.fixed_ips) and not port.host
    return replace(
        entry,
        seen=port,
        pinned=bool(entry.asked) or chosen,
        floating_ips=(),
        former_groups=earlier | renamed,
    )


def _send(run: Run, entry: PortRecord) -> Port:
    network = run.reads.networks[entry.network_id]
    if entry.as_user and not run.network.acts_as_user:
        rights.wait_for_caller(run)
        raise PortError(
            Code.CREDENTIALS_REFUSED,
            f"A port on network {network.label} needs the user's token, which is never stored. "
            "Send the request again with the token.",
        )
    new = NewPort(
        network_id=entry.network_id,
        project_id=run.record.request.project_id,
        description=markers.RESERVED,
        device_id=run.server,
        device_owner=nics.owner_at_creation(run, entry),
        fixed_ips=entry.asked,
        security_groups=entry.security_groups,
    )
    try:
        return run.writes.send(run.network.create_port, new)
    except PortError as error:
        detail = error.detail or error.message
        addresses = " or ".join(ip.ip_address for ip in entry.asked if ip.ip_address)
        match error.code:
            case Code.OVER_QUOTA:
                raise quota.refusal(run, network, detail) from error
            case Code.ADDRESS_IN_USE:
                message = f"Address {addresses} is already in use on network {network.label}."
            case Code.NO_FREE_ADDRESS:
                message = f"Network {network.label} has no free IP address."
            case _:
                raise
        raise PortError(error.code, message, detail) from error
