"""The one rule: background work destroys only on evidence.

The ledger can be older than the cloud. So a lapsed hold, a passed deadline or a missing row is a
question, never a verdict. Work that no caller waits for needs a `Sign` that no guest uses what it
would delete, unbind, re-address or unclaim. What cannot be decided is kept and shown.

    take-over, lapse, debts, the watch    `examine`, which the engine calls before every graph.
                                          `Job.write` refuses such work any write without a sign.
    Nova's sweep, `portctl repair`        `check`, through the RPC method `permit_cleanup`.

Nova can be asked about its servers, so its sweep answers each question. Other callers have only
the hold to speak with, and that counts only while the ledger is trusted: see `Standing`.
"""

import logging
from dataclasses import replace

from flows import adoption, debts, markers
from flows.errors import Code, LeaseLost, PortError
from flows.facts import Port
from flows.job import Job
from flows.model import NOVA, Request, Sign, State
from flows.record import Debt, PortRecord, Record

__all__ = ["Sign", "check", "examine", "keep_undecided", "question"]

LOG = logging.getLogger(__name__)

ASK_AGAIN_SECONDS = 5.0

# What the kind of an operation says about the server's guest.
_ENDS = frozenset({"release", "abandon"})
_NO_GUEST = frozenset({"prepare", "bind", "reschedule"})
_WRITES_ONLY_THE_LEDGER = frozenset({"commit", "adopt", "question"})

_ASK_NOVA = "its build was interrupted, and Nova has not yet said whether the server runs"
_MAY_RUN = "the service was down or the ledger was restored, and a guest may use its ports"
_NEWER = "Neutron has ports or bindings of it that the ledger does not know"


def examine(job: Job, request: Request | None = None) -> bool:
    """Whether the operation's graph may run. Raises UNDECIDED if its caller must hear why not."""
    if job.ledger.standing is None or job.kind in _WRITES_ONLY_THE_LEDGER:
        return True
    if job.kind == "settle":
        return _may_settle(job)
    if job.unattended:
        _judge_take_over(job, request)
    else:
        _catch_up(job, request)
    job.found = job.ledger.record
    return True


def check(job: Job, sign: Sign) -> None:
    """For clean-up that is decided outside the service. Raises UNDECIDED to refuse it."""
    if sign is Sign.STOPPED:
        # A database that is behind shows a running server as one that waits for its build.
        for port in _named_ports(job):
            if port.status == "ACTIVE":
                raise _undecided(job, f"port {port.id} is active, so a guest may be running")


def question(job: Job, reason: str) -> None:
    """The caller has no row for the server. Forget it if nothing is left of it, or else keep it."""
    record = job.record
    if record.state is State.COMMITTED and not (
        _named_ports(job) or (not record.is_novas and _providers(job))
    ):
        job.note("forget", detail=reason)
        job.keep(replace(record, state=State.RELEASED, ports=(), placed=None, undecided=""))
    else:
        keep_undecided(job, reason)


def keep_undecided(job: Job, reason: str) -> None:
    record = job.record
    if record.undecided != reason:
        LOG.warning(
            "Keeping the ports and allocation of server %s, because %s.", job.server, reason
        )
        job.note("keep", result=Code.UNDECIDED.value, detail=reason)
        job.keep(replace(record, undecided=reason))


def _undecided(job: Job, reason: str) -> PortError:
    return PortError(
        Code.UNDECIDED,
        f"Nothing of server {job.server} was changed, because {reason}. If the server runs, "
        "call follow or run `portctl reconcile --apply`. If it does not, release it.",
    )


# Work that no caller waits for.


def _may_settle(job: Job) -> bool:
    record = job.found
    if record is None or job.standing.paused:
        return False
    try:
        if not job.trusts_record and record.debts:
            _screen_debts(job, _named_ports(job))
        if record.held and record.hold_until is not None and record.hold_until < job.began:
            _judge_lapse(job)
    except PortError as error:
        debts.postpone(job, error, ASK_AGAIN_SECONDS)
        return False
    job.sign = job.sign or Sign.RELEASED  # A debt is what its operation's caller asked for.
    return True


def _judge_lapse(job: Job) -> None:
    """Sets `job.lapsed` if the hold may end."""
    record = job.record
    renewable_until = job.standing.serving_since + job.hold_seconds
    if job.began < renewable_until:  # Its caller has not yet had a whole hold in which to renew.
        job.ledger.keep(replace(record, hold_until=renewable_until))
        return
    if record.state is not State.COMMITTED:  # A move that has no target holds nothing.
        ports = _named_ports(job)
        sign = Sign.UNUSED if _unused(job, ports) else Sign.LAPSED
        if sign is Sign.LAPSED and (reason := _reason_to_keep(job, ports)):
            keep_undecided(job, reason)
            return
        if record.ports or record.allotment:
            job.ledger.permit(sign)
        job.sign = sign
        job.confirm()
    job.lapsed = True


def _reason_to_keep(job: Job, ports: list[Port]) -> str:
    if job.record.is_novas:
        return _ASK_NOVA
    if _newer(job.record, ports):
        return _NEWER
    return "" if job.trusts_record else _MAY_RUN


def _judge_take_over(job: Job, request: Request | None) -> None:
    overdue = job.ledger.cancelled or job.began > job.deadline
    if job.standing.paused:
        reason = "clean-up is paused, and its last operation was interrupted"
    elif job.caller == NOVA and job.kind in _ENDS:  # Nova never uses an id again.
        job.sign = Sign.RELEASED
        return
    elif job.ledger.began_in_this_epoch and not (job.caller == NOVA and overdue):
        job.sign = Sign.LAPSED  # Its caller has heard no outcome, so it has started no guest.
        _catch_up(job, request)
        return
    else:
        try:
            reason = _judge_interrupted(job, request)
        except PortError as error:
            raise LeaseLost(job.id) from error  # It is taken over again when the lease has lapsed.
    if reason:
        if job.found:
            keep_undecided(job, reason)
        raise _undecided(job, reason)


def _judge_interrupted(job: Job, request: Request | None) -> str:
    """The operation may have ended long ago, and its caller may have started a guest."""
    record, ports = job.found, _named_ports(job, request)
    if record is None:
        job.sign = None if ports else Sign.UNUSED
    elif _unused(job, ports):
        job.sign = Sign.UNUSED
    elif record.is_novas and record.state is not State.COMMITTED:
        return _ASK_NOVA
    elif not record.held or record.state is State.COMMITTED:
        if not _screen_debts(job, ports):
            return _MAY_RUN
        if job.continuing and record.move is None and job.kind != "attach":
            job.sign = Sign.RELEASED  # Only its debts are left, and those have been screened.
        elif (
            ports and not _newer(record, ports) and all(_unchanged(record, port) for port in ports)
        ):
            job.sign = Sign.UNUSED
            job.ledger.cancel()  # Its caller may have heard that it failed, so it must not succeed.
    if job.sign is None:
        return _NEWER if record is None or _newer(record, ports) else _MAY_RUN
    if record and job.sign is Sign.UNUSED and _screen_debts(job, ports) and record.live:
        job.confirm()
    return ""


# A caller's own call, on a record that may be out of date.


def _catch_up(job: Job, request: Request | None) -> None:
    record = job.found
    if job.continuing:  # Its caller has not heard the outcome, so nothing has followed it.
        job.confirm()
    if job.continuing or job.kind in _ENDS:
        return
    if record and not job.trusts_record and not (record.live and job.kind == "prepare"):
        _compare(job, record)
    record = job.ledger.record
    if job.kind == "allocate" and not (record and record.live):
        adoption.adopt_unknown(job, None, request)  # It may repeat a call that the ledger has lost.


def _compare(job: Job, record: Record) -> None:
    if record.is_novas and record.state is State.COMMITTED:
        return  # Nova says where the server is, each time that it matters.
    ports = _named_ports(job)
    if job.kind in _NO_GUEST:
        _rebuild_on(job, record, ports)
    elif _unused(job, ports):
        job.confirm()
    elif job.kind == "follow" or record.is_novas:
        adoption.adopt(job, None, ports)
    elif not _screen_debts(job, ports):
        raise _undecided(job, _MAY_RUN)
    elif not ports and _claimed_elsewhere(job):
        raise _undecided(job, "it has no port, and its allocation is not on the recorded host")
    elif not record.live or _still_stands(job, record, ports):
        job.confirm()
    elif len({port.host for port in ports}) > 1:
        raise _undecided(job, "its ports are bound on different hosts")
    else:
        adoption.adopt(job, None, ports)


def _rebuild_on(job: Job, record: Record, ports: list[Port]) -> None:
    """The caller says that no guest runs, so only the list of ports needs to be right."""
    if record.live and not record.is_novas and _newer(record, ports):
        adoption.adopt(job, None, ports)
    elif record.live:
        adoption.take_in(
            job, [port for port in ports if _entry(record.ports, port)], None, forget_others=False
        )
        if not all(entry.seen for entry in job.record.ports):
            raise _undecided(job, "the ledger does not know all of its ports")
    job.confirm()


def _still_stands(job: Job, record: Record, ports: list[Port]) -> bool:
    ends_the_move = record.move and job.kind in ("finish_move", "abort_move")
    return (
        record.state is State.COMMITTED
        and not _newer(record, ports)
        and bool(ends_the_move or not record.undecided)
    )


# What Neutron and Placement show.


def _named_ports(job: Job, request: Request | None = None) -> list[Port]:
    if job.nova_network:
        return []
    return adoption.ports_of_server(job, request.project_id if request else None, briefly=True)


def _unused(job: Job, ports: list[Port]) -> bool:
    """Whether no guest can exist."""
    record = job.record
    if job.nova_network:
        return not (record.live and record.placed)
    if record.is_novas:  # Its computes make ports by themselves, later than it claims.
        return not (ports or debts.our_consumers(record) and record.held)
    if record.state is State.COMMITTED:
        return False
    if not _newer(record, ports) and _never_given(job):
        return True
    return not ports and not (record.live and _providers(job))


def _providers(job: Job) -> set[str]:
    return set(job.briefly(job.placement.allocation, job.record.consumer).providers)


def _claimed_elsewhere(job: Job) -> bool:
    recorded = job.record.claims[job.record.consumer].keys()
    held = recorded if job.nova_network else _providers(job)
    return bool(recorded or held) and recorded.isdisjoint(held)


def _never_given(job: Job) -> bool:
    """A guest starts only when all of its ports are bound, and one is still as it was before."""
    entries = [entry for entry in job.record.ports if entry.seen and not entry.seen.device_id]
    found = job.briefly(job.network.ports, [entry.port.id for entry in entries])
    return any(
        (port := found.get(entry.port.id))
        and not port.device_id
        and (
            port.description == markers.description(job.server)
            or port.revision == entry.port.revision
        )
        for entry in entries
    )


def _newer(record: Record, ports: list[Port]) -> bool:
    """Whether Neutron shows something that no write under this record can have caused."""
    owed = [debt.port for debt in record.debts if debt.port]
    move = record.move
    hosts = {each.host for each in (record.placed, record.aim) if each}
    if record.state is not State.COMMITTED or move:
        hosts |= {"", *(move or record).failed_hosts}
    return any(
        not _entry(owed, port) and not (_entry(record.ports, port) and port.host in (hosts or {""}))
        for port in ports
    )


def _entry(entries: tuple[PortRecord, ...] | list[PortRecord], port: Port) -> PortRecord | None:
    return next((entry for entry in entries if entry.describes(port)), None)


def _unchanged(record: Record, port: Port) -> bool:
    entries = [*record.ports, *(debt.port for debt in record.debts if debt.port)]
    entry = _entry(entries, port)
    return bool(
        entry
        and entry.seen
        and (entry.seen.device_id, entry.seen.host) == (port.device_id, port.host)
        and port.revision < entry.seen.revision + 2  # To leave and come back takes two writes.
    )


def _screen_debts(job: Job, ports: list[Port]) -> bool:
    """Set aside each debt that a guest newer than the record could suffer from. True if none."""
    record = job.record
    final = (record.is_novas and not record.live) or _unused(job, ports)
    risky = [debt for debt in record.debts if not final and _is_risky(record, debt, ports)]
    if not (ports or record.live or record.is_novas):
        # Either a late write has claimed for it, or a new server with its id and no port.
        watched = [debt for debt in record.debts if debt.consumers and debt.paid]
        risky = watched if watched and _providers(job) else []
    debts.set_aside(job, risky, f"{Code.UNDECIDED.value}: {_MAY_RUN}")
    if not risky:
        return True
    keep_undecided(job, _NEWER if _newer(record, ports) else _MAY_RUN)
    return False


def _is_risky(record: Record, debt: Debt, ports: list[Port]) -> bool:
    if debt.port is None:
        return _newer(record, ports) or not (
            ports and all(_is_in_step(record, port) for port in ports) or debt.host
        )
    if debt.port.owned and not record.entry(debt.key):
        return False  # No later operation takes back the decision to delete a port.
    return any(debt.port.describes(port) and not _is_in_step(record, port) for port in ports)


def _is_in_step(record: Record, port: Port) -> bool:
    """Whether the port is where the record wants it, or has not been written since."""
    entry = _entry(record.ports, port)
    if entry is None:
        owed = _entry([debt.port for debt in record.debts if debt.port], port)
        return bool(owed and owed.owned) or _unchanged(record, port)
    return port.host == (record.active.host if record.active else "") or _unchanged(record, port)
