"""Name the cloud of an account, and find out whether another name is for the same cloud."""

import re
from urllib.parse import urlsplit

from keystoneauth1.adapter import Adapter
from keystoneauth1.identity.base import BaseIdentityPlugin

from flows.model.clouds import CloudName
from orchestrator.clients import sessions


def name_of(neutron: Adapter) -> CloudName:
    """This sends no request."""
    auth = neutron.session.auth
    url = getattr(auth, "auth_url", None) or neutron.endpoint_override or neutron.get_endpoint()
    return CloudName(url=_plain(url or ""), region=neutron.region_name or "")


def is_named(neutron: Adapter, other: CloudName) -> bool:
    """A Keystone can have several URLs, and a region can be left out. Its catalog then decides."""
    own, auth = name_of(neutron), neutron.session.auth
    if own == other or (own.url == other.url and not isinstance(auth, BaseIdentityPlugin)):
        return True
    if not isinstance(auth, BaseIdentityPlugin) or "" != own.region != other.region != "":
        return False
    with sessions.logging_in("neutron"):
        catalog = auth.get_access(neutron.session).service_catalog

    def urls(service: str, interface: object, region: str) -> tuple[str, ...]:
        found = catalog.get_urls(service, interface=interface, region_name=region or None)  # type: ignore[arg-type]
        return tuple(filter(None, found))

    keystones = {own.url, *map(_plain, urls("identity", None, ""))}
    neutrons = (urls("network", neutron.interface, each.region)[:1] for each in (own, other))
    return other.url in keystones and len(set(neutrons)) == 1


def _plain(url: str) -> str:
    """Leave out what does not tell clouds apart. A password in the URL must not be stored."""
    parts = urlsplit(url)
    where = parts.netloc.rpartition("@")[2].lower()
    return where.removesuffix(":443").removesuffix(":80") + re.sub(
        r"(/v[\d.]+)?/*$", "", parts.path
    )
