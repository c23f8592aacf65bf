"""Find what is wrong with the ports of a server of Nova's. Each function is a row of the table."""

from collections.abc import Iterator

from flows.model import NOVA, markers
from flows.model.resources import Port
from flows.reconcile import shares
from flows.reconcile.facts import Facts, Life, LostNic
from flows.reconcile.findings import Approval, Drift

UNPROVEN = "Nothing shows that we created this port. Check that nobody needs it"
DETACHED = "The server lacks more NICs than were detached, and Nova does not say which those were"


def lost_boot(facts: Facts) -> Iterator[Drift]:
    """A server waits for its build, and its conductor has died or is silent."""
    if facts.word.life is Life.ABANDONED:
        # Until Nova has written the server's row, no conductor gives it a port.
        given = [port for port in facts.ports if port not in facts.reserved]
        early = given and facts.word.owned is None
        obstacle = f"Nova has no row for it, but it has port {given[0].id}" if early else ""
        yield Drift(expected="a conductor", actual="none", obstacle=obstacle)


def reserved_orphans(facts: Facts) -> Iterator[Drift]:
    """A port is reserved and unbound, and its server is gone, has failed or is not known."""
    if facts.word.life is not Life.EXISTS:
        for port in facts.reserved:
            yield Drift(port=port, expected="a server", actual=_fate(facts))


def late_twins(facts: Facts) -> Iterator[Drift]:
    """A port is reserved and unbound, and its server has no boot in progress."""
    if facts.word.life is Life.EXISTS and not facts.word.activity:
        yield from (_extra(port) for port in facts.reserved)


def duplicates(facts: Facts) -> Iterator[Drift]:
    """A server has a second port on a network, which is not one of its NICs."""
    for port in facts.duplicates:
        yield _extra(port, "" if facts.is_ours(port) else UNPROVEN)


def _extra(port: Port, obstacle: str = "") -> Drift:
    return Drift(
        port=port,
        expected="a NIC of the server",
        actual=f"the server has no NIC with MAC {port.mac_address}",
        obstacle=obstacle,
        overcome_by=Approval.REVIEWED,
    )


def orphans(facts: Facts) -> Iterator[Drift]:
    """A port that was created for a server is left, and that server is gone or never ran."""
    for port in _left_behind(facts):
        anybodys = not facts.is_users(port) and facts.word.life is not Life.NEVER_RAN
        if facts.is_ours(port) or (anybodys and port.device_id and port.device_owner):
            yield Drift(
                port=port,
                expected="a server",
                actual=_fate(facts),
                obstacle="" if facts.is_ours(port) else UNPROVEN,
                overcome_by=Approval.REVIEWED,
            )


def users_orphans(facts: Facts) -> Iterator[Drift]:
    """A port of the user's still names a server that is gone or never ran."""
    for port in _left_behind(facts):
        if facts.is_users(port) and port.device_id:
            yield Drift(port=port, expected="a free port", actual=_fate(facts))


def unanswered_binds(facts: Facts) -> Iterator[Drift]:
    """A boot has ended early, and a bind of a free port of the user's may still be on its way."""
    for port in facts.waiting:
        if markers.is_free(port):
            yield Drift(port=port, expected="a new revision", actual=_fate(facts))


def passing_owners(facts: Facts) -> Iterator[Drift]:
    """A free port of the user's still has the device_owner that gave it a new revision."""
    for port in facts.others:
        if markers.is_free(port) and port.device_owner:
            yield Drift(port=port, expected="no device_owner", actual=port.device_owner)


def _left_behind(facts: Facts) -> list[Port]:
    if facts.word.life is Life.EXISTS:
        return []
    return [port for port in facts.ports if port not in facts.reserved]


def _fate(facts: Facts) -> str:
    ran = facts.word.life in (Life.UNKNOWN, Life.DELETED)
    return "Nova has no such server" if ran else "the server never ran"


def stale_bindings(facts: Facts) -> Iterator[Drift]:
    """A move has ended, and its inactive binding still exists."""
    for port in facts.nics:
        for binding in facts.inactive.get(port.id, ()):
            if binding.host != facts.word.host:  # The repair of WRONG_HOST deletes that one.
                yield Drift(
                    port=port,
                    subject=binding.host,
                    expected=f"no binding on {binding.host}",
                    actual=f"inactive on {binding.host}",
                    obstacle=_failed_migration(facts, binding.host),
                )


def wrong_segments(facts: Facts) -> Iterator[Drift]:
    """A stopped server has an address that is not routed to its host."""
    for port in facts.nics:
        if segment := facts.unrouted(port):
            addresses = ", ".join(each.ip_address for each in port.fixed_ips)
            move = f"Move the server to {segment.physical_network}"
            obstacle = _address_in_use(facts, port, move) or _bind_obstacle(facts, port)
            yield Drift(
                port=port,
                expected=f"an address that is routed to {facts.word.host}",
                actual=f"{addresses} on {segment.physical_network}",
                obstacle=obstacle or f"{move}, or ask its owner whether the address may change",
                overcome_by=Approval.IMPOSSIBLE if obstacle else Approval.REVIEWED,
            )


def _address_in_use(facts: Facts, port: Port, move: str) -> str:
    if port.id in facts.floating:
        return f"A floating IP points to the address. {move}"
    if port.ip_allocation != "deferred" or port.has_added_address:
        return f"The user has chosen the address. {move}"
    if not facts.word.stopped:
        return f"The guest is using the address. {move}, or stop it and repair again"
    return ""


def wrong_hosts(facts: Facts) -> Iterator[Drift]:
    """A port is unbound or on another host than its server. Or an offloaded server's is bound."""
    for port in facts.nics:
        if port.host != facts.word.host and not facts.unrouted(port):
            yield Drift(
                port=port,
                expected=facts.word.host or "no host",
                actual=port.host or "no host",
                obstacle=_bind_obstacle(facts, port),
            )


def failed_bindings(facts: Facts) -> Iterator[Drift]:
    """A port names the right host, but Neutron has not bound it there."""
    for port in _on_own_host(facts):
        if not port.bound:
            yield Drift(
                port=port,
                expected=f"bound on {port.host}",
                actual=port.vif_type,
                obstacle=_bind_obstacle(facts, port),
            )


def wrong_allocation_keys(facts: Facts) -> Iterator[Drift]:
    """A port's `binding:profile` does not name the provider that serves it."""
    ports = [port for port in _on_own_host(facts) if port.resource_request.groups]
    for port in ports:
        mine, name = shares.match(facts).of(port), facts.trees.name
        if wrong := [each for each in mine if each.met and each.named != each.provider]:
            yield Drift(
                port=port,
                expected=", ".join(name(each.provider or "") for each in wrong),
                actual=", ".join(name(each.named or "no provider") for each in wrong),
                obstacle=_bind_obstacle(facts, port),
            )


def _on_own_host(facts: Facts) -> list[Port]:
    here = (port for port in facts.nics if port.host and port.host == facts.word.host)
    return [port for port in here if not facts.unrouted(port)]


def _failed_migration(facts: Facts, host: str) -> str:
    if host and host == facts.word.failed_target != facts.word.host:
        return f"A live migration to {host} failed partway. Find out where the guest runs"
    return ""


def _bind_obstacle(facts: Facts, port: Port) -> str:
    """What the operator must do instead, if a bind would fail or disconnect a guest."""
    host = facts.word.host
    if host and port.needs_pci and (port.host != host or "pci_slot" not in port.profile):
        return (
            f"Only the compute knows the PCI address. Run `openstack server migrate {facts.server}`"
        )
    if port.id in facts.unbindable:
        return f"Start the network agent of {host}, and then repair again"
    return _failed_migration(facts, port.host)


def lost_nics(facts: Facts) -> Iterator[Drift]:
    """A server has lost a NIC that its user did not detach."""
    if not facts.word.launched:
        return
    # An attach takes each detached port out of Nova's cache, so those must come back first.
    for nic in sorted(facts.lost, key=lambda nic: nic.now is None):
        obstacle, approval = _restore_obstacle(facts, nic)
        if nic.may_be_detached:
            approval = approval if obstacle else Approval.NAMED
            obstacle = f"{DETACHED}. {obstacle or 'Ask its owner whether this NIC is wanted'}"
        yield Drift(
            port=nic.id,
            expected=_describe(nic),
            actual="the port is not attached" if nic.now else "the port is deleted",
            obstacle=obstacle,
            overcome_by=approval,
        )
    known = [nic.was or nic.now for nic in facts.lost]
    for mac in sorted(facts.macs_without_port - {p.mac_address.lower() for p in known if p}):
        yield Drift(
            subject=mac,
            expected=f"a NIC with MAC {mac}",
            actual="Nova lists it, but the server has no such port",
            obstacle="The ledger has no history of this NIC. Attach a port that has its MAC, and "
            f"the addresses that `openstack server show {facts.server}` lists",
        )


def _restore_obstacle(facts: Facts, nic: LostNic) -> tuple[str, Approval]:
    never = Approval.IMPOSSIBLE
    if nic.now and nic.now.device_id:
        return f"Device {nic.now.device_id} has the port now. Attach another port", never
    if nic.now and nic.now.host not in ("", facts.word.host):
        return f"The port is bound on {nic.now.host} now. Attach another port", never
    if nic.now and not markers.belongs_to(nic.now, NOVA):
        return f"The port belongs to {nic.now.device_owner} now. Attach another port", never
    if nic.now and not (nic.owned or facts.lists(nic.now)):
        # Nova cannot attach it again, because it never detached it.
        return (
            "Nova has forgotten that this port is the user's, and would delete it with the server. "
            "Attach another port",
            never,
        )
    if nic.now:
        return _bind_obstacle(facts, nic.now), never
    if not nic.was:
        return "The ledger does not have its MAC. Attach a new port on its network", never
    if not facts.word.host:
        return "The server has no host. Unshelve it, and then repair again", never
    if nic.security_groups is None:
        return "Its security groups are not known. Give them with --security-group", never
    # Neutron keeps nothing of a deleted port, and its user may have deleted it on purpose.
    return "Ask its owner whether this NIC is wanted, with these security groups", Approval.NAMED


def _describe(nic: LostNic) -> str:
    if not nic.was:
        return "a NIC"
    parts = [f"MAC {nic.was.mac_address}", *(each.ip_address for each in nic.was.fixed_ips)]
    if nic.security_groups is not None and not nic.now:
        parts.append(f"security groups {' '.join(nic.security_groups) or 'default'}")
    return f"a NIC with {', '.join(parts)}"


def detached_ports(facts: Facts) -> Iterator[Drift]:
    """A port that `repair` made again is unbound, and no server has it any more."""
    for port in facts.others:
        if markers.is_spare(port) and not port.device_id:
            yield Drift(port=port, expected="a server", actual="it has been detached")
