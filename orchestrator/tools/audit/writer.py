"""The writes that a repair can make. Each is logged. One that removes anything needs evidence."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from flows.actions import port_writes
from flows.model import Sign
from flows.model.errors import Code, PortError
from flows.model.resources import Port, PortChange, Resources
from orchestrator.clients.inventory import Inventory
from orchestrator.rpc.client import Client
from orchestrator.tools.audit import shares
from orchestrator.tools.audit.case import Case

T = TypeVar("T")


@dataclass(frozen=True)
class Writer:
    cloud: Inventory
    log: Callable[[str], None]
    ledger: Client | None
    server: str
    sign: Sign | None

    def _permit(self) -> None:
        """Raise UNDECIDED if there is no evidence, or CLEANUP_PAUSED while clean-up is paused."""
        if self.sign is None:
            raise PortError(
                Code.UNDECIDED,
                f"Nothing was removed, because there is no evidence that server {self.server} "
                "is gone. Check Nova's databases.",
            )
        if self.ledger:
            self.ledger.permit_cleanup(self.server, self.sign)

    def update_port(self, port: Port, change: PortChange) -> Port:
        self._permit()
        self.log(f"before: {_describe(port)}")
        # Neutron ignores If-Match on a PUT that only repeats the host.
        change = replace(change, device_id=port.device_id)

        def put() -> Port:
            return self.cloud.network.update_port(port, change)

        updated = put() if change.profile is None else _as_service("write binding:profile", put)
        self.log(f"after: {_describe(updated)}")
        return updated

    def delete_port(self, port: Port) -> None:
        self._permit()
        self.log(f"before: {_describe(port)}")
        self.cloud.network.delete_port(port)
        self.log(f"after: port {port.id} is deleted")

    def delete_binding(self, port: Port, host: str) -> None:
        self._permit()
        # This API has no If-Match, and deleting a binding that has become active breaks the port.
        if not any(
            each.host == host and not each.active for each in self.cloud.network.bindings(port.id)
        ):
            raise PortError(Code.CONCURRENT_UPDATE, f"The bindings of port {port.id} have changed.")
        self.log(f"before: port {port.id} has an inactive binding on {host}")
        _as_service("delete a binding", lambda: self.cloud.network.delete_binding(port.id, host))
        self.log(f"after: port {port.id} has no binding on {host}")

    def allocate(self, case: Case, providers: dict[str, Resources]) -> None:
        """Replace the allocation, if it still has the generation that was read."""
        if shares.without(case.allocation.providers, providers):
            self._permit()
        self.log(f"before: {case.id} holds {case.trees.describe(case.allocation.providers)}")
        self.cloud.placement.replace([replace(case.allocation, providers=providers)])
        self.log(f"after: {case.id} holds {case.trees.describe(providers)}")


def _as_service(what: str, write: Callable[[], T]) -> T:
    try:
        return write()
    except PortError as error:
        if error.code is not Code.CREDENTIALS_REFUSED:
            raise
        raise PortError(
            error.code,
            f"Neutron lets only the `service` role {what}. The `admin` role is not enough. "
            "Run the command again with an account that has both roles.",
            error.detail,
        ) from None


def _describe(port: Port) -> str:
    addresses = ",".join(each.ip_address for each in port.fixed_ips) or "none"
    return (
        f"port {port.id} network={port.network_id} mac={port.mac_address} addresses={addresses} "
        f"host={port.host or 'none'} vif_type={port.vif_type} "
        f"allocation={json.dumps(port.profile.get(port_writes.ALLOCATION_KEY))}"
    )
