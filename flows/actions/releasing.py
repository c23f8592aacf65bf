"""Before a release, find the server's ports that the record does not list."""

import contextlib

from flows.actions import adoption
from flows.model import Sighting, Stage, State
from flows.model.errors import PortError
from flows.model.record import Record
from flows.runtime.context import Run


def find_all_ports(run: Run, sighting: Sighting | None) -> bool:
    """Add the unlisted ports to the record. Return whether there is anything to release."""
    record = run.unit.found
    if record is None:
        return adoption.adopt_unknown(run, sighting, reserved=True)
    if not (record.live or run.unit.trusts_record or run.writes.unattended):
        with contextlib.suppress(PortError):  # A new server may have got its id since.
            adoption.adopt_unknown(run, sighting, briefly=True)
    elif _may_have_other_ports(run, record):
        _take_in_other_ports(run, record, sighting)
    return True


def _may_have_other_ports(run: Run, record: Record) -> bool:
    made_by_compute = record.state is State.COMMITTED and record.stage is Stage.COMPUTE
    return made_by_compute or (record.live and not run.unit.trusts_record)


def _take_in_other_ports(run: Run, record: Record, sighting: Sighting | None) -> None:
    known = {entry.port.id for entry in record.ports if entry.seen}
    try:
        ports = adoption.ports_of_server(run, sighting=sighting, briefly=True, reserved=True)
    except PortError:
        if sighting and not sighting.ports.keys() <= known:
            raise
        return
    adoption.take_in(run, ports, sighting, forget_others=False)
