"""Ask Keystone about projects."""

from orchestrator.clients.cache import Cache
from orchestrator.clients.http import Reply, Transport, addressable, path, plausible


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

    def projects_named(self, name: str) -> dict[str, str]:
        """Return the domain of each such project, by id. There are none if we may not ask."""
        if not plausible(name) or self.transport.endpoint.url() is None:
            return {}
        reply = self.transport.call("GET", "/projects", query={"name": name}, expect=(403,))
        found = reply["projects"] if reply.ok else ()
        return {each["id"]: f"domain {each['domain_id']}" for each in found}
