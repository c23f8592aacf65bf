"""Arguments that several commands take. This checks their form; the conductor checks the values."""

import argparse
import ipaddress
import re
from collections.abc import Sequence
from typing import Literal

from flows.model import Nic
from flows.model.resources import Resources
from orchestrator.cli.exits import UsageError

Mode = Literal["auto", "none"]

MODES: dict[str, Mode] = {"auto": "auto", "none": "none"}
SINGLE_KEYS = ("net-id", "port-id", "subnet-id", "tag")
ADDRESS_KEYS = {"fixed-ip": None, "v4-fixed-ip": 4, "v6-fixed-ip": 6}
NIC_HELP = (
    "net-id=ID, with any of fixed-ip=IP, v4-fixed-ip=IP, v6-fixed-ip=IP, subnet-id=ID and "
    "tag=TAG after commas; or port-id=ID[,tag=TAG]. Each ID can also be a name"
)

_RESOURCE = re.compile(r"\s*([^=\s]+)\s*=\s*([0-9]{1,20})\s*")


def _invalid(option: str, value: str, reason: str) -> UsageError:
    shown = value if len(value) <= 200 else value[:197] + "..."
    return UsageError(f"Invalid {option} {shown!r}: {reason}.")


def _ip_version(value: str) -> int | None:
    try:
        return ipaddress.ip_address(value).version
    except ValueError:
        return None


def nic(text: str) -> Nic:
    """One `--nic`, spelled as for `openstack server create`."""
    single: dict[str, str] = {}
    addresses = []
    for part in text.split(","):
        key, equals, value = (each.strip() for each in part.partition("="))
        key = key.lower()
        if not equals or key not in (*SINGLE_KEYS, *ADDRESS_KEYS):
            keys = ", ".join((*SINGLE_KEYS, *ADDRESS_KEYS))
            raise _invalid("--nic", text, f"write KEY=VALUE with these keys: {keys}")
        if not value:
            raise _invalid("--nic", text, f"{key} has no value")
        if key in single:
            raise _invalid("--nic", text, f"{key} is given twice; each NIC has its own --nic")
        if key in SINGLE_KEYS:
            single[key] = value
        elif (version := ADDRESS_KEYS[key]) and _ip_version(value) != version:
            raise _invalid("--nic", text, f"{key} is not an IPv{version} address")
        else:
            addresses.append(value)
    if ("net-id" in single) == ("port-id" in single):
        raise _invalid("--nic", text, "give either net-id or port-id")
    if "port-id" in single and (addresses or "subnet-id" in single):
        raise _invalid(
            "--nic", text, "a port comes with its own addresses, so give no address or subnet"
        )
    return Nic(
        network_id=single.get("net-id"),
        port_id=single.get("port-id"),
        subnet_id=single.get("subnet-id"),
        fixed_ips=tuple(addresses),
        tag=single.get("tag"),
    )


def nics(texts: Sequence[str]) -> tuple[tuple[Nic, ...], Mode | None]:
    """Every `--nic` of a request."""
    for text in texts:
        if mode := MODES.get(text.strip().lower()):
            if len(texts) > 1:
                raise _invalid("--nic", text, "it must be the only one")
            return (), mode
    return tuple(nic(text) for text in texts), None


def resources(texts: Sequence[str]) -> Resources:
    found: Resources = {}
    for text in texts:
        for part in text.split(","):
            if not (match := _RESOURCE.fullmatch(part)):
                raise _invalid("--resource", text, "write CLASS=NUMBER, as in VCPU=2")
            if match[1].upper() in found:
                raise _invalid("--resource", text, f"{match[1]} is given twice")
            found[match[1].upper()] = int(match[2])
    return found


def add_server(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("server", metavar="SERVER", help="the server's name or UUID")


def add_hosts(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--host",
        action="extend",
        type=lambda text: [each.strip() for each in text.split(",")],
        default=[],
        help="try only these hosts, in this order; repeat the option or use commas",
    )


def add_resources(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--resource",
        action="append",
        default=[],
        metavar="CLASS=NUMBER",
        help=f"{purpose}, as in VCPU=2; may be repeated",
    )


def add_security_groups(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--security-group",
        action="append",
        default=[],
        metavar="GROUP",
        help="a security group's name or ID, for the new ports; may be repeated",
    )
