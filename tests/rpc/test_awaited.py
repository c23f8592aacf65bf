"""A caller that has its own path waits while the service shows life, and outwaits it otherwise."""

import pytest
import tenacity

from flows.model import NOVA
from flows.model.errors import Code, PortError
from orchestrator.conductor.calls import AWAIT_SECONDS, CLOCK_SLACK
from orchestrator.rpc import attempts, awaited, client, wire
from orchestrator.rpc.awaited import BUSY_SECONDS, AwaitingClient, NoAnswer
from tests.nova.samples import hand_off


class Service:
    """Answers each attempt as the script says, and repeats its last line. None is silence."""

    def __init__(self, monkeypatch, *script):
        self.now, self.script, self.awaited_until = 0.0, list(script), []
        # Threads of earlier tests may still run, so only these modules get this clock.
        for module in (attempts, awaited, client, tenacity.nap):
            monkeypatch.setattr(module, "time", self)

    def time(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def __call__(self, _method, _context, arguments, seconds):
        self.awaited_until.append(arguments["awaited_until"])
        line = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        if isinstance(line, float):  # A sign of life that takes this long.
            self.now += min(line - 1, seconds)
            line = Code.IN_PROGRESS if line <= seconds else None
        elif line is None:
            self.now += seconds
        if line is None:
            raise PortError(Code.UNAVAILABLE, "No answer.")
        if line == "done":
            return wire.encode(wire.Reply(result=hand_off()))
        again = line in (Code.IN_PROGRESS, Code.UNAVAILABLE)
        self.now += line is Code.IN_PROGRESS
        fault = PortError(line, "No.").fault
        return wire.encode(wire.Reply(error=fault, repeat_with="key" if again else None))

    def commit(self):
        return AwaitingClient(self, NOVA, 600, wait_if_overloaded=True).commit("s1")


def test_a_slow_operation_is_awaited(monkeypatch):
    service = Service(monkeypatch, None, *[Code.IN_PROGRESS] * 100, "done")
    assert service.commit() == hand_off()
    assert service.awaited_until[-1] > service.now > 100


def test_a_worker_that_answers_slowly_is_not_taken_for_dead(monkeypatch):
    assert Service(monkeypatch, None, *[4.5] * 10, "done").commit() == hand_off()


@pytest.mark.parametrize(
    "script",
    [
        [None],
        [Code.UNAVAILABLE],
        [Code.INTERNAL],
        [None, Code.OVERLOADED],
        [None, Code.MISCONFIGURED],
        [Code.IN_PROGRESS, Code.IN_PROGRESS, None],
    ],
)
def test_it_gives_up_only_when_the_operation_can_no_longer_write(monkeypatch, script):
    service = Service(monkeypatch, *script)
    with pytest.raises(NoAnswer):
        service.commit()
    assert service.now >= max(service.awaited_until) + CLOCK_SLACK
    assert service.now < len(script) + AWAIT_SECONDS + CLOCK_SLACK


@pytest.mark.parametrize("code", [Code.OVERLOADED, Code.NO_VALID_HOST, Code.MISCONFIGURED])
def test_a_refusal_is_not_outwaited(monkeypatch, code):
    service = Service(monkeypatch, code)
    with pytest.raises(PortError) as raised:
        service.commit()
    assert raised.value.code is code and service.now <= BUSY_SECONDS
