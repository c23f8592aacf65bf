"""move, attach and detach, on the doubles."""

import json

import pytest


@pytest.fixture
def port(overlay, allocate):
    """Of server web, on a1."""
    return allocate("web", overlay, "--host", "a1", "--resource", "VCPU=1").json["ports"][0]["id"]


def bound(cloud, port):
    return {each.host: each.active for each in cloud.bindings(port) if each.host}


@pytest.mark.parametrize("kind", [[], ["--live"], ["--evacuate"]])
def test_a_move_ends_on_its_target(portctl, cloud, port, kind):
    moved = portctl("move", "web", *kind, "--host", "b2", "-f", "json").json
    assert (moved["host"], moved["move"], bound(cloud, port)) == ("b2", None, {"b2": True})
    assert cloud.count("activate_binding") == (kind == ["--live"])


@pytest.mark.parametrize(
    ("ending", "host", "cpus"), [("--confirm", "b1", 4), ("--revert", "a1", 1)]
)
def test_a_resize_waits_to_be_confirmed_or_reverted(portctl, cloud, port, ending, host, cpus):
    words = ["--resource", "VCPU=4", "--host", "b1", "--no-confirm", "-f", "json"]
    waiting = portctl("move", "web", *words).json
    assert (waiting["host"], waiting["move"]["target"]) == ("a1", "b1")
    assert "to b1, awaiting --confirm or --revert" in portctl("show", "web").out
    ended = portctl("move", "web", ending, "-f", "json").json
    assert (ended["host"], ended["resources"], ended["move"]) == (host, {"VCPU": cpus}, None)
    assert bound(cloud, port) == {host: True}
    portctl("move", "web", ending).refused(1, "is not being moved")


def test_a_shelved_server_keeps_its_port(portctl, cloud, port):
    assert portctl("move", "web", "--shelve", "-f", "json").json["host"] is None
    assert cloud.port(port).host == ""
    back = portctl("move", "web", "--unshelve", "--host", "a2", "-f", "json").json
    assert (back["host"], back["ports"][0]["id"], cloud.port(port).host) == ("a2", port, "a2")


def test_a_routed_address_does_not_leave_its_rack(portctl, routed, allocate):
    port = allocate("web", routed, "--host", "a1").json["ports"][0]["id"]
    portctl("move", "web", "--host", "b1").refused(1, "NO_VALID_HOST", port, "is not routed")


@pytest.mark.parametrize(
    "words",
    [
        "move web --live --shelve",
        "move web --confirm --host a1",
        "move web --revert --no-confirm",
        "move web --shelve --host a1",
        "move web --live --resource VCPU=2",
        "attach web",
        "attach web --nic auto",
        "attach web --nic net-id=a --nic net-id=b",
        "detach web",
        "detach web a --port b",
    ],
)
def test_options_that_do_not_go_together_open_nothing(portctl, words):
    portctl(*words.split()).refused(2, "--help")
    assert not portctl.ledger.exists()


@pytest.mark.parametrize("option", [[], ["--port"]])
def test_attach_and_detach(portctl, cloud, routed, port, option):
    attached = portctl("attach", "web", "--nic", f"net-id={routed.id},tag=x", "-f", "json").json
    first, added = attached["ports"]
    assert (first["id"], added["tag"], cloud.port(added["id"]).host) == (port, "x", "a1")
    left = portctl("detach", "web", *option, added["id"].upper(), "-f", "json").json
    assert (left["ports"], cloud.port(added["id"])) == ([first], None)


def test_detach_fails_while_the_port_cannot_go(portctl, cloud, port):
    cloud.add_trunk(cloud.port(port))
    result = portctl("detach", "web", port, "-f", "json")
    assert (result.code, json.loads(result.out)["debts"][0]["subject"]) == (1, f"port {port}")
