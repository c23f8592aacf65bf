"""Ask the cloud's services whether they offer what we need. Nothing is cached or written."""

from dataclasses import dataclass

from keystoneauth1 import exceptions
from keystoneauth1.identity.base import BaseIdentityPlugin
from keystoneauth1.session import Session

from flows.model.errors import Code, PortError
from orchestrator.clients.cloud import Cloud
from orchestrator.clients.servers import VERSION


@dataclass(frozen=True)
class NovaService:
    binary: str
    host: str
    up: bool


class Survey:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud

    def log_in(self) -> tuple[str, ...] | None:
        """Log in afresh with each account, and return the roles of the one for Neutron."""
        cloud, roles = self._cloud, dict[Session, tuple[str, ...] | None]()
        gateways = cloud.network(), cloud.placement(), cloud.nova(), cloud.identity()
        for endpoint in (each.transport.endpoint for each in gateways):
            if (session := endpoint.adapter.session) not in roles:
                roles[session] = _log_in(endpoint.group, session)
        return next(iter(roles.values()))

    def extensions(self) -> set[str]:
        return {each["alias"] for each in self._cloud.network().transport.list("/extensions")}

    def placement_microversion(self) -> str:
        """Make a call at the microversion that we need. Raises UNSUPPORTED if it is too new."""
        transport = self._cloud.placement().transport
        transport.call("GET", "/resource_classes/VCPU")
        return transport.microversion

    def nova_services(self) -> list[NovaService]:
        """A cell that is down leaves out its conductors, and its computes count as down."""
        reply = self._cloud.nova().transport.call("GET", "/os-services", headers=VERSION)
        return [
            NovaService(each["binary"], each["host"], each.get("state") == "up")
            for each in reply["services"]
        ]


def _log_in(group: str, session: Session) -> tuple[str, ...] | None:
    if not isinstance(session.auth, BaseIdentityPlugin):  # Such an account has no login or roles.
        return None
    try:
        return tuple(sorted(session.auth.get_auth_ref(session).role_names or ()))
    except (exceptions.Unauthorized, exceptions.Forbidden, exceptions.BadRequest) as error:
        message = f"Keystone refused the account of [{group}]."
        raise PortError(Code.CREDENTIALS_REFUSED, message, type(error).__name__) from None
    except (exceptions.ClientException, OSError) as error:
        message = f"Keystone could not be reached with the options of [{group}]."
        raise PortError(Code.UNAVAILABLE, message, type(error).__name__) from None
