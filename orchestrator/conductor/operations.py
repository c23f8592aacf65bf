"""The kinds of operation: the arguments that each needs, and which graph it runs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from taskflow.flow import Flow

from flows import allocate, attach, move, release
from flows.checks import validation
from flows.checks.records import is_repeat
from flows.model import MoveKind, State
from flows.model.errors import Code, PortError
from flows.nova_network import addresses, graphs
from flows.runtime.context import Run
from orchestrator.conductor.calls import Arguments, Call, other_caller

T = TypeVar("T")
Graphs = Mapping[str, Callable[[Run, Arguments], Flow]]

SETTLE = "settle"
"""The operation that recovery runs. No caller can ask for it."""

CANCELS = {"release": None, "abandon": {"prepare", "bind", "allocate"}}
"""The running operations that each kind cancels instead of waiting for. None means all."""

_REQUIRED_ARGUMENT = {
    "prepare": "request",
    "allocate": "request",
    "bind": "candidates",
    "move": "move",
    "prepare_move": "move",
    "follow": "sighting",
    "attach": "nic",
    "detach": "port_id",
}


def given(value: T | None) -> T:
    if value is None:
        raise PortError(Code.INVALID_REQUEST, "A required argument of the operation is missing.")
    return value


def _prepare(run: Run, args: Arguments) -> Flow:
    return allocate.prepare_again() if is_repeat(run, given(args.request)) else allocate.prepare()


def _is_running_already(run: Run, args: Arguments) -> bool:
    return is_repeat(run, given(args.request)) and run.record.state is State.COMMITTED


def _move(args: Arguments) -> Flow:
    return move.move(needs_target=given(args.move).kind is not MoveKind.SHELVE, finish=args.finish)


def _move_has_ended(run: Run) -> bool:
    """Whether an earlier run of this operation got as far as closing the move."""
    return run.unit.continuing and run.record.move is None


NEUTRON: Graphs = {
    "prepare": _prepare,
    "bind": lambda run, args: allocate.bind(),
    "commit": lambda run, args: allocate.commit(),
    "allocate": lambda run, args: (
        allocate.show() if _is_running_already(run, args) else allocate.allocate()
    ),
    "reschedule": lambda run, args: allocate.reschedule(),
    "release": lambda run, args: release.release(),
    "abandon": lambda run, args: release.abandon(),
    "prepare_move": lambda run, args: move.prepare_move(),
    "bind_move": lambda run, args: move.bind_move(),
    "finish_move": lambda run, args: (
        release.pay_debts() if _move_has_ended(run) else move.finish_move()
    ),
    "abort_move": lambda run, args: (
        release.pay_debts() if _move_has_ended(run) else move.abort_move()
    ),
    "move": lambda run, args: release.pay_debts() if _move_has_ended(run) else _move(args),
    "follow": lambda run, args: move.follow(),
    "adopt": lambda run, args: move.adopt(),
    "question": lambda run, args: move.question(),
    "attach": lambda run, args: attach.attach(),
    "detach": lambda run, args: release.pay_debts() if run.unit.continuing else attach.detach(),
    SETTLE: lambda run, args: release.settle(),
}


def _needs_neutron(kind: str) -> Callable[[Run, Arguments], Flow]:
    def refuse(run: Run, args: Arguments) -> Flow:
        raise addresses.needs_neutron(f"The operation {kind}")

    return refuse


def _prepare_addresses(run: Run, args: Arguments) -> Flow:
    addresses.check_supported(given(args.request))
    return graphs.show() if is_repeat(run, given(args.request)) else graphs.prepare()


def _allocate_addresses(run: Run, args: Arguments) -> Flow:
    addresses.check_supported(given(args.request))
    return graphs.show() if _is_running_already(run, args) else graphs.allocate()


NOVA_NETWORK: Graphs = {kind: _needs_neutron(kind) for kind in NEUTRON} | {
    "prepare": _prepare_addresses,
    "bind": lambda run, args: graphs.bind(),
    "commit": NEUTRON["commit"],
    "allocate": _allocate_addresses,
    "reschedule": lambda run, args: graphs.reschedule(),
    "release": lambda run, args: graphs.release(),
    "abandon": lambda run, args: graphs.abandon(),
    SETTLE: NEUTRON[SETTLE],
}


def validated(call: Call) -> Call:
    args = call.arguments
    if call.kind in _REQUIRED_ARGUMENT and getattr(args, _REQUIRED_ARGUMENT[call.kind]) is None:
        raise PortError(
            Code.INVALID_REQUEST,
            f"The call {call.kind} needs the argument `{_REQUIRED_ARGUMENT[call.kind]}`.",
        )
    call = replace(
        call,
        server=validation.server(call.server),
        key=validation.identifier("key", call.key),
        caller=other_caller(call.caller),
        arguments=replace(
            args,
            request=args.request and validation.request(args.request),
            candidates=args.candidates and validation.candidates(args.candidates),
            move=args.move and validation.move(args.move),
            sighting=args.sighting and validation.sighting(args.sighting),
            reason=args.reason and validation.text("reason", args.reason),
            nic=args.nic and validation.nic(args.nic),
            security_groups=validation.security_groups(args.security_groups),
            port_id=None if args.port_id is None else validation.resource_id("port", args.port_id),
        ),
    )
    if call.kind == "question" and not args.reason:
        raise PortError(Code.INVALID_REQUEST, "The call question needs the argument `reason`.")
    if call.arguments.request and call.arguments.request.server != call.server:
        raise PortError(
            Code.INVALID_REQUEST,
            f"The request is not for server {call.server}. Give the same server in both.",
        )
    return call
