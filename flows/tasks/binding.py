"""One attempt on one host: claim it, then bind the ports there."""

from dataclasses import replace

from flows.actions import binding, cleanup, creation
from flows.checks import ports as port_checks
from flows.checks import topology
from flows.model import Constraints, Stage
from flows.model.errors import PortError
from flows.model.record import PortKeys
from flows.model.states import Event, after
from flows.runtime.context import Run
from flows.scheduling.shortlist import Choice
from flows.tasks.base import PortTask


class ClaimHost(PortTask):
    """Write the host into the ledger, then claim it in place of whatever the server held.

    Its revert ends the whole attempt: the host is marked as failed, the claim is dropped and the
    ports are unbound, or in a move put back on the source. The ports themselves stay.
    """

    def apply(self, run: Run, choice: Choice, ports: PortKeys, constraints: Constraints) -> None:
        record, entries = run.record, run.unit.entries(ports)
        candidate = record.with_current_groups(choice.candidate)
        alternates = tuple(map(record.with_current_groups, choice.alternates))
        port_checks.require_providers(entries, candidate)
        if candidate.allocations and (record.move or record).failed_hosts:
            candidate = replace(candidate, claimed=False)  # An earlier attempt has replaced it.
        first = not (record.placed or record.failed_hosts or run.unit.continuing)
        held = cleanup.our_consumers(record)
        record = after(Event.TRY_HOST, record, **record.aiming_at(candidate), alternates=alternates)
        run.unit.store_now(record.with_ports(*(replace(entry, touched=True) for entry in entries)))
        if not candidate.claimed and (held or any(run.record.claims.values())):
            binding.claim(run, constraints, assume_none=first)

    def undo(self, run: Run, error: PortError) -> None:
        if run.unit.wrote and run.record.aim:
            binding.leave_host(run)


class BindPorts(PortTask):
    """Bind the ports in parallel, with new addresses if the segment changes, and verify each.

    For a live migration the bindings are inactive. Ports that the compute side must bind only
    get their device_id here. `ClaimHost` reverts this.
    """

    def apply(self, run: Run, choice: Choice, ports: PortKeys) -> None:
        entries, move = run.unit.entries(ports), run.record.move
        run.reads.networks_of(entries)
        binds = run.record.stage is Stage.BIND or move is not None
        if run.in_nova and run.record.debts:  # No recovery keeps the watch for a late create.
            creation.delete_twins(run)
        binding.bind_all(run, entries, run.record.aim, choice.segments, binds=binds)
        topology.confirm(run, run.unit.entries(ports))  # The bind may have given new addresses.
        run.unit.store_later(
            after(Event.PORTS_BOUND, run.record, move=move and replace(move, bound=True))
        )
