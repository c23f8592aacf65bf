"""Find what is wrong with the subports of a server's trunks."""

from collections.abc import Iterator

from flows.reconcile.facts import Facts
from flows.reconcile.findings import Drift


def unrouted_subports(facts: Facts) -> Iterator[Drift]:
    """A subport's address is not routed to its parent's host. You must repair this yourself."""
    for parent in facts.nics:
        for port in facts.subports.get(parent.id, ()):
            if segment := facts.unrouted(port):
                addresses = ", ".join(each.ip_address for each in port.fixed_ips)
                yield Drift(
                    port=port,
                    expected=f"an address that is routed to {facts.word.host}",
                    actual=f"{addresses} on {segment.physical_network}",
                    obstacle=f"It is a subport of port {parent.id}. Move the server to "
                    f"{segment.physical_network}, or have its owner replace the subport",
                )
