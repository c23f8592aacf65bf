"""The tasks that only a compute runs."""

from dataclasses import replace

from flows.actions import binding, cleanup
from flows.checks import ports as port_checks
from flows.checks import topology
from flows.model import Candidate, HandOff, Stage, markers
from flows.model.errors import Code, PortError
from flows.model.record import PortKeys
from flows.model.resources import PortChange
from flows.model.states import Event, after
from flows.runtime.context import Run
from flows.scheduling.shortlist import Shortlist
from flows.tasks.base import PortTask


class TakeHandOff(PortTask):
    """Read the handed ports once: one that was deleted, taken or rebound fails the build.

    Its revert releases the ports that this compute made or took. The conductor releases the ports
    that it handed over.
    """

    default_provides = "ports"

    def apply(self, run: Run, hand_off: HandOff) -> PortKeys:
        record = run.record
        found = run.retry.until_deadline(run.network.ports, [each.port.id for each in record.ports])
        asked = record.request
        chosen = asked.subnets or any(nic.fixed_ips or nic.subnet_id for nic in asked.nics)
        entries = []
        for entry in record.ports:
            port = port_checks.still_ours(run, entry, found.get(entry.port.id))
            given = port.device_id in (run.server, entry.port.device_id)
            if not given or port.host not in (entry.port.host, hand_off.host):
                raise PortError(Code.PORT_IN_USE, f"Port {port.id} has been detached or rebound.")
            # Neutron chose a reserved port's address before the server's zone was known.
            ours = not chosen and port == entry.port and entry.is_reserved(port, run.server)
            entries.append(replace(entry, seen=port, pinned=bool(port.fixed_ips) and not ours))
        # Nova drops the event for a floating IP that is added before the server has a host.
        entries = port_checks.with_floating_ips(run, entries)
        for network in hand_off.networks:  # Each has only the subnets that its ports were on.
            ports = [entry.port for entry in entries if entry.network_id == network.id]
            if all(
                port.bound and all(network.subnet(ip.subnet_id) for ip in port.fixed_ips)
                for port in ports
            ):
                run.reads.networks[network.id] = network
        request = replace(record.request, max_stage=Stage.BIND)
        run.unit.store_later(replace(record.with_ports(*entries), request=request))
        return record.port_keys

    def undo(self, run: Run, error: PortError) -> None:
        if not (run.unit.found and run.unit.found.ports):
            cleanup.release(run, error.fault)


class BindHere(PortTask):
    """Bind the ports that are not bound on this host yet. `TakeHandOff` reverts this."""

    def apply(self, run: Run, ports: PortKeys, target: Candidate) -> None:
        entries = [replace(entry, touched=True) for entry in run.unit.entries(ports)]
        run.unit.store_later(after(Event.TRY_HOST, run.record, placed=target).with_ports(*entries))
        not_handed = {entry.network_id for entry in entries} - run.reads.networks.keys()
        run.reads.load_networks(not_handed, fresh=True)
        left = [
            entry
            for entry in entries
            if entry.port.host != target.host
            or not entry.port.bound
            or entry.port.id in target.profiles
        ]
        if left:
            segments = Shortlist(run, ports, lambda _: [target]).next().segments
            binding.bind_all(run, left, target, segments, binds=run.record.stage is Stage.BIND)
            topology.confirm(run, run.unit.entries(ports))


class NameZone(PortTask):
    """Put the server's zone into each port's device_owner.

    Nova does that only together with a change of host, which a live migration has made earlier.
    """

    def apply(self, run: Run, zone: str | None, project_id: str) -> None:
        owner = markers.device_owner(run.caller, zone)

        def attempt() -> None:
            for port in run.network.ports_of(run.server):
                is_nic = port.project_id == project_id and markers.belongs_to(port, run.caller)
                if is_nic and port.device_owner not in ("", owner):
                    run.writes.send(run.network.update_port, port, PortChange(device_owner=owner))

        run.retry.until_deadline(attempt)
