"""Say what is wrong with a server of Nova's now, and what to do. This module changes nothing.

The reconciler judges ports, bindings and allocations. This adds what it has no repair for.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone

from flows.model.resources import Port
from flows.reconcile.facts import Facts
from flows.reconcile.findings import AUDITED, Finding, Kind
from flows.reconcile.plan import plan
from orchestrator.clients.server_details import Boot
from orchestrator.tools.audit import repairs
from orchestrator.tools.audit.reading import Reader
from orchestrator.tools.planning import boots, lookup, ports

CAUSES = {
    Kind.MISSING_PORT: "The server has lost {expected}: {actual}.",
    Kind.WRONG_HOST: "Port {port} is bound on {actual}, but belongs on {expected}.",
    Kind.BINDING_FAILED: "Port {port} should be {expected}, but Neutron has it as {actual}.",
    Kind.WRONG_SEGMENT: "Port {port} has {actual}, but needs {expected}.",
}
"""The findings that cut a guest off. Any other is listed last."""
WAKE = {
    "stopped": "start",
    "paused": "unpause",
    "suspended": "resume",
    "rescued": "unrescue",
    "shelved": "unshelve",
    "shelved_offloaded": "unshelve",
    "soft-delete": "restore",
}


@dataclass(frozen=True)
class Verdict:
    result: str
    cause: str
    fix: str = ""
    port: str | None = None


@dataclass(frozen=True)
class Judge:
    """`portctl` and `openstack` spell out a command for the operator's cloud."""

    boot: Boot
    reader: Reader
    portctl: Callable[..., str]
    openstack: Callable[..., str]

    def verdicts(self) -> Iterator[Verdict]:
        """Yield one or more, the likeliest cause first. A failed read raises in the middle."""
        server, wrong = self.boot.server, list(self._in_nova())
        yield from wrong
        self.reader.survey()
        [facts] = self.reader.read([server.id])
        busy = facts.word.activity
        found = [] if busy else plan(facts, AUDITED)
        verdicts = [] if server.state == "deleted" else [*self._of_host(facts)]
        verdicts += [self._of_finding(each) for each in found if each.kind in CAUSES]
        if busy:
            verdicts.append(self._busy(busy))
        elif server.launched_at and server.state != "deleted":
            verdicts += self._of_nics(facts, found, explained=bool(verdicts))
            verdicts += self._of_last_action()
            if verb := WAKE.get(server.state):
                fix = f"If its owner wants it, run `{self.openstack('server', verb, server.id)}`."
                verdicts.append(Verdict("NOT_RUNNING", f"The server is {server.state}.", fix))
        yield from verdicts if verdicts or wrong else [self._healthy(facts)]
        yield from (self._of_finding(each) for each in found if each.kind not in CAUSES)

    def _in_nova(self) -> Iterator[Verdict]:
        boot, server = self.boot, self.boot.server
        result, detail = boots.ending(boot)
        if result == boots.ERROR:
            yield self._failed_boot(detail)
        if server.state == "deleted":
            yield Verdict("DELETED", "The server has been deleted.")
        if server.state == "error" and server.launched_at:
            cause = f"Nova has put the server in ERROR: {boots.fault(boot) or 'it has no fault.'}"
            reboot = self.openstack("server", "reboot", "--hard", server.id)
            then = f", and run `{reboot}`" if server.host else ""
            yield Verdict("SERVER_ERROR", cause, f"Remove that cause{then}.")

    def _busy(self, activity: str) -> Verdict:
        key = self.boot.server.id
        cause = f"Nova is working on the server ({activity}), so its ports were not judged."
        if activity == "resized":
            confirm = self.openstack("server", "resize", "confirm", key)
            return Verdict("BUSY", cause, f"Revert its move, or run `{confirm}`.")
        events = self.openstack("server", "event", "list", key)
        return Verdict("BUSY", cause, f"Wait. If it lasts, run `{events}`.")

    def _of_last_action(self) -> Iterator[Verdict]:
        for action, step in boots.failed_actions(self.boot):
            if action is self.boot.actions[0]:
                where = f" on {step.host}" if step.host else ""
                cause = f"Its last action, {action.name}, failed{where} at {_time(step.at)}: "
                fix = f"Remove that cause, and try again. Nova's logs have {action.request_id}."
                yield Verdict("ACTION_FAILED", cause + step.detail, fix)

    def _failed_boot(self, ending: str) -> Verdict:
        hosts: dict[str, list[str]] = {}
        for attempt, step in boots.in_nova(self.boot):
            if attempt and step.detail and step.detail != boots.REASON_IN_LOG:
                hosts.setdefault(step.detail, []).append(step.host or "a host")
        again = "Then create the server again."
        if not hosts:
            hint = ""
            if "No valid host" in ending or "address" in ending:
                how = ["--by-subnet"] if "address" in ending else ["--flavor", "FLAVOR"]
                hint = f": `{self.portctl('capacity', 'NETWORK', *how)}` shows what is left"
            return Verdict("BOOT_FAILED", ending, f"Remove that cause{hint}. {again}")
        builds = [f"on {', '.join(names)}: {why.rstrip('.')}" for why, names in hosts.items()]
        # Nova's own fault then says only that the attempts ran out.
        told = boots.RETRIES_ENDED in ending or ending in hosts
        cause = f"The build failed {'; and '.join(builds)}." + ("" if told else f" Then: {ending}")
        fix = f"Remove that cause. nova-compute's log has more, under the server's id. {again}"
        return Verdict("BUILD_FAILED", cause, fix)

    def _of_host(self, facts: Facts) -> Iterator[Verdict]:
        name = self.boot.server.host
        if not (host := lookup.hosts(self.reader.cloud).get(name) if name else None):
            return
        if host.compute and not host.compute.up:
            cause = f"nova-compute on {name} is down. If the host is down, so is the guest."
            fix = f"Start it. If the host is lost, see `{self.portctl('drain-plan', name)}`."
            yield Verdict("COMPUTE_DOWN", cause, fix)
        if host.agents and any(map(host.agents.dead_for, facts.nics)):
            cause = f"The network agent on {name} is down, so it sets up no port there."
            yield Verdict("AGENT_DOWN", cause, f"Start the network agent on {name}.")

    def _of_finding(self, finding: Finding) -> Verdict:
        about = "Port {port}" if finding.port else "The server"
        cause = CAUSES.get(finding.kind, about + " should have {expected}. Found: {actual}.")
        repair = self.portctl("repair", finding.id, "--server", finding.server, "--apply")
        fix = repairs.advice(finding) if finding.kept else f"Run `{repair}`."
        return Verdict(finding.kind.value, cause.format_map(vars(finding)), fix, finding.port)

    def _of_nics(self, facts: Facts, found: list[Finding], *, explained: bool) -> Iterator[Verdict]:
        cloud, server = self.reader.cloud, self.boot.server
        if not (facts.ports or facts.others or any(f.kind is Kind.MISSING_PORT for f in found)):
            detach = self.boot.action("detach_interface")
            why = (
                f"A NIC was detached at {_time(detach.started_at)}."
                if detach and not detach.failed
                else "Its port was deleted or detached in Neutron, or it was booted without one."
            )
            add = self.openstack("server", "add", "network", server.id, "NETWORK")
            yield Verdict("NO_PORT", f"The server has no port. {why}", f"Run `{add}`.")
        closed = cloud.ports.closed_ports(server.id)
        for port in facts.nics:
            if not port.admin_state_up:
                cause = f"Port {port.id} is administratively down."
                yield Verdict("PORT_DISABLED", cause, self._set(port, "--enable"), port.id)
            elif port.status != "ACTIVE" and server.state == "active" and not explained:
                cause = f"Port {port.id} is bound on {port.host}, but its status is {port.status}."
                reboot = self.openstack("server", "reboot", "--hard", server.id)
                fix = f"Read the network agent's log there. To plug it again, run `{reboot}`."
                yield Verdict("PORT_DOWN", cause, fix, port.id)
            if not port.fixed_ips:
                cause = f"Port {port.id} has no address. {ports.diagnose(cloud, port).detail}"
                free = self.portctl("capacity", "--by-subnet", port.network_id)
                fix = f"Give it one from a subnet of its host. `{free}` shows what is free."
                yield Verdict("NO_ADDRESS", cause, fix, port.id)
            if port.id in closed:
                cause = f"Port {port.id} has no security group, so Neutron drops its traffic."
                fix = self._set(port, "--security-group", "GROUP")
                yield Verdict("NO_SECURITY_GROUP", cause, fix, port.id)

    def _set(self, port: Port, *options: str) -> str:
        return f"Run `{self.openstack('port', 'set', *options, port.id)}`."

    def _healthy(self, facts: Facts) -> Verdict:
        server = self.boot.server
        addresses = ", ".join(each.ip_address for port in facts.ports for each in port.fixed_ips)
        cause = f"The server is {server.state} on {server.host}, with {addresses or 'no address'}."
        for action, step in boots.failed_actions(self.boot):
            cause += f" An earlier {action.name} failed at {_time(step.at)}."
            break
        fix = "If it has no traffic, check its security groups' rules, the router and the guest."
        return Verdict("ok", f"{cause} Nova and Neutron show nothing wrong with it.", fix)


def _time(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, timezone.utc):%Y-%m-%d %H:%M:%S}Z"
