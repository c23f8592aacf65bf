"""Calls to Placement."""

from orchestrator.clients.http import Json, Query, Transport

UNTYPED = {"OpenStack-API-Version": "placement 1.37"}
"""The last version in which a consumer can be written without giving it a type."""


class PlacementTransport(Transport):
    service = "Placement"
    microversion = "placement 1.39"

    def providers(self, query: Query | None = None) -> list[Json]:
        return list(self.call("GET", "/resource_providers", query=query)["resource_providers"])

    def _parse_error(self, body: Json) -> tuple[str, str]:
        errors = body.get("errors")
        if errors and isinstance(errors, list) and isinstance(errors[0], dict):
            return str(errors[0].get("code", "")), str(errors[0].get("detail", ""))
        return super()._parse_error(body)
