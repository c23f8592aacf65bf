"""Which addresses a port must change to be used on another host. No I/O."""

from collections import Counter
from collections.abc import Collection

from flows.model.errors import Code
from flows.model.keepers import Change
from flows.model.resources import Net, Port
from flows.scheduling.segments import Free, Need, Unfit, pick


def change_for(
    port: Port,
    network: Net,
    physical_networks: Collection[str],
    owner: str,
    free: Free,
    taken: Counter[str],
    retired: Collection[str] = (),
) -> Change | None:
    """Return None if the port can keep its addresses. New ones are counted in `taken`.

    The port keeps an address of each IP version that it has. Otherwise this raises `Unfit`.
    """
    held = network.subnets_of(port.fixed_ips)
    reached = [each.id for each in network.segments if each.physical_network in physical_networks]
    stay = [each for each in held if each.id not in retired and each.segment_id in (None, *reached)]
    if not (leave := [each for each in held if each not in stay]):
        return None
    versions, code = sorted({each.ip_version for each in leave}), Code.SEGMENT_UNREACHABLE
    segments = [each.segment_id for each in stay[:1]] or [*reached] if network.routed else [None]
    for segment in segments:
        offered = [
            each
            for each in sorted(network.subnets, key=lambda each: not each.service_types)
            if each.segment_id == segment and each.id not in retired and each.serves(owner)
        ]
        if not {each.ip_version for each in offered}.issuperset(versions):
            continue
        sets = [[s for s in offered if s.ip_version == v and not s.automatic] for v in versions]
        if (picks := pick(filter(None, sets), free, taken)) is None:
            code = Code.SEGMENT_EXHAUSTED
            continue
        taken.update(picks)
        return Change(
            port_id=port.id,
            network_id=network.id,
            leave=[each.id for each in leave],
            take=[*picks, *(each.id for each in offered if each.automatic and each not in held)],
            owner=owner,
        )
    raise Unfit(code, Need(network=network, port_id=port.id))
