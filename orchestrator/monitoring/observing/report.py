"""Compare what we would have done with what stock Nova did. This only reads."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from orchestrator.clients.inventory import Inventory
from orchestrator.clients.servers import Server
from orchestrator.monitoring.observing.messages import Cause, Moment, Observation

CLOCK_SLACK = 3600  # Nova's clock, and its time in the queue, are not the worker's.


@dataclass(frozen=True)
class Refusal:
    server: str
    project: str
    reason: str


@dataclass(frozen=True)
class Leak:
    port: str
    server: str


@dataclass
class Report:
    boots: int = 0
    served: int = 0
    left_to_nova: int = 0
    not_judged: int = 0
    refused_early: int = 0  # We would have said at once why these cannot be built.
    wasted_builds: Counter[Cause] = field(default_factory=Counter)
    ports_remade: int = 0
    guarantees_unclaimed: int = 0
    ports_leaked: list[Leak] = field(default_factory=list)
    wrongly_refused: list[Refusal] = field(default_factory=list)


def build(observations: Iterable[Observation], inventory: Inventory) -> Report:
    by_server = defaultdict(list)
    for observation in observations:
        by_server[observation.server].append(observation)
    boots = {key: seen for key, seen in by_server.items() if any(each.prediction for each in seen)}
    report = Report(boots=len(boots))
    if not boots:
        return report
    # A port that is read before its server and again after it has not just come or gone.
    before = inventory.ports.ports({"device_id": list(boots)})
    inventory.servers.computes()  # This raises if a cell is down. Other lists leave the cell out.
    since = min(each.at for seen in boots.values() for each in seen) - CLOCK_SLACK
    servers = {each.id: each for each in inventory.servers.changed_since(since)}
    suspects = [port.id for port in before if not _can_use_ports(servers.get(port.device_id))]
    report.ports_leaked = [
        Leak(port.id, port.device_id)
        for port in inventory.ports.ports({"id": suspects})
        if port.device_id in boots
    ]
    for server, seen in boots.items():
        _count(report, server, seen, servers)
    return report


def _can_use_ports(server: Server | None) -> bool:
    if server is None or server.state == "deleted":
        return False
    return bool(server.state != "error" or server.host or server.launched_at or server.task)


def _count(
    report: Report, server: str, seen: list[Observation], servers: Mapping[str, Server]
) -> None:
    prediction = next(each.prediction for each in seen if each.prediction)
    in_nova = servers.get(server)
    served = any(each.moment is Moment.SERVED for each in seen) or bool(
        in_nova and in_nova.launched_at
    )
    report.served += served
    if prediction.left_to_nova or prediction.too_late:
        report.left_to_nova += prediction.left_to_nova
        report.not_judged += prediction.too_late
        return
    if refusal := prediction.refusal:
        if served:
            project = prediction.request.project_id
            report.wrongly_refused.append(Refusal(server, project, refusal.message))
            return
        report.refused_early += 1
    report.wasted_builds.update(each.cause for each in seen if each.cause)
    times_made = sum(each.moment is Moment.CLAIMED for each in seen)
    report.ports_remade += max(0, times_made - 1) * sum(each.owned for each in prediction.ports)
    report.guarantees_unclaimed += served and prediction.adds_guarantee
