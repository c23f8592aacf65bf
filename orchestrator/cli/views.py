"""The output fields of a server, an operation and a step. They are the keys of `-f json`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import datetime, timezone
from typing import Any

from flows.model import HandedPort, HandOff, Owed, Step
from orchestrator.cli.text import Cell
from orchestrator.store.rows import Operation

Fields = dict[str, Any]

SERVER_FIELDS = (
    "server",
    "host",
    "state",
    "stage",
    "project_id",
    "caller",
    "ports",
    "resources",
    "move",
    "debts",
    "undecided",
)


def moment(at: float | None) -> Cell | None:
    if at is None:
        return None
    time = datetime.fromtimestamp(at, timezone.utc)
    exact = time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return Cell(exact, f"{time:%Y-%m-%d %H:%M:%S}Z")


def addresses(handed: HandedPort) -> list[str]:
    return [each.ip_address for each in handed.port.fixed_ips]


def debt(owed: Owed) -> str:
    return f"{owed.subject}: {owed.cause}" + (" (needs an operator)" if owed.blocked else "")


def port(handed: HandedPort) -> Fields:
    facts = handed.port
    return {
        "id": facts.id,
        "mac_address": facts.mac_address,
        "network_id": facts.network_id,
        "fixed_ips": [asdict(each) for each in facts.fixed_ips],
        "owned": handed.owned,
        "tag": handed.tag,
        "host": facts.host or None,
        "vif_type": facts.vif_type,
    }


def _port_lines(handed: HandedPort, networks: Mapping[str, str]) -> list[str]:
    facts = handed.port
    return [
        f"{facts.id} ({'created for the server' if handed.owned else 'brought by the user'})",
        f"  network  {networks.get(facts.network_id, facts.network_id)}",
        f"  address  {', '.join(addresses(handed)) or 'none'}",
        f"  mac      {facts.mac_address}",
        f"  binding  {facts.vif_type}" + (f" on {facts.host}" if facts.host else ""),
        *([f"  tag      {handed.tag}"] if handed.tag else []),
    ]


def server(hand_off: HandOff) -> Fields:
    networks = {each.id: each.label for each in hand_off.networks}
    target = hand_off.move_target.host if hand_off.move_target else None
    return {
        "server": hand_off.server,
        "host": hand_off.host,
        "state": hand_off.state.value,
        "stage": hand_off.stage.value,
        "project_id": hand_off.request.project_id or None,
        "caller": hand_off.caller,
        "ports": Cell(
            [port(each) for each in hand_off.ports],
            [line for each in hand_off.ports for line in _port_lines(each, networks)],
        ),
        "resources": hand_off.request.resources,
        "move": Cell(
            hand_off.move_id and {"id": hand_off.move_id, "target": target},
            [f"to {target or 'no host'}, awaiting --confirm or --revert"] * bool(hand_off.move_id),
        ),
        "debts": Cell(
            [asdict(each) for each in hand_off.debts], [debt(each) for each in hand_off.debts]
        ),
        "undecided": hand_off.undecided or None,
    }


def operation(found: Operation) -> Fields:
    error = found.outcome.error if found.outcome else None
    return {
        "id": found.id,
        "server": found.server,
        "kind": found.kind,
        "state": found.state,
        "error": error.code if error else None,
        "message": error.message if error else None,
        "caller": found.caller,
        "request_id": found.request_id,
        "worker": found.worker,
        "take_overs": found.fence - 1,
        "started_at": moment(found.started_at),
        "ended_at": moment(found.ended_at),
    }


def step(taken: Step) -> Fields:
    return {
        "time": moment(taken.at),
        "step": taken.name,
        "result": taken.result,
        "host": taken.host,
        "port": taken.port,
        "network": taken.network,
        "segment": taken.segment,
        "addresses": taken.addresses,
        "detail": taken.detail,
        "seconds": round(taken.seconds, 3),
    }


def steps(taken: Sequence[Step]) -> Cell:
    """Return the steps as one cell. A table shows one line for each step."""
    lines = []
    for each in taken:
        words = (each.host, each.port, *each.addresses, each.detail)
        lines.append(f"{each.name:<14} {each.result}  {'  '.join(filter(None, words))}".rstrip())
    return Cell([step(each) for each in taken], lines)


def ending(found: Operation) -> Step:
    """Return the end of the operation in the form of a step."""
    error = found.outcome.error if found.outcome else None
    last = found.steps[-1].at if found.steps else found.started_at
    return Step(
        at=found.ended_at or last,
        name="end",
        result=error.code if error else "ok" if found.outcome else found.state,
        detail=error.message if error else "",
        seconds=found.ended_at - found.started_at if found.ended_at else 0.0,
    )
