"""Ask Keystone whether a project exists."""

from orchestrator.clients.cache import Cache
from orchestrator.clients.http import Reply, Transport, addressable, path


class IdentityTransport(Transport):
    service = "Keystone"
    version_path = "/v3"

    def _is_from_proxy(self, reply: Reply) -> bool:
        return not isinstance(reply.body.get("error"), dict)


class Identity:
    def __init__(self, transport: IdentityTransport, known: Cache[str, bool]) -> None:
        self.transport, self._known = transport, known

    def project_exists(self, project_id: str) -> bool:
        """Also True if we cannot check: our account may not ask, or Keystone has no endpoint."""

        def ask() -> bool | None:
            if self.transport.endpoint.url() is None:
                return True
            reply = self.transport.call("GET", path("projects", project_id), expect=(403, 404))
            return None if reply.status == 404 else True

        return addressable(project_id) and bool(self._known.get(project_id, ask))
