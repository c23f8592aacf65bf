"""End the moves that change addresses. The public functions are parts of the table's rows."""

from collections.abc import Iterator

from flows.model.keepers import UNUSED_SECONDS, Keeper
from flows.reconcile import witnesses
from flows.reconcile.facts import Facts, Life
from flows.reconcile.findings import Drift


def misplaced(facts: Facts) -> Iterator[Drift]:
    """A move with a new address has failed, or was cut off, and a keeper has the right address.
    Or an operator has asked for a new address for a shelved server.
    """
    for keeper in facts.keepers:
        if _must_swap(facts, keeper):
            yield Drift(port=keeper.port, subject=keeper.own.id, expected="the keeper's address")


def spent(facts: Facts) -> Iterator[Drift]:
    """A keeper's move has ended, or has not begun in a minute."""
    waiting = {each.note.port_id for each in facts.keepers if _must_swap(facts, each)}
    for keeper in facts.keepers:
        note, port = keeper.note, keeper.port
        if not port or port.device_id != facts.server:
            ended = True
        elif note.launch is None and not note.old:
            ended = facts.now > note.made_at + UNUSED_SECONDS
        else:
            ended = facts.word.life is not Life.UNKNOWN
        if ended and note.port_id not in waiting:
            yield Drift(port=keeper.own, subject=keeper.own.id, expected="no keeper")


def unused_address(facts: Facts, drift: Drift) -> witnesses.Proof:
    """A deleted row alone. Or Nova and one more name the same host, and the port is not ACTIVE."""
    if facts.word.life is Life.DELETED:
        return witnesses.SURE
    return witnesses.new_address(facts, drift)


def _must_swap(facts: Facts, keeper: Keeper) -> bool:
    word, note, port = facts.word, keeper.note, keeper.port
    deleted = word.life is Life.DELETED
    if not port or not (port in facts.nics or (deleted and port.device_id in ("", facts.server))):
        return False
    if note.at_once:
        return word.offloaded and keeper.port_is_on(note.leave)
    if note.launch is None:
        return False
    at_source, unrouted = deleted or word.host == note.source, bool(facts.unrouted(port))
    if keeper.port_is_on(note.leave):
        return unrouted and not at_source
    changed = bool(note.old) and keeper.port_is_on(note.take)
    return changed and at_source and (unrouted or word.launch == note.launch)
