"""The one place through which every gateway call passes, to be logged or to go wrong."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from flows.model.errors import Code, PortError

WRITES = frozenset(
    {
        "create_port",
        "update_port",
        "delete_port",
        "create_binding",
        "activate_binding",
        "delete_binding",
        "link_floating_ip",
        "auto_allocate",
        "replace",
    }
)


def unavailable() -> PortError:
    return PortError(Code.UNAVAILABLE, "The service could not be reached.", "injected")


@dataclass(slots=True)
class Call:
    service: str
    method: str
    args: tuple
    kwargs: dict[str, Any]
    request_id: str | None
    _target: Callable[..., Any]

    @property
    def write(self) -> bool:
        return self.method in WRITES

    def run(self) -> Any:
        """Let the service have it. A hook may do this never, late, or more than once."""
        return self._target(*self.args, **self.kwargs)

    def __repr__(self) -> str:
        return f"{self.service}.{self.method}{self.args}{self.kwargs or ''}"


Hook = Callable[[Call], Any]
When = Callable[[Call], object] | None


@dataclass
class Rule:
    method: str
    hook: Hook
    times: float
    when: When
    hits: int = 0

    def cancel(self) -> None:
        self.times = 0


class Tap:
    """`hook` gets each call and returns its reply. Rules made by `on` come before it.

    A rule's `method` may also be "write" or "*"; `times` may be `math.inf`.
    """

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.logging = True
        self.hook: Hook = Call.run
        self._rules: list[Rule] = []
        self._rules_lock = threading.Lock()

    def tapped(self, service: str, gateway: object, request_id: str | None) -> Any:
        return _Tapped(self, service, gateway, request_id)

    @property
    def writes(self) -> list[Call]:
        return [call for call in self.calls if call.write]

    def count(self, method: str) -> int:
        return sum(call.method == method for call in self.calls)

    def on(self, method: str, hook: Hook, times: float = 1, when: When = None) -> Rule:
        self._rules.append(rule := Rule(method, hook, times, when))
        return rule

    def refuse(
        self, method: str, code: Code = Code.UNAVAILABLE, times: float = 1, when: When = None
    ) -> Rule:
        """The service does nothing."""

        def hook(call: Call) -> None:
            raise PortError(code, code.meaning, "injected")

        return self.on(method, hook, times, when)

    def lose_reply(self, method: str, times: float = 1, when: When = None) -> Rule:
        """The service does it, and the caller hears nothing."""

        def hook(call: Call) -> None:
            call.run()
            raise unavailable()

        return self.on(method, hook, times, when)

    def hold_back(self, method: str, times: float = 1, when: When = None) -> list[Call]:
        """The caller hears nothing. The calls collect in the result, to be `run` late."""
        held: list[Call] = []

        def hook(call: Call) -> None:
            held.append(call)
            raise unavailable()

        self.on(method, hook, times, when)
        return held

    def duplicate(self, method: str, times: float = 1, when: When = None) -> Rule:
        """The service gets it twice, as from a proxy that retries. The last reply is heard."""

        def hook(call: Call) -> Any:
            call.run()
            return call.run()

        return self.on(method, hook, times, when)

    def before(
        self, method: str, action: Callable[[Call], object], times: float = 1, when: When = None
    ) -> Rule:
        def hook(call: Call) -> Any:
            action(call)
            return call.run()

        return self.on(method, hook, times, when)

    def after(
        self, method: str, action: Callable[[Call], object], times: float = 1, when: When = None
    ) -> Rule:
        def hook(call: Call) -> Any:
            reply = call.run()
            action(call)
            return reply

        return self.on(method, hook, times, when)

    def slow(self, seconds: float, method: str = "*") -> Rule:
        return self.before(method, lambda _: time.sleep(seconds), float("inf"))

    def heal(self) -> None:
        self._rules = []

    def dispatch(self, call: Call) -> Any:
        if self.logging:
            self.calls.append(call)
        return (self._rule_for(call) if self._rules else self.hook)(call)

    def _rule_for(self, call: Call) -> Hook:
        for rule in self._rules:
            named = rule.method in (call.method, "*") or (rule.method == "write" and call.write)
            if named and rule.hits < rule.times and (rule.when is None or rule.when(call)):
                with self._rules_lock:
                    if rule.hits < rule.times:
                        rule.hits += 1
                        return rule.hook
        return self.hook


class _Tapped:
    def __init__(self, tap: Tap, service: str, gateway: object, request_id: str | None) -> None:
        self._tap, self._service, self._gateway, self._id = tap, service, gateway, request_id

    def __getattr__(self, method: str) -> Any:
        target = getattr(self._gateway, method)
        if not callable(target):
            return target
        return lambda *args, **kwargs: self._tap.dispatch(
            Call(self._service, method, args, kwargs, self._id, target)
        )
