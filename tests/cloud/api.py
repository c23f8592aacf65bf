"""Minimal authenticated clients for the cloud's HTTP APIs."""

from keystoneauth1 import session
from keystoneauth1.identity import v3

from settings import PASSWORD, URL

VERSIONS = {"nova": "compute 2.96", "placement": "placement 1.39"}
PREFIXES = {"keystone": "/v3", "neutron": "/v2.0", "nova": "/v2.1", "glance": "/v2"}


class Api:
    """api("GET", "neutron", "/ports") returns the JSON reply; Neutron is reached directly."""

    def __init__(self, user="admin"):
        self.session = session.Session(
            v3.Password(
                f"{URL['keystone']}/v3",
                username=user,
                password=PASSWORD,
                project_name=user,
                user_domain_id="default",
                project_domain_id="default",
            )
        )

    def __call__(self, method, service, path, body=None, headers=None, **kwargs):
        headers = dict(headers or {})
        if service in VERSIONS:
            headers.setdefault("OpenStack-API-Version", VERSIONS[service])
        reply = self.session.request(
            URL[service] + PREFIXES.get(service, "") + path,
            method,
            json=body,
            headers=headers,
            **kwargs,
        )
        return reply.json() if reply.content else None

    def create(self, service, collection, kind, **fields):
        return self("POST", service, collection, {kind: fields})[kind]
