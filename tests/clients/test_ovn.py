"""Neutron checks OVN's controllers only when agents are listed."""

import pytest

from orchestrator import conf as options
from orchestrator.clients.neutron.ovn import LivenessPrompt
from orchestrator.conductor.worker import Worker
from tests.doubles import World
from tests.lifecycle.rig import Rig


@pytest.mark.parametrize(("agents", "hosts"), [([{"id": "a"}], [None] + [["-"]] * 3), ([], [None])])
def test_agents_are_listed_again_and_again_only_with_ovn(mock, cloud, agents, hosts):
    mock.routes["/agents"] = lambda seen: (200, {"agents": [] if "host" in seen.query else agents})
    prompt = LivenessPrompt()
    for _ in range(3):
        prompt.send(cloud.network().transport)
    assert [each.query.get("host") for each in mock.seen if "/agents" in each.path] == hosts


@pytest.mark.parametrize(
    ("setting", "has_server", "lists"),
    [
        ("", True, True),
        ("[conductor]\ncheck_ovn_controllers = false", True, False),
        ("", False, False),
    ],
)
def test_a_worker_can_leave_the_controllers_unchecked(
    mock, configured, account, setting, has_server, lists
):
    mock.routes["/agents"] = (200, {"agents": [{"id": "a"}]})
    conf = configured(f"[neutron]\n{account}{setting}\n")
    options.register(conf)
    rig = Rig(World())
    if has_server:
        network = rig.plain()
        rig.boot(network)
        mock.routes["/networks"] = 200, {"networks": [{"id": network.id, "revision_number": 1}]}
    Worker.from_conf(conf, rig.database).prompt_ovn()
    assert any("/agents" in each.path for each in mock.seen) is lists
