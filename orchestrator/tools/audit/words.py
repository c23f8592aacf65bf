"""Read what Nova's API says about a server, in the reconciler's terms."""

from collections.abc import Sequence

from flows.reconcile.facts import Life, Word
from orchestrator.clients.servers import ABANDONED_SECONDS, Migration, Server

AT_REST = frozenset({"active", "stopped", "paused", "suspended", "rescued", "error"})
DORMANT = frozenset({"shelved", "shelved_offloaded", "soft-delete"})


def busy(server: Server, migrations: Sequence[Migration]) -> str | None:
    """Return what Nova is doing to the server, if anything. Give the newest migration first."""
    if server.task or server.state not in AT_REST | DORMANT:
        return server.task or server.state
    if server.state == "error" and not (server.host or server.launched_at or server.has_fault):
        return "building"  # Its compute has restarted, and may still get the build.
    last = migrations[0] if migrations else None
    if last and not last.ended and last.idle_seconds < ABANDONED_SECONDS:
        return f"{last.kind} {last.status}"
    return None


def of_server(server: Server, migrations: Sequence[Migration] = ()) -> Word:
    never_ran = server.state == "error" and not (server.host or server.launched_at)
    failed = server.state == "error" and migrations and migrations[0].kind == "live-migration"
    return Word(
        life=Life.NEVER_RAN if never_ran else Life.EXISTS,
        activity=busy(server, migrations) or "",
        name=server.name,
        project_id=server.project_id,
        zone=server.zone,
        host=server.host if server.launched_at and server.state not in DORMANT else "",
        node=server.node,
        launched=bool(server.launched_at),
        offloaded=server.state == "shelved_offloaded" and not server.host,
        stopped=server.state == "stopped",
        macs=server.macs,
        evacuated_from=frozenset(
            each.source_node
            for each in migrations
            if (each.kind, each.status) == ("evacuation", "done")
        ),
        failed_target=migrations[0].target_host if failed else "",
    )
