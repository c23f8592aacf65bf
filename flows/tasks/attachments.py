"""The tasks that add one NIC to a running server, or take one away."""

from dataclasses import replace

from flows.actions import allocations, binding, cleanup, following
from flows.checks import nics, rights, topology
from flows.checks import ports as port_checks
from flows.checks.validation import MAX_NICS
from flows.model import Candidate, Constraints, Nic, Sighting
from flows.model.errors import Code, PortError
from flows.model.record import PortKeys
from flows.runtime.context import Run
from flows.scheduling import constraints as scheduler_constraints
from flows.scheduling import needs, sources
from flows.scheduling.shortlist import Shortlist
from flows.tasks.base import PortTask


class AddNic(PortTask):
    """Check the NIC as at boot, and write its port into the ledger.

    Its revert takes the NIC away again, as a detach does.
    """

    default_provides = ("ports", "near_quota")

    def apply(self, run: Run, nic: Nic, security_groups: tuple[str, ...]) -> tuple[PortKeys, bool]:
        if not (run.unit.continuing and run.record.added_by(run.id)):
            record = run.record if run.in_nova else following.committed_record(run).at_rest()
            if len(record.ports) >= MAX_NICS:
                raise PortError(
                    Code.INVALID_REQUEST,
                    f"Server {run.server} has {MAX_NICS} NICs, which is the limit. "
                    "Detach one first.",
                )
            request = record.request if run.in_nova else rights.for_attach(record.request)
            entries = nics.resolve(run, replace(request, security_groups=security_groups), [nic])
            needs.usable_segments(run, entries)
            run.unit.store_now(replace(run.record, ports=(*run.record.ports, *entries)))
        return tuple(entry.key for entry in run.record.added_by(run.id)), False

    def undo(self, run: Run, error: PortError) -> None:
        for entry in run.record.added_by(run.id) if run.unit.current else ():
            cleanup.remove_port(run, entry, error.fault)


class CheckHost(PortTask):
    """Refuse a NIC that the server's host cannot serve, before anything is written."""

    def apply(self, run: Run, ports: PortKeys) -> None:
        Shortlist(run, ports, lambda _: filter(None, [run.record.placed])).next()


class ConstrainNic(PortTask):
    """Say what the caller must claim for the NIC."""

    default_provides = "constraints"

    def apply(self, run: Run, ports: PortKeys) -> Constraints:
        return scheduler_constraints.gather(run, ports, aggregates=False)


class TakeClaim(PortTask):
    """Note the providers and the PCI device that the caller has claimed for the NIC."""

    default_provides = "ports"

    def apply(self, run: Run, target: Candidate) -> PortKeys:
        port_checks.require_providers(run.record.ports, target)
        run.unit.store_later(replace(run.record, placed=target))
        return run.record.port_keys


class BindNic(PortTask):
    """Add the port's resource request to the server's claim, and bind it on the server's host.

    `AddNic` reverts this.
    """

    default_provides = "constraints"

    def apply(self, run: Run, ports: PortKeys) -> Constraints:
        if run.unit.continuing:
            port_checks.read_again(run, ports)
        topology.confirm(run, run.unit.entries(ports))
        (entry,), placed = run.unit.entries(ports), run.record.placed
        groups, segment, constraints = entry.port.resource_request.groups, None, Constraints()
        if placed:
            host = placed.host
            here = Candidate(host=host, zone=placed.zone)
            segment = Shortlist(run, ports, lambda _: [here]).next().segments[entry.key]
            if any(group.id not in placed.mappings for group in groups):
                constraints = scheduler_constraints.gather(run, ports, aggregates=False)
                extra = Shortlist(
                    run,
                    ports,
                    lambda listed: sources.named_hosts(run, listed, [host], {}, constraints),
                    constraints=constraints,
                )
                placed = allocations.plus(placed, extra.next().candidate)
        entry = replace(entry, touched=True)
        run.unit.store_now(replace(run.record, placed=placed).with_ports(entry))
        if placed and groups and not run.in_nova:
            binding.claim(run, constraints)
        binding.bind_all(run, [entry], placed, {entry.key: segment}, binds=True)
        topology.confirm(run, run.unit.entries(ports))
        return constraints


class RemoveNic(PortTask):
    """Delete the port or hand it back, and take its resources out of the server's claim.

    This is never reverted: unfinished work becomes a debt. A port that the server does not have is
    left alone.
    """

    def apply(self, run: Run, port_id: str, sighting: Sighting | None) -> None:
        known = run.unit.found.ports if run.unit.found else ()
        record = following.committed_record(run, sighting).at_rest()
        # A port that was deleted in Neutron is no longer listed, but may still hold resources.
        for entry in (*record.ports, *known):
            if entry.seen and entry.seen.id == port_id:
                cleanup.remove_port(run, replace(entry, pinned=True, named=False))
                return


class DropNic(PortTask):
    """Take away the NIC that this run has added."""

    cancellable = False

    def apply(self, run: Run) -> None:
        for entry in run.record.added_by(run.id):
            cleanup.remove_port(run, entry)


class FinishCleanup(PortTask):
    """No ledger keeps a compute's debts. So repeat them now, and fail if one is left."""

    def apply(self, run: Run) -> None:
        def pay() -> None:
            if any(not debt.paid for debt in run.record.debts):
                cleanup.pay(run, everything=True)
            for debt in run.record.debts:
                if not debt.paid:
                    code, _, message = debt.cause.partition(": ")
                    raise PortError(Code(code), message)

        run.retry.until_deadline(pay)
