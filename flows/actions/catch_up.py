"""Before a caller's own call, bring a record that may be out of date in line with the cloud."""

from flows.actions import adoption
from flows.actions.undecided import MAY_RUN, screen_debts, undecided_error
from flows.checks import freshness
from flows.model import Request, State
from flows.model.errors import Code, PortError
from flows.model.record import Record
from flows.model.resources import Port
from flows.runtime.context import Run

# What the kind of a call says about the server's guest.
ENDS = frozenset({"release", "abandon"})
_NO_GUEST = frozenset({"prepare", "bind", "reschedule"})
_ENDS_A_MOVE = frozenset({"finish_move", "abort_move"})


def before_call(run: Run, request: Request | None) -> None:
    record = run.unit.found
    if run.unit.continuing:  # Its caller has heard no outcome, so nothing has followed it.
        run.unit.confirm()
    if run.unit.continuing or run.kind in ENDS:
        return
    if record and not run.unit.trusts_record and not (record.live and run.kind == "prepare"):
        try:
            _compare(run, record)
        except PortError as error:
            # The end of a move can still be recorded. Its debts are screened when they are paid.
            if not (error.retryable and run.kind in _ENDS_A_MOVE):
                raise
    if request and run.kind == "allocate" and not (run.unit.current and run.record.live):
        _find_lost_allocation(run, request)


def _compare(run: Run, record: Record) -> None:
    ports = adoption.named_ports(run)
    if run.kind in _NO_GUEST:
        _rebuild_on(run, record, ports)
    elif freshness.no_guest_can_exist(run, ports):
        run.unit.confirm()
    elif run.kind == "follow" and (record.move or not freshness.has_unfinished_work(run, ports)):
        adoption.adopt(run, None, ports)
    elif not screen_debts(run, ports):
        raise undecided_error(run, MAY_RUN)
    elif not record.live:
        run.unit.confirm()
    elif record.state is State.COMMITTED and freshness.is_current(run, ports):
        _go_on_from(run, record, ports)
    elif not ports:
        raise undecided_error(run, "it has no port, and its allocation is not where it was")
    elif len({port.host for port in ports}) > 1:
        raise undecided_error(run, "its ports are bound on different hosts")
    else:
        adoption.adopt(run, None, ports)


def _go_on_from(run: Run, record: Record, ports: list[Port]) -> None:
    if record.move and record.undecided and run.kind not in _ENDS_A_MOVE:
        raise undecided_error(run, "its move was interrupted")
    if record.undecided and not record.move:  # An attach or a reschedule was interrupted.
        adoption.adopt(run, None, ports)
    run.unit.confirm()


def _rebuild_on(run: Run, record: Record, ports: list[Port]) -> None:
    """The caller says that no guest runs, so only the list of ports needs to be right."""
    if record.live and freshness.is_newer(record, ports):
        adoption.adopt(run, None, ports)
    elif record.live:
        known = [port for port in ports if freshness.entry_of(record.ports, port)]
        adoption.take_in(run, known, None, forget_others=False)
        if not all(entry.seen for entry in run.record.ports):
            raise undecided_error(run, "the ledger does not know all of its ports")
    run.unit.confirm()


def _find_lost_allocation(run: Run, request: Request) -> None:
    """The call may repeat one that the ledger has lost. A new boot would take the guest's claim."""
    ports = adoption.unlisted_ports(run, None, request)
    if not any(port.host for port in ports):
        return
    has = {key for port in ports for key in (port.id, port.network_id)}
    if not all((nic.port_id or nic.network_id) in has for nic in request.nics):
        raise PortError(
            Code.SERVER_CONFLICT,
            f"Server {run.server} already exists with other NICs; release it first.",
        )
    adoption.start_record(run, ports, None, request)
