"""Where Placement can give a port's guaranteed bandwidth or packet rate."""

from dataclasses import replace

from flows.model import Constraints
from flows.model.errors import Code, PortError
from flows.model.resources import RequestGroup
from flows.model.traits import PHYSNET_TRAIT, TUNNEL_TRAIT, physnet_trait
from flows.runtime.context import Run

MAX_FORBIDDEN_BYTES = 1000  # For one group. The whole query must stay within a web server's 8 KB.


def on_any_of(run: Run, group: RequestGroup, physical_networks: set[str]) -> RequestGroup:
    """Neutron names the physical network of a network's first segment; ask for the usable ones.

    Nova's request groups cannot say "any of these", so we forbid the others. Where that cannot
    be exact, we ask for one segment, as stock Nova does.
    """
    rest = tuple(trait for trait in group.required if not trait.startswith(PHYSNET_TRAIT))
    if rest == group.required:
        return group
    traits = set(map(physnet_trait, physical_networks))
    if len(traits) != 1 and (others := _others(run, physical_networks, traits)) is not None:
        return replace(group, required=rest, forbidden=tuple(sorted(others)))
    return replace(group, required=(*rest, min(traits.intersection(group.required) or traits)))


def _others(run: Run, physical_networks: set[str], traits: set[str]) -> set[str] | None:
    ask = run.retry.until_deadline
    others = ask(run.placement.physnet_traits) - traits
    if TUNNEL_TRAIT in others and ask(run.placement.carries_tunnels, traits):
        if ask(run.placement.has_tunnels_alone):
            return None
        others = others - {TUNNEL_TRAIT}
    if _too_long(others):  # Other constraints keep the server on the usable segments' hosts.
        hosts = ask(run.network.physical_networks, None).values()
        beside = {name for names in hosts if names & physical_networks for name in names}
        others = others & {TUNNEL_TRAIT, *map(physnet_trait, beside)}
    return None if _too_long(others) else others


def _too_long(traits: set[str]) -> bool:
    return len("%2C%21".join(traits)) > MAX_FORBIDDEN_BYTES


def require_reported(run: Run, constraints: Constraints) -> None:
    """Stock Nova ignores a network's guarantee, so it serves one that no host can give."""
    brought = {
        group.id
        for entry in run.record.ports
        if not entry.owned
        for group in entry.port.resource_request.groups
    }
    for group in constraints.groups:
        if group.id not in brought and not run.retry.until_deadline(run.placement.reports, group):
            raise PortError(
                Code.UNSUPPORTED,
                "A network has a guaranteed bandwidth or packet rate, and no host reports any.",
            )


def require_free(run: Run, constraints: Constraints) -> None:
    wanted = Constraints(groups=constraints.groups, same_subtree=constraints.same_subtree)
    if wanted.groups and not run.retry.until_deadline(
        run.placement.candidates, {}, wanted, limit=1
    ):
        raise PortError(Code.NO_VALID_HOST, f"No valid host was found: {constraints.reason}.")
