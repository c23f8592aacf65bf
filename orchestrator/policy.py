"""Neutron's policy: its default rules, and the operator's file that overrides them.

oslo.policy parses the rules, but this module evaluates them. oslo.policy treats a check with
missing facts as false, and `not` would turn that into a permission. Here such a check gives None,
which means unknown.
"""

import functools
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oslo_policy import policy as oslo

from flows.model.errors import Code, PortError

_ADMIN = "rule:admin_only or rule:service_api"
_NETWORK_OWNER = f"{_ADMIN} or role:member and rule:network_owner"
_MEMBER = f"{_ADMIN} or role:member and project_id:%(project_id)s"
_READER = "rule:admin_only or role:reader and project_id:%(project_id)s"

DEFAULTS = {
    # The rules that we ask about, as Neutron 29 has them.
    "create_port": f"{_NETWORK_OWNER} or rule:shared",
    "create_port:device_id": _MEMBER,
    "create_port:fixed_ips": f"{_NETWORK_OWNER} or rule:shared",
    "create_port:fixed_ips:ip_address": _NETWORK_OWNER,
    "create_port:fixed_ips:subnet_id": f"{_NETWORK_OWNER} or rule:shared",
    "update_port": _MEMBER,
    "get_security_group": f"{_READER} or rule:shared_security_group",
    "get_auto_allocated_topology": _READER,
    # The rules that these, or the operator's, may refer to.
    "context_is_admin": "role:admin",
    "context_is_advsvc": "role:advsvc",
    "service_api": "role:service",
    "admin_only": "rule:context_is_admin",
    "regular_user": "",
    "owner": "project_id:%(project_id)s",
    "network_owner": "project_id:%(network:project_id)s",
    "admin_or_owner": "rule:context_is_admin or rule:owner",
    "admin_or_network_owner": "rule:context_is_admin or project_id:%(network:project_id)s",
    "admin_owner_or_network_owner": "rule:owner or rule:admin_or_network_owner",
    "shared": "field:networks:shared=True",
    "shared_security_group": "field:security_groups:shared=True",
    "network_device": "field:port:device_owner=~^network:",
}

Facts = Mapping[str, Any]


class Policy:
    def __init__(self, path: str | None = None) -> None:
        self._overrides = _read(path) if path else {}

    def allows(self, rule: str, user: Facts, target: Facts) -> bool | None:
        """See `flows.runtime.gateways.Site.allows`."""
        try:
            return self._rule(rule, user, target)
        except RecursionError:  # The rule refers to itself.
            return None

    def _rule(self, name: str, user: Facts, target: Facts) -> bool | None:
        check = self._overrides.get(name, _defaults().get(name))
        return None if check is None else self._evaluate(check, user, target)

    def _evaluate(self, check: Any, user: Facts, target: Facts) -> bool | None:
        if isinstance(check, oslo.AndCheck | oslo.OrCheck):
            deciding = isinstance(check, oslo.OrCheck)
            answers = {self._evaluate(each, user, target) for each in check.rules}
            return deciding if deciding in answers else None if None in answers else not deciding
        if isinstance(check, oslo.NotCheck):
            answer = self._evaluate(check.rule, user, target)
            return None if answer is None else not answer
        if not isinstance(check, oslo.Check):
            return str(check) == "@"
        if check.kind == "rule":
            return self._rule(check.match, user, target)
        if (check.kind, check.match) == ("is_admin", "True"):
            return self._rule("context_is_admin", user, target)
        try:
            if check.kind == "field":
                return _field(check.match, target)
            return _credential(check.kind, check.match % target, user)
        except (KeyError, ValueError, TypeError, re.error):
            return None


def _field(match: str, target: Facts) -> bool:
    name, wanted = match.split("=", 1)
    value = target[name] if name in target else target[name.partition(":")[2]]
    if isinstance(value, bool):
        return value == {"true": True, "1": True, "false": False, "0": False}[wanted.lower()]
    return bool(re.match(wanted[1:], value) if wanted.startswith("~") else value == wanted)


def _credential(kind: str, wanted: str, user: Facts) -> bool | None:
    if kind == "role":
        if wanted.lower() in (role.lower() for role in user["roles"]):
            return True
        return None if user["has_more_roles"] else False
    if kind == "tenant_id":  # Older releases read it as project_id. In Neutron 29 it never passes.
        return None if user["project_id"] == wanted else False
    if kind in ("project_id", "user_id"):
        return bool(user[kind] == wanted)
    literal = re.fullmatch(r"'([^'\\]*)'", kind)
    return literal[1] == wanted if literal else None


@functools.cache
def _defaults() -> Facts:
    return oslo.Rules.from_dict(DEFAULTS)


def _read(path: str) -> Facts:
    def unusable(cause: str) -> PortError:
        return PortError(
            Code.MISCONFIGURED,
            f"[conductor] neutron_policy_file {path} cannot be used: {cause}. "
            "Give a readable copy of Neutron's policy file, or remove the option.",
        )

    try:
        texts: Any = oslo.parse_file_contents(Path(path).read_bytes())
    except OSError as error:
        raise unusable(str(error.strerror)) from None
    except (ValueError, RecursionError) as error:
        raise unusable(f"it is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(texts, dict):
        raise unusable('each line must have the form "name": "rule"')
    # oslo.policy logs a traceback for a rule that it cannot parse, and reads that part as "!".
    logging.getLogger("oslo_policy").setLevel(logging.CRITICAL)
    rules: dict[str, Any] = {}
    for name, text in texts.items():
        if not re.fullmatch(r"[\w:.-]+", str(name)):
            raise unusable(f"{name!r} is not the name of a rule")
        if not isinstance(text, str):
            raise unusable(f"rule {name} must be text in quotes")
        rules |= oslo.Rules.from_dict({name: text})
        if str(rules[name]).count("!") > text.count("!"):
            raise unusable(f"rule {name} cannot be parsed: {text!r}")
    return rules
