"""Build the query for allocation candidates, and read its reply. This module does no I/O."""

from collections.abc import Collection, Sequence

from flows.model import Candidate, Constraints
from flows.model.resources import Resources
from flows.model.traits import DISABLED_TRAIT
from orchestrator.clients.http import Json

Query = dict[str, str | list[str]]


def query(
    resources: Resources,
    constraints: Constraints,
    member_of: Sequence[Sequence[str]],
    in_tree: str | None,
    unknown_traits: Collection[str] = (),
) -> Query:
    """Groups get numbers as suffixes, because their IDs may not be valid suffixes."""
    suffixes = {group.id: f"_{index}" for index, group in enumerate(constraints.groups)}
    subtrees = [
        [suffixes[each] for each in ids if each in suffixes] for ids in constraints.same_subtree
    ]
    subtrees = [each for each in subtrees if len(each) > 1]
    # A caller that names the host may use a disabled one, as for a server that already runs there.
    found: Query = {} if in_tree else {"root_required": f"!{DISABLED_TRAIT}"}
    aggregates = ["in:" + ",".join(each) for each in member_of]
    if resources:
        found |= {"resources": _amounts(resources), "member_of": aggregates}
        if in_tree:
            found["in_tree"] = in_tree
    elif aggregates:  # The unsuffixed group must ask for resources; a suffixed one need not.
        found["member_of_host"] = aggregates
        subtrees.append(["_host", *suffixes.values()])
    for group in constraints.groups:
        suffix = suffixes[group.id]
        found["resources" + suffix] = _amounts(group.resources)
        if traits := [
            *group.required,
            *(f"!{each}" for each in group.forbidden if each not in unknown_traits),
        ]:
            found["required" + suffix] = ",".join(traits)
        if in_tree:
            found["in_tree" + suffix] = in_tree
    if constraints.groups:
        found |= {"group_policy": "none", "same_subtree": [",".join(each) for each in subtrees]}
    return found


def _amounts(resources: Resources) -> str:
    return ",".join(f"{name}:{amount}" for name, amount in resources.items())


def root_of(request: Json, summaries: Json) -> str:
    """The host's root provider. Those that only share resources with it have other roots."""
    used = (summaries[provider] for provider in request["allocations"])
    _, root = min(
        ("MISC_SHARES_VIA_AGGREGATE" in each["traits"], each["root_provider_uuid"]) for each in used
    )
    return str(root)


def best_by_root(body: Json) -> dict[str, tuple[tuple[float, float], Json]]:
    """Map each host's root provider to the load and the request of its least loaded candidate."""
    summaries = body["provider_summaries"]
    best: dict[str, tuple[tuple[float, float], Json]] = {}
    for request in body["allocation_requests"]:
        root = root_of(request, summaries)
        loads = {
            provider: sum(
                _used_fraction(summaries[provider]["resources"][name]) for name in held["resources"]
            )
            for provider, held in request["allocations"].items()
        }
        load = loads.pop(root, 0.0), sum(loads.values())
        if root not in best or load < best[root][0]:
            best[root] = load, request
    return best


def _used_fraction(inventory: Json) -> float:
    return float(inventory["used"] / (inventory["capacity"] or 1))


def candidate(host: str, request: Json, constraints: Constraints) -> Candidate:
    return Candidate(
        host=host,
        allocations={
            provider: held["resources"] for provider, held in request["allocations"].items()
        },
        mappings={
            group.id: request["mappings"][f"_{index}"][0]
            for index, group in enumerate(constraints.groups)
        },
    )
