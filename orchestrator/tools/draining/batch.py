"""Disable the hosts, finish the moves that have begun, and then make the planned ones."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from flows import readdress
from flows.actions import readdressing
from flows.model.errors import Code, PortError
from flows.model.keepers import Change
from flows.operation import perform
from orchestrator.clients.inventory import Inventory
from orchestrator.clients.servers import Server, age
from orchestrator.tools.audit.repairs import NO_SERVICE_ROLE
from orchestrator.tools.draining.arrival import IN_ERROR, MOVE_SECONDS, Arrivals
from orchestrator.tools.draining.outcome import Outcome, Result, addresses
from orchestrator.tools.planning import drain
from orchestrator.tools.planning.drain import Departure
from orchestrator.tools.planning.methods import Blocker, Method
from orchestrator.tools.planning.scope import Scope, Wish

MAX_TARGETS = 3  # The scheduler has filters that the plan does not know.
ACTIONS = {Method.LIVE: "os-migrateLive", Method.COLD: "migrate", Method.EVACUATE: "evacuate"}
KINDS = {"live-migration": Method.LIVE, "migration": Method.COLD, "evacuation": Method.EVACUATE}
MOVING = ("migrating", "resize_", "shelving_offloading")  # How the task states of a move begin.


Job = tuple[Outcome, Callable[[], Outcome]]
"""What is known of a server before some work, and that work."""


class Drain:
    def __init__(
        self, cloud: Inventory, wish: Wish, request_id: str, report: Callable[[str], None]
    ) -> None:
        """`cloud` must send `request_id`, by which the conductor finds the new addresses."""
        self._cloud, self._wish, self._request_id, self._report = cloud, wish, request_id, report
        self._failed, self._arrivals = threading.Event(), Arrivals(cloud)
        self._lock, self._sweep_lock = threading.Lock(), threading.Lock()
        self._sweep: PortError | bool = False  # Whether a conductor has answered, or why not.

    def preview(self) -> list[Outcome]:
        scope, plan = drain.plan(self._cloud, self._wish)
        return [self._planned(scope, row) for row in plan]

    def apply(self, parallel: int) -> list[Outcome]:
        scope, plan = drain.plan(self._cloud, self._wish)
        for name in scope.leaving:
            if (compute := scope.hosts[name].compute) and compute.enabled:
                self._cloud.servers.disable(name, "portctl drain")
                self._report(f"Disabled {name}.")
        resumed = self._each(self._unfinished(scope, plan), parallel)
        if resumed or scope.leaving:  # A server may have arrived before its host was disabled.
            scope, plan = drain.plan(self._cloud, self._wish)
        done = {each.server.id: each for each in resumed if each.result is not Result.REFUSED}
        moves = []
        for row in plan:
            if row.server.id in done and done[row.server.id].result is Result.FAILED:
                continue
            planned = self._planned(scope, row)
            if planned.result is Result.PLANNED:
                moves.append((planned, partial(self._move, row, planned)))
            else:
                done[row.server.id] = planned
        done |= {each.server.id: each for each in self._each(moves, parallel)}
        return sorted(done.values(), key=lambda each: (each.server.host, each.server.name))

    def _planned(self, scope: Scope, row: Departure) -> Outcome:
        blockers, source = [] if row.movable else [*row.blockers], scope.hosts.get(row.server.host)
        compute = source.compute if source else None
        if row.method is Method.CALLER:
            blockers.append(Blocker("NOT_MOVABLE", f"only {row.caller} can move it"))
        elif compute and not (compute.up or compute.forced_down):
            fix = f"start nova-compute on {compute.host}, or power it off and force it down"
            blockers.append(Blocker("HOST_DOWN", fix))
        planned = Outcome(
            server=row.server,
            result=Result.BLOCKED,
            method=row.method,
            old_addresses=addresses(row.ports),
            blockers=blockers,
        )
        if blockers:
            return planned
        changes = row.targets.get(row.target or "", ())
        stay = addresses(row.ports, but={key for each in changes for key in each.leave})
        networks = self._cloud.network.networks({each.network_id for each in changes})
        new = [s.cidr for c in changes for s in networks[c.network_id].subnets if s.id in c.take]
        host = None if row.method is Method.SHELVED else row.target
        return replace(planned, result=Result.PLANNED, new_host=host, new_addresses=[*stay, *new])

    def _each(self, jobs: Sequence[Job], parallel: int) -> list[Outcome]:
        count = 0

        def work(job: Job) -> Outcome:
            nonlocal count
            try:
                outcome = job[1]()
            except PortError as error:
                unharmed = error.code in (Code.REJECTED, Code.UNSUPPORTED, Code.NO_FREE_ADDRESS)
                result = Result.REFUSED if unharmed else Result.FAILED
                outcome = job[0].unseen.stopped(result, error.code.value, error.message)
            if outcome.result is Result.FAILED:
                self._failed.set()
            with self._lock:
                count += 1
                self._report(f"{count} of {len(jobs)}: {_label(outcome)}: {outcome.result}.")
            return outcome

        with ThreadPoolExecutor(parallel) as pool:
            try:
                return list(pool.map(work, jobs))
            except BaseException:  # Nova goes on with the moves that have begun.
                self._failed.set()
                self._arrivals.interrupted.set()
                raise

    def _unfinished(self, scope: Scope, plan: Sequence[Departure]) -> list[Job]:
        """The moves that an earlier run may have begun. A user's resize is not one of them."""
        cloud, subnets = self._cloud, scope.retired | scope.racks
        sources = {
            note.server: note.source
            for note in self._arrivals.notes()
            if note.source in scope.leaving or subnets.intersection(note.leave)
        }
        for server in (row.server for row in plan if not row.passing):
            # Its migration may have no source yet.
            if (server.task or "").startswith(MOVING) and age(server.updated) < MOVE_SECONDS:
                sources[server.id] = server.host
        methods = {}
        for name in {*scope.leaving, *sources.values()} - {""}:
            for each in cloud.servers.migrations(source_compute=name):
                ours = each.kind in KINDS and (name in scope.leaving or each.server in sources)
                if ours and each.under_way:
                    sources[each.server], methods[each.server] = name, KINDS[each.kind]
        down = {name for name, host in scope.hosts.items() if host.compute and not host.compute.up}
        return [
            self._resumed(replace(found, host=source), methods.get(key))
            for key, source in sorted(sources.items())
            # No move from a host that is down will end, except an evacuation.
            if source not in down or methods.get(key) is Method.EVACUATE
            if (found := cloud.servers.get(key))
        ]

    def _resumed(self, server: Server, method: Method | None) -> Job:
        ports, notes = self._arrivals.ports(server), self._arrivals.notes(server.id)
        old = addresses(ports, but={key for note in notes for key in note.take})
        old += [each for note in notes for each in note.old.values() if each not in old]
        begun = Outcome(server=server, result=Result.PLANNED, method=method, old_addresses=old)
        self._report(f"Waiting for the move of {_label(begun)}, which has begun.")
        # Nothing shows whether its ports were ACTIVE before, and some backends leave them DOWN.
        return begun, partial(self._arrivals.finish, begun, [], notes)

    def _move(self, row: Departure, planned: Outcome) -> Outcome:
        server, outcome, servers = row.server, planned.unseen, self._cloud.servers
        shelved = row.method is Method.SHELVED
        running = server.state == "active"
        targets = sorted(row.targets, key=lambda host: host != row.target)[:MAX_TARGETS]
        for target in targets or [""]:
            if changes := row.targets.get(target, ()):
                self._require_sweep(changes[0])
            if self._failed.is_set():
                return outcome.stopped(Result.SKIPPED, "STOPPED", "another server's move failed")
            if (now := servers.get(server.id)) is None:
                return replace(planned.unseen, result=Result.MOVED)
            if (now.host, now.state, now.consents) != (server.host, server.state, server.consents):
                return outcome.stopped(Result.REFUSED, "SERVER_BUSY", "it has changed; drain again")
            ports = self._arrivals.ports(server)  # The plan may be hours old.
            before = [port if running else replace(port, status="DOWN") for port in ports]
            self._report(f"Moving {_label(planned)}" + ("." if shelved else f" to {target}."))
            if shelved and server.host:
                servers.act(server.id, "shelveOffload")
                self._arrivals.at_rest(server.id)
            if changes:
                run = self._cloud.run(server.id, unattended=False)
                readdressing.reserve(run, changes, self._request_id, at_once=shelved)
            if row.method in ACTIONS:
                more = {"block_migration": "auto"} if row.method is Method.LIVE else {}
                servers.act(server.id, ACTIONS[row.method], {"host": target, **more})
            outcome = self._arrivals.finish(planned, before, changes)
            if outcome.result is not Result.REFUSED or shelved:
                break
            if outcome.blockers[0].reason == IN_ERROR:
                if server.state == "stopped":  # An evacuation from ERROR would start its guest.
                    break
                server = replace(server, state="error")
        return outcome

    def _require_sweep(self, change: Change) -> None:
        with self._sweep_lock:
            if not self._sweep:
                self._report("Waiting for a conductor to show that it can change addresses.")
                try:
                    run = self._cloud.run(self._request_id, unattended=False)
                    perform(run, readdress.await_sweep, change=change)
                    self._sweep = True
                except PortError as error:
                    no_role = error.code is Code.CREDENTIALS_REFUSED
                    self._sweep = PortError(Code.UNSUPPORTED, NO_SERVICE_ROLE) if no_role else error
        if isinstance(self._sweep, PortError):
            raise self._sweep


def _label(outcome: Outcome) -> str:
    return f"{outcome.server.name} ({outcome.server.id})"
