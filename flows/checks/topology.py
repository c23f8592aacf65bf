"""Check cached networks and subnets against Neutron, before a guest is given them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from flows.model.record import PortRecord
from flows.runtime.context import Run


def confirm(run: Run, entries: Sequence[PortRecord]) -> None:
    """Make the run's copy of these ports' networks current, with two reads for any number of NICs.

    A network's revision covers all but its subnets' DNS servers, routes and DHCP servers, so the
    subnets in use are read too. A network that is not in the cache is read whole instead, and needs
    no check. Nothing is checked twice in one run.
    """
    reads = run.reads
    unread = {entry.network_id for entry in entries} - reads.networks.keys()
    uncached = [key for key in unread if key not in run.network.cached_networks]
    reads.load_networks(uncached, fresh=True)
    networks = reads.networks_of(entries)
    network_ids = sorted({entry.network_id for entry in entries} - reads.current)
    used = {ip.subnet_id for entry in entries if entry.seen for ip in entry.seen.fixed_ips}
    subnet_ids = sorted(used - reads.current)
    if not (network_ids or subnet_ids):
        return
    calls: list[Callable[[], dict[str, Any]]] = [
        partial(_read, run, run.network.revisions, network_ids),
        partial(_read, run, run.network.subnets, subnet_ids),
    ]
    revisions, subnets = run.system.map(lambda call: call(), calls)
    for key in {entry.network_id for entry in entries}:
        current = tuple(subnets.get(each.id, each) for each in networks[key].subnets)
        networks[key] = replace(networks[key], subnets=current)
    reads.current.update(network_ids, subnet_ids)
    changed = [
        key
        for key in network_ids
        if revisions.get(key) is None or revisions[key] != networks[key].revision
    ]
    reads.load_networks(changed, fresh=True)


def _read(run: Run, read: Callable[[list[str]], dict[str, Any]], ids: list[str]) -> dict[str, Any]:
    return run.retry.until_deadline(read, ids) if ids else {}
