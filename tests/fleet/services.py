"""What Keystone, Neutron, Placement and Nova answer to the checks, on loopback."""

import contextlib
import threading

from orchestrator.monitoring.status.cloud_checks import EXTENSIONS
from tests.clients.mock import PASSWORD, Mock


class Services(Mock):
    """It starts as a cloud in which all is well."""

    def __init__(self):
        super().__init__()
        self.password, self.roles = PASSWORD, ["admin", "service"]
        self.extensions = list(EXTENSIONS)
        self.hosts = {"nova-conductor": ["ctl1"], "nova-compute": ["a1"]}
        self.routes = {
            "/extensions": lambda _: (200, {"extensions": [{"alias": a} for a in self.extensions]}),
            "/resource_classes/VCPU": (200, {"name": "VCPU"}),
            "/subnets": (200, {"subnets": []}),
            "/os-services": self._services,
        }

    @classmethod
    @contextlib.contextmanager
    def running(cls):
        with cls() as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            yield server
            server.shutdown()

    def account(self, password):
        return (
            f"[neutron]\nauth_type = v3password\nauth_url = {self.url}/identity/v3\n"
            f"user_id = service\npassword = {password}\nproject_id = service\n"
        )

    def answer(self, seen):
        if not seen.path.endswith("/auth/tokens"):
            return super().answer(seen)
        if seen.body["auth"]["identity"]["password"]["user"]["password"] != self.password:
            return 401, {"error": {"message": "The request requires authentication."}}
        status, body = super().answer(seen)
        body["token"]["roles"] = [{"id": each, "name": each} for each in self.roles]
        return status, body

    def _services(self, seen):
        return 200, {
            "services": [
                {"binary": binary, "host": host, "state": "up"}
                for binary in seen.query.get("binary", self.hosts)
                for host in self.hosts[binary]
            ]
        }
