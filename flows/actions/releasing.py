"""Before a release, find what the server has and its record does not list."""

import contextlib
from dataclasses import replace

from flows.actions import adoption, cleanup
from flows.model import Request, Sighting, Stage, State, markers
from flows.model.errors import Code, PortError
from flows.model.record import Record
from flows.runtime.context import Run


def find_everything(run: Run, sighting: Sighting | None) -> bool:
    """Add what is unlisted to the record. Return whether there is anything to release."""
    record = run.unit.found
    if record is None:
        if not (adoption.adopt_unknown(run, sighting, reserved=True) or _find_claim(run, sighting)):
            return False
    elif not (record.live or run.unit.trusts_record or run.writes.unattended):
        with contextlib.suppress(PortError):  # A new server may have got its id since.
            adoption.adopt_unknown(run, sighting, briefly=True)
    elif _may_have_other_ports(run, record):
        _take_in_other_ports(run, record, sighting)
    if record is None or record.size_lost or not (run.unit.trusts_record or run.writes.unattended):
        _owe_unlisted_claim(run)
    return True


def _owe_unlisted_claim(run: Run) -> None:
    """The ledger may have lost a claim. This debt drops one only if it has our consumer type."""
    record = run.record
    if not (run.in_nova or record.caller != run.caller or cleanup.our_consumers(record)):
        only_ours = replace(record, caller_schedules=False)
        run.unit.store_later(only_ours.owing(run.system.now(), consumers=(record.consumer,)))


def _find_claim(run: Run, sighting: Sighting | None) -> bool:
    """The ledger may have lost a server that has no port. Nothing then shows who its caller is."""
    if run.in_nova or run.nova_network:
        return False
    held = run.retry.until_deadline(run.placement.allocation, markers.consumer(run.server))
    if not (held.providers and held.consumer_type == markers.CONSUMER_TYPE):
        return False
    if not sighting or sighting.project_id != held.project_id:
        raise PortError(
            Code.UNDECIDED,
            f"The ledger does not know server {run.server}, which has an allocation and no port. "
            "If it is yours, release it again with a sighting that names its project, or with "
            "`portctl release --project`.",
        )
    request = Request(server=run.server, project_id=held.project_id)
    run.unit.store_later(Record(request=request, caller=run.caller))
    return True


def _may_have_other_ports(run: Run, record: Record) -> bool:
    made_by_compute = record.state is State.COMMITTED and record.stage is Stage.COMPUTE
    return made_by_compute or (record.live and not run.unit.trusts_record)


def _take_in_other_ports(run: Run, record: Record, sighting: Sighting | None) -> None:
    known = {port.id for port in record.seen_ports}
    try:
        ports = adoption.ports_of_server(run, sighting=sighting, briefly=True, reserved=True)
    except PortError:
        if sighting and not sighting.ports.keys() <= known:
            raise
        return
    adoption.take_in(run, ports, sighting, forget_others=False)
