"""Run the steps of a move that changes addresses, for one server, in this process."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, cast

from flows import readdress
from flows.actions import readdressing
from flows.model import NOVA
from flows.model.keepers import Keeper
from flows.model.resources import FixedIp, Port
from flows.operation import perform
from flows.runtime.context import Run
from flows.runtime.gateways import Network
from orchestrator.nova import translate
from orchestrator.nova.services import OPTIONS, Services
from orchestrator.system import RealSystem

Addresses = Mapping[str, tuple[FixedIp, ...]]


class KeeperPorts:
    def __init__(self, services: Services, context: Any, server: str, *, as_user: bool) -> None:
        self._cloud, self._context, self._server = services.cloud, context, server
        self._token = context.auth_token if as_user else None

    def start(self, seconds: float | None = None) -> Run:
        return Run.alone(
            self._cloud.network(self._context.global_id, self._token),
            self._cloud.placement(self._context.global_id),
            RealSystem(),
            server=self._server,
            caller=NOVA,
            seconds=seconds or OPTIONS.prepare_timeout,
        )

    def made_for(self, request: str) -> list[Keeper]:
        run = self.start()
        found = run.retry.until_deadline(readdressing.find, run.network, run.server)
        return [each for each in found if each.note.request == request and each.port]

    def accept(self, instance: Any, made_for: str) -> list[Keeper]:
        perform(
            self.start(),
            readdress.accept,
            made_for=made_for,
            move_request=self._context.request_id,
            launch=translate.launch(instance.launched_at),
            source=translate.sighting(instance).host or "",
        )
        return self.made_for(self._context.request_id)

    def swap(self, migration: str, *, back: bool) -> None:
        run, request = self.start(OPTIONS.bind_timeout), self._context.request_id
        perform(run, readdress.swap, move_request=request, migration=migration, back=back)


def supposing(neutron: Network, addresses: Addresses) -> Network:
    """For the usual checks of a move, with addresses that the ports do not have yet."""
    return cast(Network, _SupposedNeutron(neutron, addresses)) if addresses else neutron


class _SupposedNeutron:
    def __init__(self, neutron: Network, addresses: Addresses) -> None:
        self._neutron, self._addresses = neutron, addresses

    def __getattr__(self, name: str) -> Any:
        return getattr(self._neutron, name)

    def ports(self, ids: Collection[str]) -> dict[str, Port]:
        return {key: self._supposed(port) for key, port in self._neutron.ports(ids).items()}

    def ports_of(self, device_id: str) -> list[Port]:
        return [self._supposed(port) for port in self._neutron.ports_of(device_id)]

    def _supposed(self, port: Port) -> Port:
        if port.id not in self._addresses:
            return port
        return replace(port, fixed_ips=self._addresses[port.id], ip_allocation="deferred")
