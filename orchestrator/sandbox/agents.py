"""Stand in for the hosts' agents, from inside Neutron's process.

A host's agents run while the sandbox has a file ``agents/HOST``.
"""

import datetime
from pathlib import Path

from orchestrator.sandbox.topology import HOSTS, agent_states

DIRECTORY = "agents"


class Agents:
    """Keeps Neutron's agent table in step with the files. It is not thread-safe."""

    def __init__(self, root: Path) -> None:
        self._directory = root / DIRECTORY
        self._running: set[str] = set()

    def follow_files(self) -> None:
        """Mark agents as up or down now, without waiting for the next heartbeat."""
        wanted = {file.name for file in self._directory.iterdir()} & HOSTS.keys()
        for host in sorted(wanted - self._running):
            _report(host)
        for host in self._running - wanted:
            _backdate(host)
        self._running = wanted

    def send_heartbeats(self) -> None:
        for host in self._running:
            _report(host)


def _report(host: str) -> None:
    from neutron_lib import context
    from neutron_lib.plugins import directory

    for state in agent_states(host):
        directory.get_plugin().create_or_update_agent(context.get_admin_context(), state)


def _backdate(host: str) -> None:
    from neutron.objects.agent import Agent
    from neutron_lib import context

    for agent in Agent.get_objects(context.get_admin_context(), host=host):
        agent.heartbeat_timestamp -= datetime.timedelta(days=365)
        agent.update()
