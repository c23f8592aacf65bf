"""Neutron checks OVN's controllers only when agents are listed."""

import pytest

from orchestrator.clients.neutron.ovn import LivenessPrompt


@pytest.mark.parametrize(("agents", "hosts"), [([{"id": "a"}], [None] + [["-"]] * 3), ([], [None])])
def test_agents_are_listed_again_and_again_only_with_ovn(mock, cloud, agents, hosts):
    mock.routes["/agents"] = lambda seen: (200, {"agents": [] if "host" in seen.query else agents})
    prompt = LivenessPrompt()
    for _ in range(3):
        prompt.send(cloud.network().transport)
    assert [each.query.get("host") for each in mock.seen if "/agents" in each.path] == hosts
