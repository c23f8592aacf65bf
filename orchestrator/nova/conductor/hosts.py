"""Which hosts a boot tries next. A host that cannot bind the ports costs no build attempt."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from flows.model import HandOff
from flows.model.errors import NO_HOST_CODES, PortError
from orchestrator.nova.internals import RETRY, RETRY_ATTEMPTS, RETRY_HOSTS

SKIPPED = "port_orchestrator_skipped"
"""The key in filter_properties of the hosts on which the ports could not be bound."""


@dataclass(frozen=True)
class Bound:
    hand_off: HandOff
    selection: Any
    alternates: list[Any]
    skipped: list[str]


def bind_in_rounds(
    selections: list[Any],
    skipped: Sequence[str],
    rounds: int,
    bind: Callable[[list[Any]], HandOff],
    schedule_without: Callable[[list[str]], list[Any]],
) -> Bound:
    """Bind on one of the scheduler's selections. If none works, ask it for other hosts."""
    while True:
        hosts, rounds = [each.service_host for each in selections], rounds - 1
        try:
            hand_off = bind(selections)
        except PortError as error:
            if error.code not in NO_HOST_CODES or not rounds:
                raise
            skipped = [*skipped, *hosts]
            if not (selections := schedule_without(skipped)):
                raise
        else:
            index = hosts.index(hand_off.host)
            return Bound(
                hand_off, selections[index], selections[index + 1 :], [*skipped, *hosts[:index]]
            )


def is_forced(filter_properties: Mapping[str, Any], max_attempts: int) -> bool:
    """Nova keeps no retry list if the host was forced, or if it allows only one attempt."""
    return not filter_properties.get(RETRY) and max_attempts > 1


def tried(filter_properties: Mapping[str, Any]) -> list[str]:
    retry = filter_properties.get(RETRY)
    return [host for host, _node in retry[RETRY_HOSTS]] if retry else []


def has_unused_attempts(filter_properties: Mapping[str, Any], max_attempts: int) -> bool:
    retry = filter_properties.get(RETRY)
    return bool(retry and retry[RETRY_ATTEMPTS] < max_attempts)
