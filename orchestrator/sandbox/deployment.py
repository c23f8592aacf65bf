"""A running cloud's APIs, and what bringing it up needs from whoever runs its processes."""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from keystoneauth1.adapter import Adapter
from keystoneauth1.identity import v3
from keystoneauth1.session import Session

from orchestrator.sandbox.errors import SandboxError
from orchestrator.sandbox.layout import Layout
from orchestrator.sandbox.polling import poll

TIMEOUT = 180
PATHS = {"keystone": "/v3", "neutron": "/v2.0", "nova": "/v2.1", "glance": "/v2"}
VERSIONS = {"nova": "compute 2.96", "placement": "placement 1.39"}

T = TypeVar("T")


class Account:
    """One user's clients. Their Neutron is reached directly, never through the proxy."""

    def __init__(self, layout: Layout, user: str) -> None:
        options: dict[str, Any] = layout.auth(user)
        self.session = Session(v3.Password(**options), timeout=TIMEOUT)
        self.session.session.trust_env = False  # Loopback needs no HTTP proxy.

        def client(name: str) -> Adapter:
            version = {"OpenStack-API-Version": VERSIONS[name]} if name in VERSIONS else {}
            url = layout.url(name) + PATHS.get(name, "")
            return Adapter(self.session, endpoint_override=url, additional_headers=version)

        self.keystone, self.glance = client("keystone"), client("glance")
        self.placement, self.neutron = client("placement"), client("neutron")
        self.nova = client("nova")


class Deployment(Account, abc.ABC):
    """Its own clients use the account that has the roles admin and service."""

    def connect(self, layout: Layout) -> None:
        self.layout = layout
        Account.__init__(self, layout, "service")

    @abc.abstractmethod
    def start(self, *names: str) -> None:
        """Start these programs, and do not wait for them."""

    @abc.abstractmethod
    def run(self, words: Sequence[str]) -> None:
        """Run a command of `programs` to its end, and raise if it fails."""

    @abc.abstractmethod
    def wait_on_bus(self, name: str) -> None:
        """Wait until this program takes messages."""

    @abc.abstractmethod
    def ended(self) -> Sequence[str]:
        """The names of the programs that should be running, and are not."""

    @functools.cached_property
    def project_id(self) -> str:
        """The id of project demo."""
        return str(self.keystone.get("/projects?name=demo").json()["projects"][0]["id"])

    def until(self, what: str, check: Callable[[], T | None], seconds: float = TIMEOUT) -> T:
        """Return check()'s first true result; fail early if a program has ended."""

        def check_while_running() -> T | None:
            if result := check():
                return result
            for name in self.ended():
                raise self.failure(f"The sandbox's {name} exited.", name)
            return None

        if result := poll(check_while_running, seconds):
            return result
        raise self.failure(f"Gave up waiting for {what} after {seconds} seconds.", "neutron")

    def failure(self, message: str, name: str) -> SandboxError:
        log = self.layout.log(name)
        tail = log.read_text(errors="replace")[-4000:] if log.exists() else ""
        return SandboxError(f"{message} The log of {name} ends with:\n{tail}")

    def wait_for(self, name: str) -> None:
        """Wait until this API answers."""

        def answers() -> bool:
            try:
                reply = self.session.session.get(self.layout.url(name), timeout=TIMEOUT)
            except OSError:
                return False
            return bool(reply.status_code < 400)

        self.until(name, answers)

    def providers(self, **query: str) -> list[dict[str, Any]]:
        """Placement's resource providers that match the query."""
        reply = self.placement.get("/resource_providers", params=query)
        return list(reply.json()["resource_providers"])
