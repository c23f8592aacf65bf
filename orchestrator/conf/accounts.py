"""Complete a cloud of clouds.yaml from the OS_* variables.

As in the `openstack` command, a variable replaces the file's region, interface and certificates,
but not its account.
"""

import os
import re
from collections.abc import Sequence
from typing import Any

import yaml
from keystoneauth1 import exceptions, loading
from openstack.config import OpenStackConfig
from openstack.config.cloud_region import CloudRegion
from openstack.exceptions import ConfigException

from flows.model.errors import Code, PortError
from orchestrator.conf.textfile import TextFile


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

    _cloud: str | None = None

    def __init__(self, checked: Sequence[TextFile] = (), **options: Any) -> None:
        self._checked = {file.path: file.text for file in checked}
        super().__init__(**options)

    def _load_yaml_json_file(self, filelist: list[str]) -> Any:
        """Use the text that was checked. The SDK would skip a file that it cannot decode."""
        for path in filelist:
            if path in self._checked:
                return path, yaml.safe_load(self._checked[path])
        return super()._load_yaml_json_file(filelist)

    @property
    def _written(self) -> dict[str, Any]:
        return dict(self.cloud_config["clouds"].get(self._cloud) or {})

    def _own_variables(self, *options: str) -> dict[str, Any]:
        """The variables of these options, unless they are from the openrc of another Keystone."""
        url = str((self._written.get("auth") or {}).get("auth_url") or "")
        if url and _without_version(variable("auth_url")) not in ("", _without_version(url)):
            return {}
        return _variables(*options)

    def get_one(self, cloud: str | None = None, *args: Any, **options: Any) -> CloudRegion:
        self._cloud = cloud
        return super().get_one(cloud, *args, **_variables("region_name") | options)

    def auth_config_hook(self, config: dict[str, Any]) -> dict[str, Any]:
        config |= self._own_variables("cacert", "cert", "key", "interface")
        auth, loader = config["auth"], self._get_auth_loader(config)
        options = loader.get_options()
        if self._cloud == openrc_cloud():
            _variables(*(each.dest for each in options))  # The SDK has read them without a check.
        if _missing(loader, config | auth):  # A complete account takes nothing from another.
            written = {_subject(name) for name, value in auth.items() if value}
            for option in (each for each in options if _subject(each.dest) not in written):
                given = self._own_variables(*(each.dest for each in (option, *option.deprecated)))
                if given:
                    auth[option.dest] = next(iter(given.values()))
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


def _without_version(url: str) -> str:
    return url.rstrip("/").removesuffix("/v3")


def _subject(option: str) -> str:
    """`project_id` and `project_name` name one thing, so neither is added to the other."""
    return re.sub("_?(name|id)$", "", option)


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
