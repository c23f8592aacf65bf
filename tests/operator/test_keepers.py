"""A move with a new address loses and leaks nothing, wherever a process dies."""

import contextlib
import itertools
from collections import Counter
from dataclasses import replace

import pytest

from flows import readdress
from flows.actions import readdressing
from flows.model import NOVA, keepers
from flows.operation import perform
from flows.reconcile.facts import Life, Word
from flows.reconcile.findings import Kind
from flows.reconcile.rounds import reconcile
from flows.runtime.context import Run
from flows.scheduling.new_addresses import change_for
from tests.lifecycle.rig import Clock, Killed, die
from tests.operator.estate import SMALL, Estate

KINDS = (Kind.KEPT_ADDRESS, Kind.STALE_BINDING, Kind.WRONG_HOST, Kind.BINDING_FAILED)


class Move:
    """A server on a1 with a floating IP and a DNS name, and a keeper for its move to b1."""

    def __init__(self, *, accepted=True):
        self.estate, self.clock = Estate(), Clock()
        estate = self.estate
        self.network = estate.routed(dns_domain="example.org.")
        self.server, self.port_id = estate.boot("a1", self.network)
        self.old = estate.edit_port(self.port_id, dns_name="web")
        self.floating = estate.add_floating_ip(self.old)
        free = estate.network().free_addresses([self.network.id])
        change = change_for(self.old, self.network, ["rack-b"], "compute:nova", free, Counter())
        readdressing.reserve(self.run(), [change], "drain")
        if accepted:
            given = {"made_for": "drain", "move_request": "move", "launch": "1", "source": "a1"}
            perform(self.run(), readdress.accept, **given)

    def run(self, **how):
        gateways = self.estate.network(), self.estate.placement()
        return Run.alone(*gateways, self.clock, server=self.server, caller=NOVA, seconds=60, **how)

    def swap(self, request="move", back=False):
        perform(self.run(), readdress.swap, move_request=request, migration="m", back=back)

    def sweep(self, host="a1", launch="1", life=Life.EXISTS):
        self.estate.hold(self.server, {self.estate.provider(host or "a1"): SMALL})
        owned = {self.port_id: True}
        word = Word(life=life, host=host, node=host, launched=True, launch=launch, owned=owned)
        return reconcile(self.run(unattended=True), word, KINDS)

    def dies(self, work, after):
        """Whether the work was killed after that many writes, before it had ended."""
        count = itertools.count(1)
        rule = self.estate.after("write", die, when=lambda _: next(count) == after)
        with contextlib.suppress(Killed):
            work()
            rule.cancel()
            return False
        return True

    @property
    def port(self):
        return self.estate.port(self.port_id)

    @property
    def keepers(self):
        return readdressing.find(self.estate.network())

    def assert_ended(self, host):
        [address] = self.port.fixed_ips
        if host == "b1":
            assert address.ip_address.startswith("10.2.")
        else:
            assert (address,) == self.old.fixed_ips
        [link] = self.estate.network().floating_ips([self.port_id])
        assert (link.floating_ip_address, link.fixed_ip_address) == (
            self.floating,
            address.ip_address,
        )
        assert (self.port.host, self.port.dns_name, self.keepers) == (host, "web", [])


def test_the_old_address_is_kept_until_the_move_is_final():
    move = Move()
    move.swap()
    assert [each.own.fixed_ips for each in move.keepers] == [move.old.fixed_ips]
    move.sweep("b1", "2")
    move.assert_ended("b1")


@pytest.mark.parametrize("host", ["a1", "b1"])
def test_the_compute_and_then_the_sweep_can_die_after_any_write(host):
    """Nova leaves a failed evacuation on its source, and a failed cold migration on its target."""
    deaths = 0
    for first in itertools.count(1):
        for second in itertools.count(1):
            move = Move()
            compute_died = move.dies(move.swap, first)
            sweep_died = move.dies(lambda move=move: move.sweep(host), second)
            move.sweep(host)
            move.assert_ended(host)
            deaths += compute_died and sweep_died
            if not sweep_died:
                break
        if not compute_died:
            break
    assert deaths > 30


def test_a_revert_can_die_after_any_write():
    for after in itertools.count(1):
        move = Move()
        move.swap()
        move.estate.edit_port(move.port_id, host="b1")
        died = move.dies(lambda move=move: move.swap("revert", back=True), after)
        move.sweep("a1", "2")
        move.assert_ended("a1")
        if not died:
            break
    assert after > 5


def test_a_port_that_a_guest_uses_keeps_its_address_whatever_novas_row_says():
    move = Move()
    move.swap()
    move.estate.edit_port(move.port_id, host="b1")
    move.estate.touch(move.port_id, status="ACTIVE")
    before = move.port
    assert move.sweep("a1").kept and move.port == before and move.keepers


def test_another_request_changes_nothing_and_an_unused_keeper_lapses():
    move = Move(accepted=False)
    move.swap("drain")
    move.sweep()
    assert move.keepers and move.port == move.old
    move.clock.sleep(keepers.UNUSED_SECONDS + 1)
    move.sweep()
    move.assert_ended("a1")


def test_the_users_port_of_a_server_that_is_deleted_meanwhile_gets_its_address_back():
    move = Move()
    move.swap()
    move.estate.edit_port(move.port_id, device_id="", device_owner="")
    move.sweep("", life=Life.DELETED)
    move.assert_ended("")


def test_a_keeper_outlives_a_missing_row_but_not_its_port():
    move = Move()
    move.swap()
    move.sweep("", life=Life.UNKNOWN)
    assert move.keepers
    move.estate.remove_port(move.port_id)
    move.sweep("", life=Life.UNKNOWN)
    assert not move.keepers


def test_a_users_port_with_the_description_is_no_keeper():
    move = Move()
    assert keepers.among([replace(move.old, description=keepers.DESCRIPTION)]) == []
