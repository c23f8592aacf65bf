"""Read what Nova knows about one server's past and its flavor, even if the server is deleted."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from orchestrator.clients.http import Json, path
from orchestrator.clients.servers import Server, Servers, _seconds, _server

WITH_EVENT_DETAILS = {"OpenStack-API-Version": "compute 2.84"}
# The events in which our conductor keeps a reason.
FAILED_BUILD_EVENT, FAULT_EVENT = "port_orchestrator_failed_build", "port_orchestrator_fault"
FAIL_SILENTLY = ("unshelve", "live-migration")  # Nova does not always mark these as failed.
MAX_ACTIONS_READ = 20


@dataclass(frozen=True, kw_only=True)
class Event:
    name: str
    host: str | None  # The host of the service that recorded it. Nova's policy can hide it.
    started_at: float
    seconds: float | None  # None until it ends.
    failed: bool
    details: str
    traceback: str = ""


@dataclass(frozen=True, kw_only=True)
class Action:
    name: str
    request_id: str
    started_at: float
    updated_at: float  # When one of its events last began or ended.
    failed: bool
    # Oldest first. They are read only for the boot, and for the newest that may have failed.
    events: tuple[Event, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class Boot:
    """A server as it is now, and what has happened to it since it was created."""

    server: Server
    fault: str  # Nova gives it only for a server that is in ERROR.
    fault_details: str
    changed_at: float
    actions: tuple[Action, ...] = ()  # Newest first.

    def action(self, name: str) -> Action | None:
        return next((each for each in self.actions if each.name == name), None)


class ServerDetails(Servers):
    def deleted_named(self, name: str) -> list[Server]:
        return [each for each in self.named(name, deleted="true") if each.state == "deleted"]

    def changed_since(self, moment: float) -> Iterator[Server]:
        """Deleted servers are listed too, unless their rows have been archived."""
        since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
        return self._servers({"changes-since": since})

    def name_of(self, server_id: str) -> str:
        return str((self._even_if_deleted(server_id) or {}).get("name", ""))

    def boot(self, server_id: str) -> Boot | None:
        if (body := self._even_if_deleted(server_id)) is None:
            return None
        server, fault = _server(body), body.get("fault", {})
        boot = Boot(
            server=server,
            fault=fault.get("message") or "",
            fault_details=fault.get("details") or "",
            changed_at=_seconds((fault.get("created") or server.updated).rstrip("Z")),
        )
        # A server has no actions until the scheduler has chosen its cell.
        where = path("servers", server_id, "os-instance-actions")
        if not self._get(where, {"limit": "1"}, 404).ok:
            return boot
        actions, left = [], MAX_ACTIONS_READ
        for action in map(_action, self._actions(server_id)):
            if action.name == "create" or left and (action.failed or action.name in FAIL_SILENTLY):
                reply = self._transport.call(
                    "GET", where + path(action.request_id), headers=WITH_EVENT_DETAILS
                )
                events = map(_event, reversed(reply["instanceAction"].get("events", ())))
                action, left = replace(action, events=tuple(events)), left - 1
            actions.append(action)
        return replace(boot, actions=tuple(actions))

    def _even_if_deleted(self, server_id: str) -> Json | None:
        if (reply := self._get(path("servers", server_id), {}, 404)).ok:
            return dict(reply["server"])
        return self._listed(server_id) or self._listed(server_id, deleted="true")


def _action(body: Json) -> Action:
    return Action(
        name=body["action"],
        request_id=body["request_id"],
        started_at=_seconds(body["start_time"]),
        updated_at=_seconds(body.get("updated_at") or body["start_time"]),
        failed=bool(body.get("message")),
    )


def _event(body: Json) -> Event:
    started_at, end = _seconds(body["start_time"]), body["finish_time"]
    return Event(
        name=body["event"],
        host=body.get("host"),
        started_at=started_at,
        seconds=_seconds(end) - started_at if end else None,
        failed=body["result"] == "Error",
        details=body.get("details") or "",
        traceback=body.get("traceback") or "",
    )
