"""Read providers and their allocations from Placement, for the operator's commands."""

from collections.abc import Sequence
from dataclasses import dataclass

from flows.model.errors import Code
from flows.model.resources import Resources
from orchestrator.clients.http import Json, path
from orchestrator.clients.placement import candidates
from orchestrator.clients.placement.transport import PlacementTransport


@dataclass(frozen=True, kw_only=True, slots=True)
class Provider:
    id: str
    name: str
    root: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Offer:
    """The free resources of one provider."""

    provider: str
    free: Resources
    traits: frozenset[str]


class PlacementInventory:
    def __init__(self, transport: PlacementTransport) -> None:
        self._transport = transport

    def providers(self, **query: str) -> dict[str, Provider]:
        return {
            each["uuid"]: Provider(
                id=each["uuid"], name=each["name"], root=each["root_provider_uuid"]
            )
            for each in self._transport.providers(query)
        }

    def consumers(self, provider: str) -> dict[str, Resources]:
        held = self._of(provider, "allocations") or {}
        return {consumer: each["resources"] for consumer, each in held.items()}

    def totals(self, provider: str) -> Resources:
        """Return the provider's total inventory, including the reserved amounts."""
        inventories = self._of(provider, "inventories") or {}
        return {name: each["total"] for name, each in inventories.items()}

    def offers(self, resources: Resources, traits: Sequence[str] = ()) -> dict[str, list[Offer]]:
        """Return the offers of each host that has these resources, by its root provider.

        They include the host's own provider tree, and the providers that share resources with it.
        """
        query = {"resources": ",".join(f"{name}:{amount}" for name, amount in resources.items())}
        if traits:
            query["required"] = ",".join(traits)
        reply = self._transport.call("GET", "/allocation_candidates", query=query, expect=(400,))
        if not reply.ok:
            if "No such" in reply.words:  # No provider has that trait or resource class.
                return {}
            raise reply.error(Code.INVALID_REQUEST, f"Placement does not accept {resources}.")
        summaries = reply["provider_summaries"]
        offers = {key: _offer(key, summary) for key, summary in summaries.items()}
        trees: dict[str, dict[str, Offer]] = {}
        for key, summary in summaries.items():
            trees.setdefault(summary["root_provider_uuid"], {})[key] = offers[key]
        found: dict[str, dict[str, Offer]] = {}
        for request in reply["allocation_requests"]:
            root = candidates.root_of(request, summaries)
            found.setdefault(root, dict(trees[root])).update(
                {key: offers[key] for key in request["allocations"]}
            )
        return {root: list(each.values()) for root, each in found.items()}

    def _of(self, provider: str, part: str) -> Json | None:
        """Read one part of a provider. Return None if the provider no longer exists."""
        reply = self._transport.call(
            "GET", path("resource_providers", provider, part), expect=(404,)
        )
        return reply[part] if reply.ok else None


def _offer(provider: str, summary: Json) -> Offer:
    return Offer(
        provider=provider,
        free={
            name: max(each["capacity"] - each["used"], 0)
            for name, each in summary["resources"].items()
        },
        traits=frozenset(summary["traits"]),
    )
