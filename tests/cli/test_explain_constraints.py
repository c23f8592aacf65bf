"""A segment that the scheduler is told to avoid offers no host, yet explain must name it."""

from flows.model import Nic, Request


def ruled_out(portctl):
    rows = portctl("explain", "web", "-f", "json").json
    return [(row["segment"], row["result"]) for row in rows if row["step"] == "rule-out"]


def prepare(portctl, project, nic):
    with portctl.client("scheduler") as client:
        client.prepare(Request(server="web", project_id=project, nics=(nic,)))


def test_a_full_segment(portctl, project, routed, allocate):
    assert allocate("first", routed, "--host", "a1").code == 0
    prepare(portctl, project, Nic(network_id=routed.id))
    assert ruled_out(portctl) == [(routed.segments[0].id, "SEGMENT_EXHAUSTED")]


def test_an_address_that_pins_its_segment(portctl, project, routed):
    prepare(portctl, project, Nic(network_id=routed.id, fixed_ips=("10.2.0.9",)))
    assert ruled_out(portctl) == [(routed.segments[1].id, "SEGMENT_PINNED")]


def test_nothing_if_every_segment_serves(portctl, project, routed):
    prepare(portctl, project, Nic(network_id=routed.id))
    assert ruled_out(portctl) == []
