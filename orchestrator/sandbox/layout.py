"""Where a cloud's files, ports, databases and bus are, and which accounts it has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

APIS = ("keystone", "placement", "neutron", "nova", "glance")
DATABASES = ("keystone", "placement", "neutron", "glance", "nova_api", "nova_cell0", "nova_cell1")
ACCOUNTS = {"admin": ("admin",), "service": ("admin", "service"), "demo": ("member",)}
"""Each user's roles in the project of the same name. Keystone's bootstrap makes the first."""
REGION = "sandbox"


def sqlite_url(name: str) -> str:
    """Every service runs in the cloud's directory, so the URL needs no path that could break it."""
    return f"sqlite:///{name}.db?timeout=30"


@dataclass(frozen=True)
class Layout:
    root: Path
    ports: Mapping[str, int]
    """One for each API. With one for ``proxy``, the catalog leads to Neutron through the proxy."""
    passwords: Mapping[str, str]
    transport_url: str
    database_url: Callable[[str], str] = sqlite_url

    def url(self, name: str) -> str:
        return f"http://127.0.0.1:{self.ports[name]}"

    def conf(self, service: str, name: str | None = None) -> Path:
        return self.root / "etc" / service / f"{name or service}.conf"

    def log(self, name: str) -> Path:
        return self.root / "log" / f"{name}.log"

    def auth(self, user: str) -> dict[str, str]:
        """The options of keystoneauth's v3 password plug-in."""
        return {
            "auth_url": self.url("keystone") + "/v3",
            "username": user,
            "password": self.passwords[user],
            "project_name": user,
            "user_domain_id": "default",
            "project_domain_id": "default",
        }
