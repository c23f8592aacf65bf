"""The kinds of operation: the arguments that each needs, and its graph."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from taskflow.flow import Flow

from flows import allocate, allotments, attach, legacy, move, release, validation
from flows.errors import Code, PortError
from flows.job import Job
from orchestrator.conductor.calls import Arguments, Call

T = TypeVar("T")
Graphs = Mapping[str, Callable[[Job, Arguments], Flow]]

SETTLE = "settle"
"""Recovery's own operation, which no caller can ask for."""

CANCELS = {"release": None, "abandon": {"prepare", "bind", "allocate"}}
"""Which running operations a kind stops, rather than waits for. None is any."""

_NEEDS = {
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
        raise PortError(Code.INVALID_REQUEST, "The operation lacks an argument.")
    return value


NEUTRON: Graphs = {
    "prepare": lambda job, args: allocate.prepare(job, given(args.request)),
    "bind": lambda job, args: allocate.bind(job, given(args.candidates)),
    "commit": lambda job, args: allocate.commit(job),
    "allocate": lambda job, args: allocate.allocate(job, given(args.request)),
    "reschedule": lambda job, args: allocate.reschedule(job),
    "release": lambda job, args: release.release(job, args.sighting),
    "abandon": lambda job, args: release.abandon(job),
    "prepare_move": lambda job, args: move.prepare_move(job, given(args.move), args.sighting),
    "bind_move": lambda job, args: move.bind_move(job, args.candidates),
    "finish_move": lambda job, args: move.finish_move(job),
    "abort_move": lambda job, args: move.abort_move(job),
    "move": lambda job, args: move.move(job, given(args.move), args.finish),
    "follow": lambda job, args: move.follow(job, given(args.sighting)),
    "adopt": lambda job, args: move.adopt(job, args.sighting),
    "question": lambda job, args: move.question(job, args.reason),
    "attach": lambda job, args: attach.attach(job, given(args.nic), args.security_groups),
    "detach": lambda job, args: attach.detach(job, given(args.port_id)),
    SETTLE: lambda job, args: release.settle(job, args.everything),
}


def _needs_neutron(kind: str) -> Callable[[Job, Arguments], Flow]:
    def refuse(job: Job, args: Arguments) -> Flow:
        raise allotments.needs_neutron(f"The operation {kind}")

    return refuse


NOVA_NETWORK: Graphs = {kind: _needs_neutron(kind) for kind in NEUTRON} | {
    "prepare": lambda job, args: legacy.prepare(job, given(args.request)),
    "bind": lambda job, args: legacy.bind(job, given(args.candidates)),
    "commit": NEUTRON["commit"],
    "allocate": lambda job, args: legacy.allocate(job, given(args.request)),
    "reschedule": lambda job, args: legacy.reschedule(job),
    "release": lambda job, args: legacy.release(job),
    "abandon": lambda job, args: legacy.abandon(job),
    SETTLE: NEUTRON[SETTLE],
}


def validated(call: Call) -> Call:
    args = call.arguments
    if call.kind in _NEEDS and getattr(args, _NEEDS[call.kind]) is None:
        raise PortError(Code.INVALID_REQUEST, f"{call.kind} needs `{_NEEDS[call.kind]}`.")
    call = replace(
        call,
        server=validation.server(call.server),
        key=validation.identifier("key", call.key),
        caller=validation.identifier("caller", call.caller),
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
        raise PortError(Code.INVALID_REQUEST, "question needs `reason`.")
    if call.arguments.request and call.arguments.request.server != call.server:
        raise PortError(Code.INVALID_REQUEST, f"The request is not for server {call.server}.")
    return call
