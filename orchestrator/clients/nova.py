"""Ask Nova's API about servers. A cloud may have no Nova."""

from orchestrator.clients.http import Reply, Transport, addressable, path


class NovaTransport(Transport):
    service = "Nova"

    def _is_from_proxy(self, reply: Reply) -> bool:
        return "itemNotFound" not in reply.body


class Nova:
    def __init__(self, transport: NovaTransport) -> None:
        self.transport = transport

    def present(self) -> bool:
        return self.transport.endpoint.url() is not None

    def has(self, server: str) -> bool:
        if not (addressable(server) and self.present()):
            return False
        # /servers/detail is a list, not a server.
        return "server" in self.transport.call("GET", path("servers", server), expect=(404,)).body
