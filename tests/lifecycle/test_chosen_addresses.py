"""An address that the user has given a port stays, however we come to see it."""

from dataclasses import replace

import pytest

from flows.model import Candidate, MoveKind, MoveRequest, Sighting
from flows.model.errors import Code
from flows.model.resources import FixedIp
from tests.doubles import unavailable
from tests.lifecycle.rig import VCPU, addresses, outcome, refused

ADDED = "10.1.0.200"
HOW = pytest.mark.parametrize("how", ["adds", "replaces"])


def choose(rig, how):
    [port] = rig.ports()
    mine = FixedIp(subnet_id=port.fixed_ips[0].subnet_id, ip_address=ADDED)
    rig.world.edit_port(port.id, fixed_ips=(*port.fixed_ips[: how == "adds"], mine))


@HOW
@pytest.mark.parametrize("first", ["nothing", "follow", "adopt", "show", "lost reply", "outage"])
def test_a_reschedule_keeps_it(rig, how, first):
    if first == "lost reply":
        rig.world.lose_reply("update_port")
    server = rig.boot(rig.routed(), hosts=("a1", "b1"), resources=VCPU).server
    choose(rig, how)
    if first in ("follow", "adopt"):
        getattr(rig.client, first)(server, Sighting(host="a1", ports={}))
    elif first == "show":
        rig.client.show(server)
    elif first == "outage":
        with rig.outage(300):
            pass
    rig.wait(10)  # The watch reads the port too.
    assert outcome(rig.client.reschedule, server).code is Code.NO_VALID_HOST
    assert ADDED in addresses(rig.ports()[0])


@HOW
def test_a_reschedule_in_nova_keeps_it(rig, how):
    nova = rig.nova()
    server = nova.boot(rig.routed()).server
    choose(rig, how)
    with refused(Code.NO_VALID_HOST):
        nova.bind(server, [Candidate(host="b1", zone="nova", claimed=True)])
    assert ADDED in addresses(rig.ports()[0])


def test_it_stays_if_it_is_added_while_the_reply_to_our_bind_is_lost(rig):
    def lose(call):
        call.run()
        choose(rig, "adds")
        raise unavailable()

    rig.world.on("update_port", lose)
    server = rig.boot(rig.routed(), hosts=("a1", "b1"), resources=VCPU).server
    outcome(rig.client.reschedule, server)
    assert ADDED in addresses(rig.ports()[0])


def test_our_own_address_is_still_replaced_after_a_lost_reply(rig):
    rig.world.lose_reply("update_port")
    server = rig.boot(rig.routed(), hosts=("a1", "b1"), resources=VCPU).server
    assert rig.client.reschedule(server).host == "b1"


@HOW
def test_a_users_port_is_handed_back_with_it(rig, how):
    server = rig.client.prepare(rig.request(rig.port(rig.routed()))).server
    rig.client.bind(server, [rig.candidate("a1")])
    choose(rig, how)
    rig.client.abandon(server)
    assert ADDED in addresses(rig.ports()[0])


@HOW
def test_an_unshelve_that_is_aborted_keeps_it(rig, how):
    server = rig.boot(rig.routed(), resources=VCPU).server
    shelve = MoveRequest(kind=MoveKind.SHELVE)
    rig.client.move(server, shelve)
    rig.world.edit_port(rig.ports()[0].id, fixed_ips=())
    rig.client.move(server, replace(shelve, kind=MoveKind.UNSHELVE, hosts=("a1",)), finish=False)
    choose(rig, how)
    rig.client.abort_move(server)
    assert ADDED in addresses(rig.ports()[0])
