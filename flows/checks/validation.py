"""Check a caller's values and put them in canonical form, before anything is read or written."""

import ipaddress
import json
import re
import uuid
from collections.abc import Sequence, Sized
from dataclasses import replace
from typing import Any

from flows.model import Candidate, MoveRequest, Nic, Request, Rights, Sighting
from flows.model.errors import Code, PortError
from flows.model.resources import Resources

MAX_NICS = 64
MAX_ADDRESSES = 8
MAX_SECURITY_GROUPS = 128
MAX_HOSTS = 1000
MAX_ROLES = 256
MAX_RESOURCE_CLASSES = 64
MAX_AMOUNT = 2**31 - 1
MAX_LENGTH = 1024  # Of any text, with the spaces around it.
MAX_PROVIDERS = 256
MAX_GROUPS = 1024
MAX_PROFILE_LENGTH = 4095  # Neutron stores a binding profile as JSON, in a column of this size.
MAX_PROFILE_DEPTH = 8

_UUID = re.compile(r"[0-9a-f]{8}-?([0-9a-f]{4}-?){3}[0-9a-f]{12}", re.IGNORECASE)
_IDENTIFIER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:@-]{0,63}")
_RESOURCE_CLASS = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,254}")
_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_HOSTNAME = re.compile(rf"(?=.{{1,255}}$){_LABEL}(\.{_LABEL})*\.?", re.IGNORECASE | re.ASCII)


def _invalid(what: str, value: str | int, reason: str) -> PortError:
    # Python refuses to print an integer that has thousands of digits.
    shown = hex(value) if isinstance(value, int) and value.bit_length() > 128 else repr(value)
    shown = shown if len(shown) <= 80 else shown[:77] + "..."
    return PortError(Code.INVALID_REQUEST, f"Invalid {what} {shown}: {reason}.")


def _trimmed(what: str, value: str) -> str:
    if len(value) > MAX_LENGTH:
        raise _invalid(what, value[:MAX_LENGTH], f"it is too long, at {len(value)} characters")
    return value.strip()


def _at_most(limit: int, what: str, values: Sized) -> None:
    if len(values) > limit:
        raise PortError(
            Code.INVALID_REQUEST, f"Too many {what}: {len(values)}, where the limit is {limit}."
        )


def is_uuid(value: str) -> bool:
    return bool(_UUID.fullmatch(value.strip()))


def resource_id(what: str, value: str) -> str:
    if not is_uuid(_trimmed(what, value)):
        raise _invalid(what, value, "it must be a UUID")
    return str(uuid.UUID(value.strip()))


def identifier(what: str, value: str) -> str:
    if not _IDENTIFIER.fullmatch(_trimmed(what, value)):
        raise _invalid(
            what, value, "use 1 to 64 letters, digits and _.:@-, starting with a letter or digit"
        )
    return value.strip()


def server(value: str) -> str:
    value = identifier("server", value)
    return str(uuid.UUID(value)) if _UUID.fullmatch(value) else value


def _keystone_id(what: str, value: str) -> str:
    value = identifier(what, value)
    return value.lower() if _UUID.fullmatch(value) else value


def text(what: str, value: str, limit: int = 255) -> str:
    if not 0 < len(_trimmed(what, value)) <= limit or not value.strip().isprintable():
        raise _invalid(what, value, f"use 1 to {limit} printable characters")
    return value.strip()


def _address(value: str) -> str:
    try:
        if "%" in value:  # Python allows an IPv6 scope; Neutron does not.
            raise ValueError
        return str(ipaddress.ip_address(_trimmed("address", value)))
    except ValueError:
        raise _invalid("address", value, "it is neither IPv4 nor IPv6") from None


def nic(value: Nic) -> Nic:
    tag = None if value.tag is None else text("tag", value.tag, 60)
    if tag and ("," in tag or "/" in tag):
        raise _invalid("tag", tag, "it must not contain a comma or a slash")
    if value.port_id is not None:
        if value.network_id is not None or value.subnet_id is not None or value.fixed_ips:
            raise _invalid(
                "NIC for port", value.port_id, "a port comes with its own network and addresses"
            )
        return Nic(port_id=resource_id("port", value.port_id), tag=tag)
    if value.network_id is None:
        raise PortError(Code.INVALID_REQUEST, "Invalid NIC: it needs a network or a port.")
    _at_most(MAX_ADDRESSES, "addresses on one NIC", value.fixed_ips)
    return Nic(
        network_id=resource_id("network", value.network_id),
        subnet_id=None if value.subnet_id is None else resource_id("subnet", value.subnet_id),
        fixed_ips=tuple(_address(address) for address in value.fixed_ips),
        tag=tag,
    )


def security_groups(values: Sequence[str]) -> tuple[str, ...]:
    _at_most(MAX_SECURITY_GROUPS, "security groups", values)
    names = (text("security group", value) for value in values)
    return tuple(dict.fromkeys(name.lower() if _UUID.fullmatch(name) else name for name in names))


def _rights(value: Rights) -> Rights:
    if value.roles is None:
        return value
    _at_most(MAX_ROLES, "roles", value.roles)
    for role in value.roles:
        text("role", role)  # Not trimmed: to Neutron, " admin" is not "admin".
    return replace(value, roles=tuple(sorted(set(value.roles))))


def _hosts(values: Sequence[str]) -> tuple[str, ...]:
    _at_most(MAX_HOSTS, "hosts", values)
    return tuple(dict.fromkeys(text("host", value) for value in values))


def resources(values: Resources) -> Resources:
    _at_most(MAX_RESOURCE_CLASSES, "resource classes", values)
    for name, amount in values.items():
        if not _RESOURCE_CLASS.fullmatch(_trimmed("resource class", name)):
            raise _invalid("resource class", name, "use letters, digits and _, as in VCPU")
        if not 0 < amount <= MAX_AMOUNT:
            raise _invalid(
                f"amount of {name.strip()}", amount, f"it must be from 1 to {MAX_AMOUNT}"
            )
    return {name.strip().upper(): amount for name, amount in values.items()}


def subnets(values: Sequence[str]) -> tuple[str, ...]:
    _at_most(MAX_NICS, "subnets", values)
    return tuple(resource_id("subnet", each) for each in values)


def request(value: Request) -> Request:
    _at_most(MAX_NICS, "NICs", value.nics)
    nics = tuple(nic(each) for each in value.nics)
    if value.mode and nics:
        raise _invalid("NIC", value.mode, "it must be the only one, so give no other NIC")
    single = [each.port_id for each in nics if each.port_id] + [
        f"{address} on network {each.network_id}" for each in nics for address in each.fixed_ips
    ]
    for index, name in enumerate(single):
        if name in single[:index]:
            raise _invalid("NIC", name, "it is given twice")
    if not 0 < value.batch_size <= MAX_AMOUNT:
        raise _invalid("number of servers", value.batch_size, f"it must be from 1 to {MAX_AMOUNT}")
    if value.batch_size > 1 and single:
        raise _invalid("NIC", single[0], f"it cannot serve {value.batch_size} servers")
    if value.hostname is not None and not _HOSTNAME.fullmatch(value.hostname):
        raise _invalid("hostname", value.hostname, "it must be a DNS name")
    return replace(
        value,
        server=server(value.server),
        project_id=_keystone_id("project", value.project_id),
        user_id=None if value.user_id is None else _keystone_id("user", value.user_id),
        nics=nics,
        subnets=subnets(value.subnets),
        rights=_rights(value.rights),
        security_groups=security_groups(value.security_groups),
        hosts=_hosts(value.hosts),
        resources=resources(value.resources),
    )


def _is_deeper(value: object, levels: int) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return False
    return levels == 0 or any(_is_deeper(each, levels - 1) for each in value)


def _profile(port: str, value: dict[str, Any]) -> dict[str, Any]:
    what = "profile of port"
    if _is_deeper(value, MAX_PROFILE_DEPTH):
        raise _invalid(what, port, f"it is nested more than {MAX_PROFILE_DEPTH} levels deep")
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (TypeError, ValueError):
        raise _invalid(what, port, "it must be JSON, with valid Unicode text") from None
    if len(json.dumps(value)) > MAX_PROFILE_LENGTH:
        raise _invalid(what, port, f"as JSON it is longer than {MAX_PROFILE_LENGTH} characters")
    return value


def _candidate(value: Candidate) -> Candidate:
    _at_most(MAX_PROVIDERS, "providers for one host", value.allocations)
    _at_most(MAX_GROUPS, "request groups", value.mappings)
    _at_most(4 * MAX_NICS, "profiles", value.profiles)
    for group in filter(None, value.mappings):  # Placement's main group has an empty name.
        text("request group", group)
    return replace(
        value,
        host=text("host", value.host),
        zone=None if value.zone is None else text("zone", value.zone, 240),
        allocations={
            resource_id("provider", provider): resources(amounts)
            for provider, amounts in value.allocations.items()
        },
        mappings={
            group: resource_id("provider", provider) for group, provider in value.mappings.items()
        },
        profiles={
            port: _profile(text("port", port), profile) for port, profile in value.profiles.items()
        },
    )


def candidates(values: Sequence[Candidate]) -> tuple[Candidate, ...]:
    _at_most(MAX_HOSTS, "candidates", values)
    return tuple(map(_candidate, values))


def move(value: MoveRequest) -> MoveRequest:
    return replace(
        value,
        hosts=_hosts(value.hosts),
        move_id=None if value.move_id is None else resource_id("move", value.move_id),
        resources=None if value.resources is None else resources(value.resources),
    )


def sighting(value: Sighting) -> Sighting:
    _at_most(4 * MAX_NICS, "ports", value.ports)
    return replace(
        value,
        host=None if value.host is None else text("host", value.host),
        move_id=value.move_id and text("move", value.move_id),
        project_id=value.project_id and _keystone_id("project", value.project_id),
        ports={resource_id("port", port): owned for port, owned in value.ports.items()},
    )
