"""Create the ports that the record lists, and again if one is deleted too early.

A new port names its server and is marked as reserved. So after a lost reply it can be found, and
is not created twice.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from flows.actions import port_writes
from flows.checks import nics, quota
from flows.checks import ports as port_checks
from flows.model import markers
from flows.model.errors import Code, PortError, raise_worst
from flows.model.record import PortKeys, PortRecord
from flows.model.resources import NewPort, Port
from flows.runtime.context import Run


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
        for port in port_writes.spare_ports(run) if run.writes.may_arrive_late and missing else ():
            fitting = (entry for entry in missing if _may_be(entry, port))
            if entry := max(fitting, key=_demands, default=None):
                take(entry, port)

    def attempt() -> None:
        nonlocal at_once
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
            if not all(error.retryable for error in errors.values()):
                take_unanswered()  # The first create may have taken the address or the quota.
            raise_worst(errors.get(entry.key) for entry in missing)

    if missing:
        run.retry.until_deadline(attempt)


def _may_be(entry: PortRecord, port: Port) -> bool:
    return port.network_id == entry.network_id and all(
        any(
            asked.subnet_id == has.subnet_id and asked.ip_address in ("", has.ip_address)
            for has in port.fixed_ips
        )
        for asked in entry.asked
    )


def _demands(entry: PortRecord) -> tuple[int, int]:
    return sum(bool(each.ip_address) for each in entry.asked), len(entry.asked)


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
