"""Start and stop the services: ``with Sandbox() as cloud:``."""

import contextlib
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from keystoneauth1.adapter import Adapter
from keystoneauth1.identity import v3
from keystoneauth1.session import Session
from typing_extensions import Self

from orchestrator.sandbox import agents, configs, extra
from orchestrator.sandbox.errors import SandboxError
from orchestrator.sandbox.polling import poll
from orchestrator.sandbox.topology import HOSTS, INVENTORY

SERVICES = ("neutron", "keystone", "placement")
TIMEOUT = 120

T = TypeVar("T")


class Sandbox:
    """Keystone, Neutron and Placement, running while this is entered.

    Without ``root`` the files are temporary. A given ``root`` must be new or empty, and is kept.
    """

    root: Path
    urls: dict[str, str]
    auth: dict[str, str]
    """v3 password options of an account with the admin and service roles."""
    session: Session
    keystone: Adapter
    neutron: Adapter
    placement: Adapter
    clouds_yaml: Path
    """Has the clouds ``sandbox``, the admin, and ``demo``, a plain member of project demo."""
    config_file: Path
    """A ready configuration for portctl and port-conductor."""
    project_id: str
    """The id of project demo."""

    def __init__(self, root: Path | None = None) -> None:
        self._given_root = root
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        extra.require()
        with contextlib.ExitStack() as stack:
            self._make_root(stack)
            self._start_services(stack)
            self._connect(stack)
            self._fill_catalog()
            self._add_accounts()
            self._add_hosts()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def until(self, what: str, check: Callable[[], T | None], seconds: float = TIMEOUT) -> T:
        """Return check()'s first true result; fail early if a service has died."""

        def check_while_running() -> T | None:
            if result := check():
                return result
            for name, process in self._processes.items():
                if process.poll() is not None:
                    raise SandboxError(
                        f"The sandbox's {name} exited. Its log ends with:\n{self._log_tail(name)}"
                    )
            return None

        if result := poll(check_while_running, seconds):
            return result
        raise SandboxError(
            f"Gave up waiting for {what} after {seconds} seconds. Neutron's log ends with:\n"
            + self._log_tail("neutron")
        )

    def providers(self, **query: str) -> list[dict[str, Any]]:
        """Placement's resource providers that match the query."""
        reply = self.placement.get("/resource_providers", params=query)
        return list(reply.json()["resource_providers"])

    def silence(self, host: str) -> None:
        """Kill the host's agents: from the next request on, a bind there fails."""
        self._agent_file(host).unlink(missing_ok=True)

    def revive(self, host: str) -> None:
        """Bring the host's agents back, from the next request on."""
        self._agent_file(host).touch()

    def _agent_file(self, host: str) -> Path:
        if host not in HOSTS:
            raise SandboxError(f"The sandbox has no host {host!r}. It has {', '.join(HOSTS)}.")
        return self.root / agents.DIRECTORY / host

    def _log_tail(self, name: str) -> str:
        return (self.root / f"{name}.log").read_text(errors="replace")[-4000:]

    def _make_root(self, stack: contextlib.ExitStack) -> None:
        root = self._given_root or Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="port-sandbox-"))
        )
        self.root = root.resolve()
        self.root.mkdir(parents=True, exist_ok=True)
        if any(self.root.iterdir()):
            raise SandboxError(f"{self.root} is not empty. Use a new or empty directory.")
        self.root.chmod(0o700)
        (self.root / agents.DIRECTORY).mkdir()
        self.clouds_yaml = self.root / "clouds.yaml"
        self.config_file = self.root / "port-orchestrator.conf"

    def _start_services(self, stack: contextlib.ExitStack) -> None:
        # The services inherit these sockets, so no other program can take their ports first.
        listeners = {
            name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in SERVICES
        }
        self.urls = {
            name: f"http://127.0.0.1:{each.getsockname()[1]}" for name, each in listeners.items()
        }
        self.auth = self._account("admin")
        configs.write_services(self.root, self.auth)
        configs.write_product(self.config_file, self.auth)
        for name, listener in listeners.items():
            fd = listener.fileno()
            with listener, (self.root / f"{name}.log").open("wb") as log:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "orchestrator.sandbox.services", name, str(fd)],
                    cwd=self.root,
                    env=self._environment(),
                    pass_fds=[fd],
                    umask=0o077,
                    start_new_session=True,
                    stdin=subprocess.PIPE,  # The service exits when this closes.
                    stdout=log,
                    stderr=log,
                )
            self._processes[name] = stack.enter_context(process)
            stack.callback(process.kill)

    def _environment(self) -> dict[str, str]:
        inherited = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith("OS_") and not key.lower().endswith("_proxy")
        }
        return inherited | {
            "TMPDIR": str(self.root),
            "OS_PLACEMENT_CONFIG_DIR": str(self.root),
            "OS_NEUTRON_CONFIG_DIR": str(self.root),
            "OS_NEUTRON_CONFIG_FILES": "neutron.conf",
        }

    def _account(self, name: str) -> dict[str, str]:
        return {
            "auth_url": self.urls["keystone"] + "/v3",
            "username": name,
            "password": secrets.token_hex(12),
            "project_name": name,
            "user_domain_id": "default",
            "project_domain_id": "default",
        }

    def _connect(self, stack: contextlib.ExitStack) -> None:
        from orchestrator.sandbox import aggregates  # It needs the [sandbox] extra.

        options: dict[str, Any] = self.auth
        self.session = Session(v3.Password(**options), timeout=TIMEOUT)
        self.session.session.trust_env = False  # No proxy for loopback.
        stack.callback(self.session.session.close)
        self.keystone = Adapter(self.session, endpoint_override=self.auth["auth_url"])
        self.neutron = Adapter(self.session, endpoint_override=self.urls["neutron"] + "/v2.0")
        self.placement = Adapter(
            self.session,
            endpoint_override=self.urls["placement"],
            additional_headers={"OpenStack-API-Version": "placement 1.39"},
        )
        self.urls["compute"] = stack.enter_context(aggregates.serving(self.placement))

    def _wait_for(self, name: str) -> None:
        def answers() -> bool:
            try:
                return bool(self.session.session.get(self.urls[name], timeout=TIMEOUT).ok)
            except OSError:
                return False

        self.until(name, answers)

    def _register(self, kind: str, **fields: str) -> str:
        return str(self.keystone.post(f"/{kind}s", json={kind: fields}).json()[kind]["id"])

    def _fill_catalog(self) -> None:
        self._wait_for("keystone")
        kinds = {"neutron": "network", "placement": "placement", "compute": "compute"}
        for name, kind in kinds.items():
            service = self._register("service", type=kind, name=name)
            for interface in ("public", "internal"):
                self._register(
                    "endpoint",
                    service_id=service,
                    interface=interface,
                    region_id=configs.REGION,
                    url=self.urls[name],
                )

    def _add_accounts(self) -> None:
        roles = {role["name"]: role["id"] for role in self.keystone.get("/roles").json()["roles"]}
        demo = self._account("demo")
        self.project_id = self._register("project", name="demo", domain_id="default")
        user = self._register("user", name="demo", password=demo["password"], domain_id="default")
        self.keystone.put(f"/projects/{self.project_id}/users/{user}/roles/{roles['member']}")
        # Neutron's default policy lets only this role write binding:profile and /bindings.
        admin = f"/projects/{self.session.get_project_id()}/users/{self.session.get_user_id()}"
        self.keystone.put(f"{admin}/roles/{roles['service']}")
        self.session.invalidate()  # The first token has the old catalog and roles.
        configs.write_clouds(self.clouds_yaml, {"sandbox": self.auth, "demo": demo})

    def _add_hosts(self) -> None:
        self._wait_for("placement")
        for host in HOSTS:
            uuid = self.placement.post("/resource_providers", json={"name": host}).json()["uuid"]
            self.placement.put(
                f"/resource_providers/{uuid}/inventories",
                json={"resource_provider_generation": 0, "inventories": INVENTORY},
            )
            self.revive(host)  # The agents' providers need the host's provider as their parent.

        def agents_synced() -> bool:
            found = self.neutron.get("/agents").json()["agents"]
            return bool(found) and all(agent["resources_synced"] for agent in found)

        self._wait_for("neutron")
        self.until("agents in Placement", agents_synced)
