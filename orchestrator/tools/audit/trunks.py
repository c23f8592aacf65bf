"""Add the subports of each server's trunks to its facts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from flows.model.resources import Port
from flows.reconcile import observe
from flows.reconcile.facts import Facts
from orchestrator.clients.inventory import Inventory


def with_subports(
    cloud: Inventory, parents: Mapping[str, str], servers: Sequence[Facts]
) -> list[Facts]:
    """`parents` has the id of each subport's parent."""
    nics = {port.id for facts in servers for port in facts.nics}
    if not (wanted := sorted(key for key, parent in parents.items() if parent in nics)):
        return list(servers)
    ports = cloud.network.ports(wanted).values()
    networks = cloud.network.networks({port.network_id for port in ports}, fresh=True)
    segments = observe.segments_by_subnet(networks.values())
    subports: dict[str, list[Port]] = {}
    for port in ports:
        subports.setdefault(parents[port.id], []).append(port)
    return [
        replace(facts, subports=subports, segments={**facts.segments, **segments})
        if any(port.id in subports for port in facts.nics)
        else facts
        for facts in servers
    ]
