"""Find a server's lost NICs in the ledger's history, which is kept longer than its record."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from flows.model import HandOff
from flows.model.resources import Port
from flows.reconcile.facts import Facts, LostNic
from orchestrator.clients.inventory import Inventory
from orchestrator.clients.servers import LONGEST_ACTION
from orchestrator.conductor.calls import Arguments
from orchestrator.rpc.client import Client
from orchestrator.store import documents
from orchestrator.store.rows import PAGE, Operation

REMOVALS = frozenset({"delete", "hand-back"})


@dataclass
class Trace:
    """What the history says about one port."""

    id: str
    first_seen: float
    last_seen: float
    network_id: str = ""
    removed: bool = False  # The service deleted or unbound it, so nobody had detached it earlier.
    detached: bool = False  # It was detached with the service's own `detach` call.
    may_be_detached: bool = False  # Through Nova, which does not record which port that was.
    port: Port | None = None
    owned: bool = False
    security_groups: tuple[str, ...] | None = None  # Those that we created it with.


def lost_nics(
    ledger: Client, cloud: Inventory, chosen_groups: tuple[str, ...], facts: Facts
) -> tuple[LostNic, ...]:
    """Return the lost NICs. This calls the ledger only once, unless a port is missing."""
    history = _History(ledger, facts.server)
    present = {port.id: port for port in (*facts.ports, *facts.others) if port.device_id}
    gone = [trace for key, trace in history.traces.items() if key not in present]
    if not gone:
        return ()
    for trace in gone:
        history.describe(trace)
    later = gone + [
        Trace(
            id=key,
            first_seen=history.traces[key].first_seen if key in history.traces else math.inf,
            last_seen=math.inf,
            network_id=port.network_id,
            port=port,
        )
        for key, port in present.items()
        if port.project_id == facts.word.project_id
        and port not in (*facts.duplicates, *facts.reserved)
    ]
    began = min(each.first_seen for each in history.traces.values())
    added = sum(each.first_seen > began for each in later)
    # A port with the same MAC is the same NIC, which the operator has brought back.
    gone = [
        each for each in gone if not (each.detached or _was_replaced(each, later, same_mac=True))
    ]
    listed = [each for each in gone if each.port and facts.lists(each.port)]
    gone = [each for each in gone if each not in listed]
    if gone:
        # A port that the history lacks may have been attached, and then detached again.
        attaches = sum(
            at > began for at in cloud.servers.times_of("attach_interface", facts.server)
        )
        detaches = cloud.servers.times_of("detach_interface", facts.server)
        gone = _not_detached(gone, detaches, unseen=attaches - added)
    lost = listed + [each for each in gone if not _was_replaced(each, later, same_mac=False)]
    existing = cloud.network.ports([each.id for each in lost]) if lost else {}
    return tuple(
        LostNic(
            id=each.id,
            was=each.port,
            now=existing.get(each.id),
            owned=each.owned,
            may_be_detached=each.may_be_detached,
            security_groups=_group_ids(
                cloud, facts.word.project_id, chosen_groups or each.security_groups
            ),
        )
        for each in lost
    )


class _History:
    def __init__(self, ledger: Client, server: str) -> None:
        self._ledger = ledger
        self._replies: dict[str, HandOff | None] = {}
        self._mentions: dict[str, list[Operation]] = {}
        self.traces: dict[str, Trace] = {}
        self._security_groups: tuple[str, ...] | None = None  # Those of the latest request.
        for operation in ledger.list_operations(server, limit=PAGE):
            if (operation.kind, operation.state) != ("attach", "failed"):
                self._read(operation)

    def _read(self, operation: Operation) -> None:
        given = documents.load(operation.arguments, Arguments, f"operation {operation.id}")
        if given.request:
            self._security_groups = given.request.security_groups
        named = [nic.port_id for nic in given.request.nics] if given.request else []
        named += given.sighting.ports if given.sighting else ()
        if operation.kind == "adopt" and (reply := self._reply(operation)):
            named += [each.port.id for each in reply.ports]
        for key in filter(None, named):
            self._mention(key, operation)
        for step in operation.steps:
            if step.port:
                trace = self._mention(step.port, operation)
                trace.network_id = step.network or trace.network_id
                trace.removed = step.name in REMOVALS
                if step.name == "create":
                    trace.security_groups = self._security_groups
        if operation.state == "done" and given.port_id in self.traces:
            self.traces[given.port_id].detached = True

    def _mention(self, key: str, operation: Operation) -> Trace:
        at = operation.started_at
        trace = self.traces.setdefault(key, Trace(id=key, first_seen=at, last_seen=at))
        if not any(step.port == key and step.name in REMOVALS for step in operation.steps):
            trace.last_seen, trace.detached = at, False
        self._mentions.setdefault(key, []).append(operation)
        return trace

    def _reply(self, operation: Operation) -> HandOff | None:
        if operation.state == "done" and operation.id not in self._replies:
            outcome = self._ledger.get_operation(operation.id).outcome
            self._replies[operation.id] = outcome.hand_off if outcome else None
        return self._replies.get(operation.id)

    def describe(self, trace: Trace) -> None:
        """Take the port's MAC and addresses from the newest reply that has it."""
        for reply in filter(None, map(self._reply, reversed(self._mentions[trace.id]))):
            for handed in reply.ports:
                if handed.port.id == trace.id:
                    trace.port, trace.network_id = handed.port, handed.port.network_id
                    trace.owned = handed.owned
                    return


def _was_replaced(gone: Trace, later: list[Trace], *, same_mac: bool) -> bool:
    """Whether a later port on the same network has replaced it. That port is taken off `later`."""
    for other in later:
        alike = gone.port and other.port and gone.port.mac_address == other.port.mac_address
        if (
            other.first_seen > gone.last_seen
            and other.network_id == gone.network_id
            and (alike or not same_mac)
        ):
            later.remove(other)
            return True
    return False


def _not_detached(gone: list[Trace], detaches: Sequence[float], *, unseen: int) -> list[Trace]:
    """Return the ports that are lost, or of which one is lost.

    Nova does not record which port a detach removed. Assume that it was the port that was seen most
    recently before the detach, unless it can have been another port, or one of the `unseen` ones.
    """
    left, excused = list(gone), list[Trace]()
    for began in sorted(detaches):
        if possible := [each for each in left if each.last_seen < began + LONGEST_ACTION]:
            *_, index = min(
                (each.removed, each.last_seen > began, abs(began - each.last_seen), index)
                for index, each in enumerate(possible)
            )
            left.remove(possible[index])
            excused.append(possible[index])
    if len(excused) + unseen > len(detaches):
        return left + [replace(each, may_be_detached=True) for each in excused]
    tied = {each.last_seen for each in excused} & {e.last_seen for e in left if not e.removed}
    return [
        replace(each, may_be_detached=each.last_seen in tied and not each.removed)
        for each in gone
        if each in left or each.last_seen in tied
    ]


def _group_ids(
    cloud: Inventory, project_id: str, groups: tuple[str, ...] | None
) -> tuple[str, ...] | None:
    """Neutron takes only ids. A name is looked up among the project's own groups."""
    if groups is None or groups in ((), ("default",)):
        return groups and ()
    own = cloud.network.security_groups(project_id=project_id)
    ids = {name: key for key, name in own.items()}
    return tuple(ids.get(each, each) for each in groups)
