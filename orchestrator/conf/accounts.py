"""Combine a cloud of clouds.yaml with the OS_* variables, as the `openstack` command does."""

import logging
import os
from typing import Any

from keystoneauth1 import exceptions, loading
from openstack.config import OpenStackConfig
from openstack.config.cloud_region import CloudRegion
from openstack.exceptions import ConfigException

from flows.model.errors import Code, PortError

LOG = logging.getLogger(__name__)

SIGNS_OF_AN_OPENRC = ("auth_url", "auth_type", "username", "user_id", "token")


def variable(option: str) -> str:
    """Return the value of the option's OS_* variable. An empty one is the same as none."""
    name = f"OS_{option.upper().replace('-', '_')}"
    value = os.environ.get(name, "")
    if value.endswith("\r"):
        raise PortError(
            Code.MISCONFIGURED,
            f"{name} ends with a carriage return. Save the openrc with Unix line endings, "
            "and source it again.",
        )
    return value


def _variables(*options: str) -> dict[str, Any]:
    return {name: value for name in options if (value := variable(name))}


def openrc_cloud() -> str:
    """The name that the SDK gives to the cloud which only the variables describe."""
    return variable("cloud_name") or "envvars"


class Accounts(OpenStackConfig):
    """Alone, the SDK applies no variable to a cloud of clouds.yaml."""

    _warned = False

    def get_one(self, cloud: str | None = None, *args: Any, **options: Any) -> CloudRegion:
        return super().get_one(cloud, *args, **_variables("region_name", "auth_type") | options)

    def auth_config_hook(self, config: dict[str, Any]) -> dict[str, Any]:
        config |= _variables("interface", "cacert", "cert", "key")
        auth, options = config["auth"], self._get_auth_loader(config).get_options()
        replaced = []
        for option in options:
            names = (option.name, *(each.name for each in option.deprecated))
            if value := next(filter(None, map(variable, names)), None):
                if str(auth.get(option.dest) or value) != value:
                    replaced.append(f"OS_{option.dest.upper()}")
                auth[option.dest] = value
        if replaced and not self._warned:
            LOG.warning("These variables override clouds.yaml: %s.", ", ".join(sorted(replaced)))
            self._warned = True
        if any(option.dest == "user_domain_id" for option in options):
            _add_default_domain(config)
        return config

    def check(self, cloud: str) -> None:
        """Raise if the account is incomplete. The SDK's own errors can quote a password."""
        where = "The environment" if cloud == openrc_cloud() else f"Cloud {cloud!r} of clouds.yaml"
        try:
            config = self.get_one(cloud, validate=False).config
            plugin = self._get_auth_loader(config)
        except PortError:
            raise
        except exceptions.NoMatchingPlugin:
            raise PortError(
                Code.MISCONFIGURED,
                f"{where} cannot be used: its auth_type, or OS_AUTH_TYPE, is not known.",
            ) from None
        except Exception as error:
            # This message of the SDK's has only the names of the cloud and its regions.
            if isinstance(error, ConfigException) and "not a valid region name" in str(error):
                raise PortError(Code.MISCONFIGURED, str(error)) from None
            return  # The code that makes the session reports it.
        if missing := _missing(plugin, config | config["auth"]):
            names = ", ".join(f"OS_{each.upper()}" for each in missing)
            raise PortError(
                Code.MISCONFIGURED,
                f"{where} lacks {', '.join(missing)}. Set {names}, or complete clouds.yaml.",
            )


def _add_default_domain(config: dict[str, Any]) -> None:
    """Keystone refuses the name of a user or a project that comes without a domain."""
    known = {name for name, value in (config | config["auth"]).items() if value}
    domain = variable("default_domain") or config.get("default_domain") or "default"
    for name, owner in ("username", "user"), ("project_name", "project"):
        domains = {f"{each}_domain_{key}" for each in (owner, "default") for key in ("id", "name")}
        if name in known and not domains & known:
            config["auth"][f"{owner}_domain_id"] = domain


def _missing(plugin: "loading.BaseLoader[Any]", values: dict[str, Any]) -> list[str]:
    options = plugin.get_options()
    known = {
        option.dest
        for option in options
        if any(values.get(each.dest) for each in (option, *option.deprecated))
    }
    missing = [option.dest for option in options if option.required]
    if any(option.dest == "password" and option.prompt for option in options):
        missing += ["password"] if "user_id" in known else ["username", "password"]
    return [name for name in dict.fromkeys(missing) if name not in known]
