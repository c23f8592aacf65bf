"""Implements `flows.runtime.gateways.Placement`."""

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace

from flows.model import Candidate, Constraints
from flows.model.errors import Code, PortError
from flows.model.resources import Allocation, RequestGroup, Resources
from flows.model.traits import PHYSNET_TRAIT, TUNNEL_TRAIT
from orchestrator.clients.cache import SLOW_SECONDS, Cache
from orchestrator.clients.http import MAX_QUERY, Json, encode, path, plausible
from orchestrator.clients.placement import candidates
from orchestrator.clients.placement.transport import UNTYPED, PlacementTransport

AGGREGATES_PER_CALL = 180
TRAITS_PER_CALL = 25  # The name of a trait can have 255 characters.
SAMPLE = 10  # If no provider has a resource free, we look for it on so many of them.
CANDIDATES_PER_HOST = 8
"""A guess at how many candidates one host gives when there are request groups."""


class Caches:
    def __init__(self) -> None:
        self.providers: Cache[str, str] = Cache(SLOW_SECONDS, size=50_000)
        self.names: Cache[str, str] = Cache(SLOW_SECONDS, size=50_000)
        self.aggregates: Cache[str, str] = Cache(SLOW_SECONDS, size=50_000)
        self.facts: Cache[Hashable, bool] = Cache(SLOW_SECONDS)


class Placement:
    def __init__(self, transport: PlacementTransport, caches: Caches) -> None:
        self.transport, self._caches = transport, caches

    def host_provider(self, host: str, *, fresh: bool = False) -> str | None:
        def read() -> str | None:
            found = _roots(self.transport.providers({"name": host}))
            self._caches.names.get_many(found, lambda _: found, fresh=True)
            return next(iter(found), None)

        if not plausible(host) or len(host) > 200:  # Placement refuses a longer name.
            return None
        return self._caches.providers.get(host, read, fresh=fresh)

    def segment_aggregate(self, segment_id: str, *, fresh: bool = False) -> str | None:
        def read() -> str | None:
            reply = self.transport.call(
                "GET", path("resource_providers", segment_id, "aggregates"), expect=(404,)
            )
            return next(iter(reply["aggregates"]), None) if reply.ok else None

        return self._caches.aggregates.get(segment_id, read, fresh=fresh)

    def traits(self, provider: str) -> frozenset[str]:
        where = path("resource_providers", provider, "traits")
        reply = self.transport.call("GET", where, expect=(404,))
        return frozenset(reply["traits"] if reply.ok else ())

    def physnet_traits(self) -> set[str]:
        found = self.transport.call("GET", "/traits", query={"name": "startswith:CUSTOM_"})
        return {
            each
            for each in found["traits"]
            if each.startswith(PHYSNET_TRAIT) or each == TUNNEL_TRAIT
        }

    def carries_tunnels(self, traits: Collection[str]) -> bool:
        def read() -> bool | None:  # "No" is not cached, because it rules hosts out.
            return bool(self._tunnel_providers(self.physnet_traits().intersection(traits))) or None

        return bool(self._caches.facts.get(frozenset(traits), read))

    def has_tunnels_alone(self) -> bool:
        def read() -> bool:
            every = {each["uuid"] for each in self.transport.providers({"required": TUNNEL_TRAIT})}
            return bool(every - self._tunnel_providers(self.physnet_traits() - {TUNNEL_TRAIT}))

        return bool(self._caches.facts.get(TUNNEL_TRAIT, read))

    def _tunnel_providers(self, any_of: Collection[str]) -> set[str]:
        traits = sorted(any_of)
        batches = (
            traits[at : at + TRAITS_PER_CALL] for at in range(0, len(traits), TRAITS_PER_CALL)
        )
        queries = ({"required": [TUNNEL_TRAIT, "in:" + ",".join(batch)]} for batch in batches)
        return {each["uuid"] for query in queries for each in self.transport.providers(query)}

    def reports(self, group: RequestGroup) -> bool:
        traits = ",".join((*group.required, *(f"!{each}" for each in group.forbidden)))

        def providers(
            **query: str,
        ) -> list[Json]:  # Placement refuses a trait that nobody has made.
            query |= {"required": traits} if traits else {}
            reply = self.transport.call("GET", "/resource_providers", query=query, expect=(400,))
            return list(reply["resource_providers"]) if reply.ok else []

        def has_inventory(provider: Json) -> bool:
            where = path("resource_providers", provider["uuid"], "inventories")
            reply = self.transport.call("GET", where, expect=(404,))
            return reply.ok and group.resources.keys() <= reply["inventories"].keys()

        def read() -> bool | None:
            some_free = providers(resources=",".join(f"{name}:1" for name in group.resources))
            return bool(some_free) or any(map(has_inventory, providers()[:SAMPLE])) or None

        return bool(self._caches.facts.get((traits, *sorted(group.resources)), read))

    def candidates(
        self,
        resources: Resources,
        constraints: Constraints,
        *,
        in_tree: str | None = None,
        limit: int | None = None,
    ) -> list[Candidate]:
        if not all(constraints.member_of):
            return []
        # If a list of aggregates does not fit in the URI, we filter the reply by it ourselves.
        member_of = sorted(dict.fromkeys(constraints.member_of), key=len)
        allowed: set[str] | None = None
        while (
            member_of
            and len(encode(candidates.query(resources, constraints, member_of, in_tree)))
            > MAX_QUERY
        ):
            members = self._members(member_of.pop())
            allowed = members if allowed is None else allowed & members
        ask = limit if allowed is None else None
        if ask and constraints.groups:
            ask *= CANDIDATES_PER_HOST
        while True:
            body = self._get_candidates(resources, constraints, member_of, in_tree, ask)
            best = candidates.best_by_root(body)
            if not (ask and limit and len(best) < limit <= ask <= len(body["allocation_requests"])):
                break
            ask *= CANDIDATES_PER_HOST
        names = self._caches.names.get_many(
            (root for root in best if allowed is None or root in allowed), self._read_names
        )
        ranked = sorted(names, key=lambda root: (best[root][0], names[root]))[:limit]
        return [candidates.candidate(names[root], best[root][1], constraints) for root in ranked]

    def _get_candidates(
        self,
        resources: Resources,
        constraints: Constraints,
        member_of: Sequence[Sequence[str]],
        in_tree: str | None,
        limit: int | None,
    ) -> Json:
        unknown: set[str] = set()
        while True:
            query = candidates.query(resources, constraints, member_of, in_tree, unknown)
            if limit:
                query["limit"] = str(limit)
            reply = self.transport.call("GET", "/allocation_candidates", query=query, expect=(400,))
            if reply.ok:
                return {key: reply[key] for key in ("allocation_requests", "provider_summaries")}
            named = set(re.findall(r"\w+", reply.words.partition("No such trait(s):")[2]))
            if any(named.intersection(group.required) for group in constraints.groups):
                return {"allocation_requests": [], "provider_summaries": {}}
            if named <= unknown:
                asked = ", ".join(f"{name}={amount}" for name, amount in resources.items())
                raise reply.error(
                    Code.INVALID_REQUEST,
                    f"Placement does not accept the resources {asked or 'of the ports'}.",
                )
            unknown |= named  # No provider has them, so there is no need to forbid them.

    def _members(self, aggregates: Sequence[str]) -> set[str]:
        return {
            provider["root_provider_uuid"]
            for start in range(0, len(aggregates), AGGREGATES_PER_CALL)
            for provider in self.transport.providers(
                {"member_of": "in:" + ",".join(aggregates[start : start + AGGREGATES_PER_CALL])}
            )
        }

    def _read_names(self, roots: list[str]) -> dict[str, str]:
        return _roots(self.transport.providers({"uuid": roots[0]} if len(roots) == 1 else None))

    def allocation(self, consumer: str) -> Allocation:
        reply = self.transport.call("GET", path("allocations", consumer))
        kind = reply.body.get("consumer_type")
        return Allocation(
            consumer=consumer,
            providers={
                provider: held["resources"] for provider, held in reply["allocations"].items()
            },
            generation=reply.body.get("consumer_generation"),
            project_id=reply.body.get("project_id", ""),
            user_id=reply.body.get("user_id", ""),
            consumer_type=None if kind == "unknown" else kind,
        )

    def replace(self, allocations: Sequence[Allocation]) -> None:
        writes = []
        for each in allocations:
            if each.providers or each.generation is not None:
                writes.append(each)
            # An empty write would create a consumer whose generation can never be read.
            elif self.allocation(each.consumer).generation is not None:
                raise PortError(Code.CONCURRENT_UPDATE, _CHANGED, each.consumer)
        if not writes:
            return
        typed = all(each.consumer_type for each in writes if each.providers)
        self._write(writes, typed)
        for each in writes:
            if not typed and each.consumer_type and each.providers and each.generation is None:
                made = self.allocation(each.consumer)
                if made.providers:
                    self._write([replace(made, consumer_type=each.consumer_type)], True)

    def _write(self, allocations: Sequence[Allocation], typed: bool) -> None:
        bodies = {each.consumer: _body(each, typed) for each in allocations}
        method, where, body = "POST", "/allocations", bodies
        if len(bodies) == 1:
            [(consumer, body)] = bodies.items()
            method, where = "PUT", path("allocations", consumer)
        reply = self.transport.call(
            method, where, body=body, headers=None if typed else UNTYPED, expect=(400, 409)
        )
        if "expected 0 but got None" in reply.words:
            corrected = [self._with_leftover_generation(each) for each in allocations]
            if corrected != list(allocations):
                self._write(corrected, typed)
                return
        if reply.kind == "placement.concurrent_update":
            raise reply.error(Code.CONCURRENT_UPDATE, _CHANGED)
        if reply.status == 409 or "that does not exist" in reply.words:
            raise reply.error(Code.CLAIM_REFUSED, "The host lacks the resources.")
        if not reply.ok:
            raise reply.refusal()

    def _with_leftover_generation(self, allocation: Allocation) -> Allocation:
        """Return the allocation with generation 0, if Placement has an empty consumer for it.

        A refused claim can leave such a consumer behind. No read shows it, but Placement refuses
        every write that treats the consumer as new.
        """
        if allocation.generation is not None:
            return allocation
        leftover = replace(allocation, generation=0)
        reply = self.transport.call(
            "PUT",
            path("allocations", leftover.consumer),
            body=_body(replace(leftover, providers={}), typed=False),
            headers=UNTYPED,
            expect=(409,),
        )
        return leftover if reply.ok else allocation


_CHANGED = "The server's allocation was changed by someone else."


def _roots(providers: list[Json]) -> dict[str, str]:
    return {each["uuid"]: each["name"] for each in providers if not each["parent_provider_uuid"]}


def _body(allocation: Allocation, typed: bool) -> Json:
    body = {
        "allocations": {
            provider: {"resources": resources}
            for provider, resources in allocation.providers.items()
        },
        "consumer_generation": allocation.generation,
        "project_id": allocation.project_id,
        "user_id": allocation.user_id,
    }
    # A consumer with no type is here only to be removed.
    return body | {"consumer_type": allocation.consumer_type or "REMOVED"} if typed else body
