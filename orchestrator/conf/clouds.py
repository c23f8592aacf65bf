"""Read clouds.yaml. The SDK alone would skip a file that it cannot parse, and use the next."""

import difflib
import os
from typing import Any

import yaml
from openstack.config import OpenStackConfig

from flows.errors import Code, PortError
from orchestrator.conf import textfile

SECRET_WORDS = ("password", "secret", "token", "passcode")
NAMES = ("auth", "auth_type", "cacert", "cert", "interface", "profile", "region_name", "verify")


class _Loader(yaml.SafeLoader):
    """Leaves numbers and dates as they are spelled: the password 0123 is not 83."""


for _kind in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_yaml_str)


class Clouds(OpenStackConfig):
    def _load_yaml_json_file(
        self, filelist: list[str]
    ) -> tuple[str, dict[str, Any]] | tuple[None, None]:
        named = os.environ.get("OS_CLIENT_CONFIG_FILE"), os.environ.get("OS_CLIENT_SECURE_FILE")
        for path in filelist:
            if path in named or os.access(path, os.R_OK):
                return path, _parse(path)
        return None, None

    def check_names(self, cloud: str) -> None:
        """Any name is legal there, so a mistyped region would quietly give another's endpoints."""
        written = {key.replace("-", "_") for key in self.cloud_config["clouds"].get(cloud, ())}
        unset = [name for name in NAMES if name not in written]
        for key in sorted(written.difference(NAMES)):
            near = difflib.get_close_matches(key.lower(), unset, 1, 0.75)
            if near and f"_{near[0]}" not in key:  # As in dns_region_name.
                raise PortError(
                    Code.MISCONFIGURED,
                    f"Cloud {cloud!r} of clouds.yaml has no option {key}. Did you mean {near[0]}?",
                )


def _parse(path: str) -> dict[str, Any]:
    lines = [_spaced(line) for line in textfile.read(path).split("\n")]
    try:
        found = _tidy("", yaml.load("\n".join(lines), _Loader) or {})
    except (yaml.YAMLError, RecursionError) as error:  # Its text quotes the line.
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        tab = mark and "\t" in "".join(lines[mark.line : mark.line + 1])
        cause = "YAML allows no tab here; use spaces" if tab else "this is not valid YAML"
        raise PortError(Code.MISCONFIGURED, f"{path}{where}: {cause}.") from None
    clouds = found.get("clouds", {}) if isinstance(found, dict) else None
    if not (isinstance(clouds, dict) and all(isinstance(each, dict) for each in clouds.values())):
        raise PortError(
            Code.MISCONFIGURED, f"{path} must hold `clouds:`, with each cloud indented under it."
        )
    return _filled(found)


def _filled(node: dict[str, Any]) -> dict[str, Any]:
    """A key with nothing after it is not set. The SDK would take None for its value."""
    return {
        key: _filled(each) if isinstance(each, dict) else each
        for key, each in node.items()
        if each is not None
    }


def _spaced(line: str) -> str:
    """Text copied from a web page is indented with no-break spaces."""
    body = line.lstrip(" \u00a0")
    key, colon, rest = body.rstrip(textfile.BLANKS).partition(":\u00a0")
    return " " * (len(line) - len(body)) + key + (": " if colon else "") + rest


def _tidy(name: str, node: Any) -> Any:
    if isinstance(node, dict):
        keys = {key: str(key).strip(textfile.BLANKS) for key in node}
        return {keys[key]: _tidy(keys[key], each) for key, each in node.items()}
    if isinstance(node, str) and not any(word in name for word in SECRET_WORDS):
        return textfile.value(name.replace("-", "_"), node.strip(textfile.BLANKS))
    return node
