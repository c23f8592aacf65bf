"""What a compute learns of the changes to a server's ports during and after its build."""

from dataclasses import dataclass, replace

import pytest

from flows.model.errors import Code, PortError
from orchestrator import compute
from orchestrator.nova.compute.port_events import BIND_EVENT_SECONDS, PortEvents


@dataclass(eq=False)
class Event:
    instance_uuid: str
    tag: str


def events_of(hand_off):
    return [Event(hand_off.server, each.port.id) for each in hand_off.ports]


@pytest.fixture
def built(rig):
    return compute.finish(rig.world, rig.boot(rig.plain(), rig.plain()))


@pytest.fixture
def events(rig, built):
    events = PortEvents(rig.clock.now)
    events.remember(built)
    return events


def test_f34_the_compute_finds_a_floating_ip_that_was_added_after_the_bind(rig):
    given = rig.boot(rig.plain())
    floating = rig.world.add_floating_ip(given.ports[0].port)
    [port] = compute.finish(rig.world, given).ports
    assert [each.floating_ip_address for each in port.floating_ips] == [floating]


def test_the_events_of_several_binds_share_two_reads(rig, built, events):
    other = compute.finish(rig.world, rig.boot(rig.plain()))
    [read] = other.ports
    before_its_plug = replace(read, port=replace(read.port, status="BUILD", revision=0))
    events.remember(replace(other, ports=(before_its_plug,)))
    rig.world.calls.clear()
    assert events.with_news(rig.world.network(), events_of(built) + events_of(other)) == []
    assert len(rig.world.calls) == 2


@pytest.mark.parametrize(
    "change",
    [
        lambda world, port: world.add_floating_ip(port),
        lambda world, port: world.edit_port(port.id, fixed_ips=()),
        lambda world, port: world.edit_port(port.id, description="new"),
        lambda world, port: world.remove_port(port.id),
    ],
)
def test_an_event_with_news_goes_to_nova(rig, built, events, change):
    change(rig.world, built.ports[1].port)
    sent = events_of(built)
    assert events.with_news(rig.world.network(), sent) == sent[1:]


def test_only_one_event_of_a_port_is_dropped_and_only_soon_after_the_build(rig, built, events):
    (first, other), (second, _) = events_of(built), events_of(built)
    assert events.with_news(rig.world.network(), [first, second]) == [second]
    assert not events.may_be_from_bind(first) and events.may_be_from_bind(other)
    rig.clock.sleep(BIND_EVENT_SECONDS)
    assert not events.may_be_from_bind(other)


def test_nova_gets_the_events_that_cannot_be_checked(rig, built, events):
    def fail(_call):
        raise PortError(Code.UNAVAILABLE, "Neutron does not answer.")

    rig.world.before("ports", fail)
    sent = events_of(built)
    assert events.with_news(rig.world.network(), sent) == sent


def test_a_build_takes_events_only_until_its_read_has_ended(built):
    events, (event, _) = PortEvents(), events_of(built)
    with events.building(built):
        assert events.take(event) and not events.take(Event(built.server, "another port"))
        with events.reading(built) as postponed:
            assert postponed == [] and events.take(event)
        assert postponed == [event] and not events.take(event)
    with events.building(built):
        pass
    assert not events.take(event)
