"""Check clouds.yaml, and then let openstacksdk load it.

The SDK alone would skip a file that it cannot parse, and use the next one that it finds.
"""

import difflib
import functools
import itertools
import logging
import os
import re
from collections.abc import Iterator

import yaml
from openstack.config import loader

from flows.model.errors import Code, PortError
from orchestrator.conf import accounts, spelling, textfile
from orchestrator.conf.accounts import Accounts
from orchestrator.conf.spelling import Setting
from orchestrator.conf.textfile import TextFile

LOG = logging.getLogger(__name__)

NAMES = ("auth", "auth_type", "cacert", "cert", "interface", "profile", "region_name", "verify")
"""The SDK accepts any name, so a mistyped one of these would be ignored without a word."""
MAX_VALUES = 200_000

_NEED_A_VALUE = ("auth", "auth_type", "cache", "client", "interface", "metrics", "region_name")
_LISTS_OF_CLOUDS = ("clouds", "public-clouds")
_INVISIBLE = re.compile(f"(^ *|:)[{spelling.INVISIBLE}]|[{spelling.INVISIBLE}](:|[ \t]*$)")
_TAG = "tag:yaml.org,2002:"


def only_cloud() -> str | None:
    """The cloud of a clouds.yaml that has only one."""
    names = list(read("").get_cloud_names())
    # With no file, the SDK makes up a cloud named defaults.
    return names[0] if len(names) == 1 and names != ["defaults"] else None


def load(cloud: str) -> Accounts:
    """Read the files, and check that they and the variables give that cloud a whole account."""
    config = read(cloud)
    if cloud not in config.get_cloud_names():
        raise PortError(Code.MISCONFIGURED, f"No readable clouds.yaml has a cloud named {cloud!r}.")
    config.check(cloud)
    return config


def read(cloud: str) -> Accounts:
    """Raises for a mistake in that cloud's entry, and logs a warning for each doubtful line."""
    try:
        if cloud == accounts.openrc_cloud():
            return Accounts(load_yaml_config=False)
        return _read_files(cloud)
    except PortError:
        raise
    except Exception as error:  # The SDK's errors can quote a password.
        detail = type(error).__name__
        raise PortError(Code.MISCONFIGURED, "clouds.yaml cannot be read.", detail) from None


def _read_files(cloud: str) -> Accounts:
    clouds = _find(loader.CONFIG_FILES, accounts.variable("client_config_file"))
    secrets = _find(loader.SECURE_FILES, accounts.variable("client_secure_file"))
    settings = [each for file in clouds + secrets for each in _check_file(file, cloud)]
    _check_names(cloud, [each for each in settings if each.section == cloud])
    profiles = [
        each.value
        for each in settings
        if each.section == cloud and each.name in ("profile", "cloud")
    ]
    public = _find(loader.VENDOR_FILES, None) if profiles else []
    for file, profile in itertools.product(public, profiles):
        _check_file(file, profile)
    return Accounts(
        clouds + secrets + public,
        config_files=[file.path for file in clouds],
        secure_files=[file.path for file in secrets],
        load_envvars=False,  # `Accounts` applies the variables itself.
    )


def _find(search_path: list[str], named: str | None) -> list[TextFile]:
    """The one file that the SDK would choose, if there is any."""
    paths = [named] if named else [path for path in search_path if os.access(path, os.R_OK)]
    return [textfile.read(path) for path in paths[:1]]


def _check_file(file: TextFile, cloud: str) -> list[Setting]:
    """Return the settings that are not another cloud's."""
    lines = file.text.split("\n")
    for number, line in enumerate(lines, 1):
        if _INVISIBLE.search(line) and not line.lstrip(" ").startswith("#"):
            raise file.error(
                number, "this line has a no-break space or an invisible character. Type it again."
            )
    try:
        root = yaml.compose(file.text, yaml.SafeLoader)
        if _expanded_size(root) > MAX_VALUES:
            raise PortError(
                Code.MISCONFIGURED,
                f"{file.path} is too large: its anchors repeat more than {MAX_VALUES} values. "
                "Remove the anchors that contain each other.",
            )
        settings = list(_check_mapping(file, root, (), cloud))
        content = yaml.safe_load(file.text) or {}
    except (yaml.YAMLError, RecursionError, ValueError) as error:  # Its text quotes the line.
        mark = getattr(error, "problem_mark", None)
        if not mark:
            raise PortError(Code.MISCONFIGURED, f"{file.path} is not valid YAML.") from None
        has_tab = "\t" in "".join(lines[mark.line : mark.line + 1])
        problem = "YAML allows no tab here. Use spaces." if has_tab else "this is not valid YAML."
        raise file.error(mark.line + 1, problem) from None
    clouds = content.get("clouds", {}) if isinstance(content, dict) else None
    if not (isinstance(clouds, dict) and all(isinstance(each, dict) for each in clouds.values())):
        raise PortError(
            Code.MISCONFIGURED,
            f"{file.path} must contain `clouds:`, with each cloud indented under it.",
        )
    return settings


def _expanded_size(root: yaml.Node | None) -> int:
    """The SDK makes a copy for each use of an anchor, which can take hours for a short file."""

    @functools.cache
    def size(node: yaml.Node | None) -> int:
        if isinstance(node, yaml.MappingNode):
            return 1 + sum(map(size, itertools.chain(*node.value)))
        return 1 + sum(map(size, node.value)) if isinstance(node, yaml.SequenceNode) else 1

    return size(root)


def _check_mapping(
    file: TextFile, mapping: yaml.Node | None, parents: tuple[str, ...], cloud: str
) -> Iterator[Setting]:
    if not isinstance(mapping, yaml.MappingNode):
        return
    yaml.SafeLoader("").flatten_mapping(mapping)  # This applies each `<<: *anchor`.
    in_clouds = bool(parents) and parents[0] in _LISTS_OF_CLOUDS
    for key, node in mapping.value:
        name = str(key.value)
        if in_clouds and len(parents) == 1 and name.strip() != cloud:
            continue
        value = node.value if isinstance(node, yaml.ScalarNode) else ""
        section = parents[1] if in_clouds and len(parents) == 2 else ""
        setting = Setting(file, key.start_mark.line + 1, section, name.replace("-", "_"), value)
        if in_clouds and (key.tag != _TAG + "str" or name != name.strip()):
            raise setting.error("write this name in quotes, with no spaces around it.")
        if in_clouds or not parents:  # The other sections do not affect us.
            for warning in _check_value(setting, node):
                LOG.warning("%s", warning)
        yield setting
        yield from _check_mapping(file, node, (*parents, name), cloud)


def _check_value(setting: Setting, node: yaml.Node) -> list[str]:
    name, value, kind = setting.name, setting.value, node.tag.removeprefix(_TAG)
    if kind == "null":
        advice = "has no value. Give it one, or remove it."
        if name in _NEED_A_VALUE:
            raise setting.error(f"{name} {advice}")
        # In {password:abc}, the name is the whole text, so it must not be shown.
        return [setting.warning(f"a name on this line {advice}")]
    # The SDK turns a number back into text, but the password 0123 would come back as 83.
    respelled = kind in ("int", "float") and str(yaml.safe_load(value)) != value
    numbered_regions = name == "regions" and any(
        isinstance(each, yaml.ScalarNode) and each.tag != _TAG + "str" for each in node.value
    )
    if kind == "timestamp" or numbered_regions or (respelled and not name.endswith("timeout")):
        raise setting.error(f"YAML reads {name} as a number or a date. Put the value in quotes.")
    if value != value.strip(" \t") and not setting.is_secret:
        return [setting.warning(f"the value of {name} begins or ends with a space. Remove it.")]
    return spelling.check(setting)


def _check_names(cloud: str, settings: list[Setting]) -> None:
    unset = sorted(set(NAMES) - {each.name for each in settings})
    for setting in settings:
        near = difflib.get_close_matches(setting.name.lower(), unset, 1, 0.75)
        # A name such as dns_region_name is not a mistake.
        if near and setting.name not in NAMES and f"_{near[0]}" not in setting.name:
            raise setting.error(
                f"cloud {cloud!r} has the unknown option {setting.name}. Did you mean {near[0]}?"
            )
