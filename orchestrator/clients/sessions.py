"""Build each service's keystoneauth adapter, from oslo.config or from clouds.yaml."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

import requests
from keystoneauth1 import exceptions, loading
from keystoneauth1.adapter import Adapter
from keystoneauth1.identity.base import BaseIdentityPlugin
from keystoneauth1.plugin import BaseAuthPlugin
from keystoneauth1.session import Session
from oslo_config import cfg

from flows.model.errors import Code, PortError
from orchestrator.conf import services

POOL_SIZE = 64
USER_AGENT = "port-orchestrator"
INTERFACES = ("public", "internal", "admin")

_DEFAULTS = (cfg.Locations.opt_default, cfg.Locations.set_default)


class _Connections(requests.Session):
    """Reads the proxy and CA variables once for each origin, not on every call."""

    def __init__(self) -> None:
        super().__init__()
        self.trust_env = False
        self._proxies: dict[str, dict[str, str]] = {}
        self._bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")

    def merge_environment_settings(
        self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any
    ) -> Any:
        origin = "/".join(url.split("/", 3)[:3])
        if origin not in self._proxies:
            self._proxies[origin] = requests.utils.get_environ_proxies(origin)
        return {
            "proxies": self._proxies[origin],
            "stream": False,
            "cert": cert,
            "verify": (self._bundle or True) if verify in (True, None) else verify,
        }


class DefaultTimeout(float):
    """A session's timeout that no operator has set. An operation may wait for longer."""


def _with_connection_pool(session: Session) -> Session:
    connections = _Connections()
    for prefix, adapter in session.adapters.items():
        if isinstance(adapter, requests.adapters.HTTPAdapter):
            adapter.init_poolmanager(len(services.SERVICE_TYPES) * 2, POOL_SIZE)
        connections.mount(prefix, adapter)
    session.session = connections
    session.timeout = session.timeout or DefaultTimeout(services.TIMEOUT)
    session.user_agent = USER_AGENT
    return session


def from_conf(conf: cfg.ConfigOpts) -> dict[str, Adapter | None]:
    """Return the adapter for each option group, or None if the group has no credentials."""
    services.register(conf)
    own = {group: _session(conf, group) for group in services.SERVICE_TYPES}
    adapters: dict[str, Adapter | None] = {}
    for group in services.SERVICE_TYPES:
        options = _read(conf, group, services.ADAPTER_OPTIONS)
        interfaces = options.pop("valid_interfaces")
        if not own[group] and _is_default(conf, group, "valid_interfaces"):
            interfaces = conf.neutron.valid_interfaces
        if not set(interfaces or ()) <= set(INTERFACES):
            raise _bad_option(
                group, "valid_interfaces", f"may contain only {', '.join(INTERFACES)}"
            )
        _check_url(group, "endpoint_override", options["endpoint_override"])
        if not own[group]:
            options["region_name"] = options["region_name"] or conf.neutron.region_name
        session = own[group] or own["neutron"]
        adapters[group] = Adapter(session, interface=interfaces, **options) if session else None
    return adapters


def from_clouds_yaml(name: str) -> dict[str, Adapter | None]:
    from orchestrator.conf import clouds  # The SDK is slow to import.

    config = clouds.load(name)
    try:
        region = config.get_one(name)
        session = _with_connection_pool(region.get_session())
        return {
            group: Adapter(
                session,
                service_type=kind,
                interface=_interface(name, region.get_interface(kind)),
                region_name=region.get_region_name(kind) or None,
                endpoint_override=region.get_endpoint(kind),
            )
            for group, kind in services.SERVICE_TYPES.items()
        }
    except PortError:
        raise
    except Exception as error:  # The SDK's errors can quote the file, passwords included.
        raise PortError(
            Code.MISCONFIGURED,
            f"Cloud {name!r} of clouds.yaml cannot be used{_cause(error)}.",
            type(error).__name__,
        ) from None


def _interface(cloud: str, given: Any) -> Any:
    """keystoneauth would only say that the catalog has no such endpoint."""
    for each in given if isinstance(given, list) else [given or "public"]:
        if str(each).removesuffix("URL") not in INTERFACES:
            raise PortError(
                Code.MISCONFIGURED,
                f"Cloud {cloud!r} has the interface {each!r}, from clouds.yaml or OS_INTERFACE. "
                "Write public, internal or admin.",
            )
    return given


def _cause(error: Exception) -> str:
    """Describe the error by the names of options only, because a value may be a secret."""
    if isinstance(error, exceptions.MissingRequiredOptions):
        return f": it lacks {', '.join(option.dest for option in error.options)}"
    stray = re.search(r"unexpected keyword argument '(\w+)'", str(error))
    return f": its auth_type has no option {stray[1]}" if stray else ""


def log_in(group: str, session: Session) -> tuple[str, ...] | None:
    if not isinstance(session.auth, BaseIdentityPlugin):  # Such an account has no login or roles.
        return None
    with logging_in(group):
        return tuple(sorted(session.auth.get_auth_ref(session).role_names or ()))


@contextlib.contextmanager
def logging_in(group: str) -> Iterator[None]:
    try:
        yield
    except (exceptions.Unauthorized, exceptions.Forbidden, exceptions.BadRequest) as error:
        message = f"Keystone refused the account of [{group}]."
        raise PortError(Code.CREDENTIALS_REFUSED, message, type(error).__name__) from None
    except (exceptions.ClientException, OSError) as error:
        message = f"Keystone could not be reached with the options of [{group}]."
        raise PortError(Code.UNAVAILABLE, message, type(error).__name__) from None


def _session(conf: cfg.ConfigOpts, group: str) -> Session | None:
    auth = _auth(conf, group)
    if auth is None:
        return None
    options = _read(conf, group, (option.dest for option in loading.get_session_conf_options()))
    for name in ("cafile", "certfile", "keyfile"):
        if options[name] and not os.access(options[name], os.R_OK):
            raise _bad_option(group, name, "names a file that cannot be read")
    if options["timeout"] is not None and not 0 <= options["timeout"] < 1e6:
        raise _bad_option(group, "timeout", "must be a positive number of seconds")
    try:
        # Collected timings would use more and more memory while the worker runs.
        session = loading.load_session_from_conf_options(
            conf, group, auth=auth, collect_timing=False
        )
        if _is_default(conf, group, "timeout"):
            session.timeout = None
        return _with_connection_pool(session)
    except (OSError, ValueError):
        raise _bad_option(group, "tls_ciphers or tls_min_version", "is not valid") from None


def _auth(conf: cfg.ConfigOpts, group: str) -> BaseAuthPlugin | None:
    section = _read(conf, group, ["auth_section"])["auth_section"] or group
    if section not in services.SERVICE_TYPES:
        conf.register_opts(loading.get_auth_common_conf_options(), section)
    kind = _read(conf, section, ["auth_type"])["auth_type"]
    if not kind:
        return None
    try:
        options = loading.get_auth_plugin_conf_options(kind)
    except exceptions.NoMatchingPlugin:
        raise _bad_option(
            section, "auth_type", "is not the name of a keystoneauth plugin"
        ) from None
    conf.register_opts(options, section)
    values = _read(conf, section, (option.dest for option in options))
    _check_url(section, "auth_url", values.get("auth_url"))
    if kind.endswith("password") and values.get("auth_url"):
        if not (values.get("username") or values.get("user_id")):
            raise _bad_option(section, "username", "is not set")
        if not values.get("password"):
            raise _bad_option(section, "password", "is not set")
    try:
        return loading.load_auth_from_conf_options(conf, group)
    except exceptions.MissingRequiredOptions as error:
        names = ", ".join(option.dest for option in error.options)
        raise _bad_option(section, names, "is not set") from None
    except exceptions.ClientException as error:
        raise _bad_option(section, "auth_type", f"lacks an option: {error}".rstrip(".")) from None


def _read(conf: cfg.ConfigOpts, group: str, names: Iterable[str]) -> dict[str, Any]:
    values = {}
    for name in names:
        try:
            values[name] = conf[group][name]
        except (cfg.Error, ValueError):  # Their text would quote the value.
            raise _bad_option(
                group, name, "has a value that is not valid (write $ as $$)"
            ) from None
    return values


def _is_default(conf: cfg.ConfigOpts, group: str, name: str) -> bool:
    origin = conf.get_location(name, group)
    return origin is not None and origin.location in _DEFAULTS


def _check_url(group: str, name: str, url: str | None) -> None:
    try:
        parts = urlsplit(url or "http://unset")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise _bad_option(group, name, "is not an http or https URL")


def _bad_option(group: str, name: str, problem: str) -> PortError:
    return PortError(Code.MISCONFIGURED, f"[{group}] {name} {problem}.")
