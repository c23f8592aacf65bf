"""Ask Nova's API about servers and compute hosts. A cloud may have no Nova."""

from orchestrator.clients.cache import Cache
from orchestrator.clients.http import Reply, Transport, addressable, path


class NovaTransport(Transport):
    service = "Nova"

    def _is_from_proxy(self, reply: Reply) -> bool:
        return "itemNotFound" not in reply.body


class Nova:
    def __init__(self, transport: NovaTransport, computes: Cache[None, frozenset[str]]) -> None:
        self.transport, self._computes = transport, computes

    def present(self) -> bool:
        return self.transport.endpoint.url() is not None

    def has(self, server: str) -> bool:
        if not (addressable(server) and self.present()):
            return False
        # /servers/detail is a list, not a server.
        return "server" in self.transport.call("GET", path("servers", server), expect=(404,)).body

    def compute_hosts(self) -> set[str]:
        """The hosts whose nova-compute is up."""
        return set(self._computes.get(None, self._read_computes) or ())

    def _read_computes(self) -> frozenset[str]:
        if not self.present():
            return frozenset()
        reply = self.transport.call("GET", "/os-services", query={"binary": "nova-compute"})
        return frozenset(
            service["host"] for service in reply["services"] if service["state"] == "up"
        )
