"""Which hosts to try, and the retry over them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from taskflow import retry

from flows.actions import binding, cleanup
from flows.checks import ports as port_checks
from flows.checks import records, topology
from flows.model import Candidate, Constraints, State
from flows.model.errors import LeaseLost, PortError
from flows.model.record import PortKeys
from flows.model.states import Event, after
from flows.operation import as_port_error
from flows.runtime import engine
from flows.runtime.context import Run
from flows.scheduling import bandwidth, fitness, sources
from flows.scheduling import constraints as scheduler_constraints
from flows.scheduling.shortlist import Choice, EveryHostFailed, Shortlist
from flows.tasks.base import PortTask


class Constrain(PortTask):
    """Work out what the caller's scheduler must honour. Writes nothing."""

    default_provides = "constraints"

    def apply(self, run: Run, ports: PortKeys) -> Constraints:
        constraints, move = scheduler_constraints.for_another_scheduler(run, ports), run.record.move
        if move and move.hosts:
            forced = [Candidate(host=host) for host in move.hosts]
            Shortlist(run, ports, lambda _: forced, constraints=constraints).next()
            fitness.require_one_of(move.hosts, constraints)
        if run.in_nova and not move and not run.record.placed:
            bandwidth.require_reported(run, constraints)
        return constraints


class FindGuarantees(PortTask):
    """For a prediction: raise if no host has the ports' guarantees free. Writes nothing."""

    def apply(self, run: Run, constraints: Constraints) -> None:
        bandwidth.require_free(run, constraints)


class ConstrainByName(PortTask):
    """Name the hosts that cannot serve the ports, from what Neutron says now. Writes nothing."""

    default_provides = "constraints"

    def apply(self, run: Run, ports: PortKeys) -> Constraints:
        return scheduler_constraints.by_name(run, ports)


class ListHosts(PortTask):
    """List the caller's candidates, or else Placement's. Writes nothing."""

    default_provides = ("shortlist", "constraints")

    def apply(
        self, run: Run, ports: PortKeys, candidates: Sequence[Candidate] | None
    ) -> tuple[Shortlist, Constraints]:
        record = run.record
        if run.unit.continuing or (not record.move and any(each.touched for each in record.ports)):
            port_checks.read_again(run, ports)
        topology.confirm(run, run.unit.entries(ports))
        if candidates is None and record.caller_schedules and not record.move:
            candidates = record.alternates
        constraints = Constraints()
        if candidates is None:
            constraints = scheduler_constraints.gather(
                run, ports, aggregates=run.settings.query_aggregates
            )
        return sources.shortlist(run, ports, candidates, constraints), constraints


class NameHost(PortTask):
    """For a dry run: note the host that would be tried first. Writes nothing."""

    def apply(self, run: Run, shortlist: Shortlist, ports: PortKeys) -> None:
        choice = shortlist.next()
        for entry in run.unit.entries(ports):
            segment = choice.segments[entry.key]
            run.unit.note(
                "would-bind",
                host=choice.candidate.host,
                network=entry.network_id,
                port=entry.seen.id if entry.seen else None,
                segment=segment.segment_id if segment else None,
            )
        usable = tuple(each for each in choice.alternates if not shortlist.unfit(each.host))
        run.unit.store_later(
            after(Event.TRY_HOST, run.record, placed=choice.candidate, alternates=usable)
        )


class NextHost(retry.Retry):
    """Give each attempt the next host that can serve the ports, while failures are the host's."""

    default_provides = "choice"

    def __init__(self) -> None:
        super().__init__(
            name="next-host", requires=("run", "shortlist", "ports"), auto_extract=False
        )

    def execute(self, history: retry.History, *args: Any, **values: Any) -> Choice:
        run: Run = values["run"]
        shortlist: Shortlist = values["shortlist"]
        try:
            if len(history):
                tried, failures = history[-1]
                error = engine.decisive(failures.values())
                shortlist.failed(tried.candidate.host, as_port_error(run, error))
                port_checks.read_again(run, values["ports"])
            return shortlist.next()
        except LeaseLost:
            raise
        except Exception as raised:
            raise as_port_error(run, raised) from None

    def on_failure(self, history: retry.History, *args: Any, **values: Any) -> retry.Decision:
        _, failures = history[-1]
        again = engine.is_hosts_fault(engine.decisive(failures.values()))
        return retry.Decision.RETRY if again else retry.Decision.REVERT_ALL


class TakeCandidates(PortTask):
    """Begin a bind on the caller's own candidates, which puts the ports under a hold again.

    Its revert keeps the ports, so that the caller can offer other hosts or release. A server
    that was committed is so again, and does not lapse.
    """

    default_provides = "ports"

    def apply(self, run: Run) -> PortKeys:
        record = records.live_record(run).at_rest()
        if not run.unit.continuing:
            run.unit.store_later(
                after(
                    Event.BIND_AGAIN,
                    record,
                    was_committed=record.was_committed or record.state is State.COMMITTED,
                    caller_schedules=True,
                    failed_hosts=(),
                    failure=None,
                )
            )
        return record.port_keys

    def undo(self, run: Run, error: PortError) -> None:
        binding.end_without_host(run, error.fault)


class LeaveHost(PortTask):
    """Begin a reschedule: the server's host has failed.

    Its revert releases the server if every host has now failed. If hosts are left that cannot
    serve just now, the ports stay.
    """

    default_provides = "ports"

    def apply(self, run: Run) -> PortKeys:
        record = records.live_record(run).at_rest()
        if not run.unit.continuing:
            # A server with no host ran out of hosts last time. They may have recovered since.
            failed = (
                (*record.failed_hosts, record.placed.host)
                if record.placed
                else record.failed_hosts[:1]
            )
            run.unit.store_later(replace(record, failed_hosts=failed, failure=None))
        return record.port_keys

    def undo(self, run: Run, error: PortError) -> None:
        if isinstance(error, EveryHostFailed) and not sources.has_untried_hosts(run):
            cleanup.release(run, error.fault)
        else:
            binding.end_without_host(run, error.fault)
