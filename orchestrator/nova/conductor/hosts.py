"""Which hosts a boot tries next. A host that cannot bind the ports costs no build attempt."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from flows.model import HandOff, Step
from flows.model.errors import NO_HOST_CODES, Code, PortError
from orchestrator.nova.internals import RETRY, RETRY_ATTEMPTS, RETRY_HOSTS

SKIPPED = "port_orchestrator_skipped"
"""The key in filter_properties of the hosts on which the ports could not be bound."""
ALTERNATES = "port_orchestrator_alternates"
"""The key in filter_properties of the alternates, if only an upgraded conductor may use them."""
FAILED_SECONDS = 300.0


class FailedHosts:
    """The hosts that could not bind a port lately. Nova's weigher knows only of failed builds."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._until = clock, dict[str, float]()

    def learn(self, steps: Iterable[Step]) -> None:
        binds = [(step.host, step.result) for step in steps if step.name == "bind" and step.host]
        for host, _result in binds:
            failed = (host, Code.BINDING_FAILED) in binds
            self._until[host] = self._clock() + FAILED_SECONDS * failed

    def names(self) -> set[str]:
        return {host for host, until in self._until.copy().items() if self._clock() < until}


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
