"""The connections to one cloud's services, from which each operation gets its gateways."""

from collections.abc import Mapping

from keystoneauth1.adapter import Adapter
from keystoneauth1.session import Session
from oslo_config import cfg
from typing_extensions import Self

from flows.model.clouds import CloudName
from orchestrator.clients import naming, neutron, placement, sessions
from orchestrator.clients.cache import SLOW_SECONDS, Cache
from orchestrator.clients.http import Endpoint
from orchestrator.clients.identity import Identity, IdentityTransport
from orchestrator.clients.nova import Nova, NovaTransport


class Cloud:
    """Holds the connections, tokens and caches. It and its gateways are thread-safe.

    A gateway is cheap to make, and sends its request ID with every call. Use its `transport` for
    a call that it has no method for.
    """

    def __init__(self, adapters: Mapping[str, Adapter | None], cache_seconds: float = 10) -> None:
        self.has_credentials = adapters["neutron"] is not None
        self._endpoints = {group: Endpoint(group, each) for group, each in adapters.items()}
        self._sessions = {each.session for each in adapters.values() if each}
        self._neutron = neutron.Caches(cache_seconds)
        self._restarts = neutron.Restarts()
        self._placement = placement.Caches()
        self._projects: Cache[str, bool] = Cache(SLOW_SECONDS)

    @classmethod
    def from_conf(
        cls, conf: cfg.ConfigOpts, os_cloud: str | None = None, *, cache_seconds: float = 10
    ) -> Self:
        """Sends no request yet. `os_cloud` names an account in clouds.yaml for all services."""
        return cls(
            sessions.from_clouds_yaml(os_cloud) if os_cloud else sessions.from_conf(conf),
            cache_seconds,
        )

    @property
    def name(self) -> CloudName:
        return naming.name_of(self._endpoints["neutron"].adapter)

    def is_named(self, name: CloudName) -> bool:
        return naming.is_named(self._endpoints["neutron"].adapter, name)

    def log_in(self) -> tuple[str, ...] | None:
        """Log in afresh with each account, and return the roles of the one for Neutron."""
        roles: dict[Session, tuple[str, ...] | None] = {}
        for group, endpoint in self._endpoints.items():
            if (session := endpoint.adapter.session) not in roles:
                roles[session] = sessions.log_in(group, session)
        return roles[self._endpoints["neutron"].adapter.session]

    def network(
        self, request_id: str | None = None, user_token: str | None = None
    ) -> neutron.Neutron:
        transport = neutron.NeutronTransport(self._endpoints["neutron"], self._restarts, request_id)
        return neutron.Neutron(transport, self._neutron, user_token)

    def placement(self, request_id: str | None = None) -> placement.Placement:
        transport = placement.PlacementTransport(self._endpoints["placement"], request_id)
        return placement.Placement(transport, self._placement)

    def identity(self, request_id: str | None = None) -> Identity:
        return Identity(IdentityTransport(self._endpoints["identity"], request_id), self._projects)

    def nova(self, request_id: str | None = None) -> Nova:
        return Nova(NovaTransport(self._endpoints["nova"], request_id))

    def close(self) -> None:
        """Close the idle connections."""
        for session in self._sessions:
            session.session.close()
