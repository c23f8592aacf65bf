"""A move that may give its server new addresses, if an operator or its owner has asked for that."""

from collections import Counter
from typing import Any

from nova import exception, objects
from nova.virt import configdrive

from flows.actions import readdressing
from flows.model import NOVA, Constraints, MoveKind, MoveRequest, keepers, markers
from flows.model.errors import Code, PortError
from flows.model.keepers import Keeper
from flows.model.resources import FixedIp
from flows.scheduling import new_addresses
from orchestrator.nova import marks, translate
from orchestrator.nova.conductor.moves import Move
from orchestrator.nova.conductor.scheduling import Select, any_host
from orchestrator.nova.keepers import Addresses, KeeperPorts
from orchestrator.nova.ports import Ports


class ReaddressingMove(Move):
    def __init__(self, tasks: Any, context: Any, instance: Any, kind: MoveKind) -> None:
        super().__init__(tasks, context, instance, kind)
        self._tasks, self._context, self._instance, self._kind = tasks, context, instance, kind
        # A keeper is not the user's port, and does not count against the user's quota.
        self._keepers = KeeperPorts(tasks.services, context, instance.uuid, as_user=False)

    def schedule(self, select: Select, spec: Any) -> list[list[Any]]:
        """An owner's consent is used only if no host can serve the present addresses."""
        try:
            return self._schedule(select, spec)
        except PortError as error:  # Stock Nova's path could end where no address is routed.
            self.refusal = error.message
            raise exception.NoValidHost(message=error.message) from error

    def _schedule(self, select: Select, spec: Any) -> list[list[Any]]:
        context, instance = self._context, self._instance
        # `portctl drain` makes the keepers itself, and sends their request id with the move.
        request = context.global_id if context.is_admin else ""
        if not (request.startswith(keepers.DRAIN_REQUEST) and self._has_keepers(request)):
            try:
                return super().schedule(select, spec)
            except exception.NoValidHost:
                request = context.request_id
                if not (keepers.consents(instance.metadata) and self._reserve(spec, request)):
                    raise
        spec = translate.constrained(spec, Constraints(), self._unable_hosts())
        instance.system_metadata[marks.KEEPERS] = "True"
        instance.save()
        with self._tasks.threads.waiting():
            accepted = self._keepers.accept(instance, request)
        if not accepted:
            raise _refusal("the new address is no longer reserved")
        self.begin_again(self._supposing({each.note.port_id: _after(each) for each in accepted}))

        def select_if_prepared(constrained: Any) -> list[list[Any]]:
            if not self.is_prepared:
                raise _refusal("this move takes stock Nova's path. See the conductor's log")
            return select(constrained)

        return super().schedule(select_if_prepared, spec)

    def _has_keepers(self, request: str) -> bool:
        with self._tasks.threads.waiting():
            return bool(self._keepers.made_for(request))

    def _supposing(self, addresses: Addresses) -> Ports:
        return Ports(self._tasks.services, self._context, self._instance.uuid, supposed=addresses)

    def _unable_hosts(self) -> set[str]:
        """The hosts whose compute would not swap the addresses. Raises if no host will do."""
        nodes = objects.ComputeNodeList.get_all(self._context.elevated())
        unable = {each.host for each in nodes if marks.KEEPERS not in (each.stats or {})}
        if self._kind is MoveKind.COLD and self._instance.host in unable:
            raise _refusal("the server's host could not revert that. It needs port-nova-compute")
        if self._kind is MoveKind.COLD and configdrive.required_by(self._instance):
            raise _refusal("the config drive would keep the old one. Shelve and unshelve instead")
        if unable == {each.host for each in nodes}:
            raise _refusal("no host runs this release's port-nova-compute")
        return unable

    def _reserve(self, spec: Any, request: str) -> bool:
        """Find a host as if the ports had no addresses, and reserve new ones there."""
        run, sighting = self._keepers.start(), translate.sighting(self._instance)
        read = run.retry.a_few_times
        with self._tasks.threads.waiting():
            listed = read(run.network.ports, sighting.ports.keys())
            networks = run.reads.load_networks({p.network_id for p in listed.values()}, fresh=True)
        ports = [p for p in listed.values() if p.fixed_ips and networks[p.network_id].routed]
        if not (ports and self._tasks.chooser.follows_move(self._instance)):
            return False
        skip, bare = self._unable_hosts(), self._supposing({port.id: () for port in ports})
        with self._tasks.threads.waiting():
            bare.prepare_move(MoveRequest(kind=self._kind), sighting)
            constraints = bare.check_constraints()
        if not (found := any_host(self._context, translate.constrained(spec, constraints, skip))):
            return False
        host, owner = found.service_host, markers.device_owner(NOVA, found.availability_zone)
        with self._tasks.threads.waiting():
            reached = read(run.network.physical_networks, [host], fresh=True).get(host, ())
            free, taken = read(run.network.free_addresses, [*networks], len(ports)), Counter[str]()
            changes = [
                new_addresses.change_for(p, networks[p.network_id], reached, owner, free, taken)
                for p in ports
            ]
            readdressing.reserve(run, [each for each in changes if each], request)
        return any(changes)


def _refusal(cause: str) -> PortError:
    return PortError(Code.UNSUPPORTED, f"The server cannot get a new address: {cause}.")


def _after(keeper: Keeper) -> tuple[FixedIp, ...]:
    assert keeper.port
    staying = (each for each in keeper.port.fixed_ips if each.subnet_id not in keeper.note.leave)
    return *staying, *(ip for ip in keeper.own.fixed_ips if ip.subnet_id in keeper.note.take)
