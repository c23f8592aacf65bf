"""Minimal authenticated clients for the cloud's HTTP APIs."""

from orchestrator.sandbox.deployment import Account

from settings import LAYOUT


class Api(Account):
    """api("GET", "neutron", "/ports") returns the JSON reply; Neutron is reached directly."""

    def __init__(self, user="admin"):
        super().__init__(LAYOUT, user)

    def __call__(self, method, service, path, body=None, headers=(), **kwargs):
        client = getattr(self, service)
        reply = client.request(path, method, json=body, headers=dict(headers), **kwargs)
        return reply.json() if reply.content else None

    def create(self, service, collection, kind, **fields):
        return self("POST", service, collection, {kind: fields})[kind]
