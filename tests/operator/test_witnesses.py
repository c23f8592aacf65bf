"""Repair takes nothing on the word of one service, and says which one looks wrong."""

import pytest

from flows.model import markers
from tests.operator.estate import SMALL


@pytest.fixture
def untouched(estate, portctl, reviewed):
    """Whatever the operator approves, nothing is written. Gives the advice of each finding."""

    def run():
        found = portctl("audit")
        for chosen in (["--all"], found.column("id"), reviewed()):
            done = portctl("repair", *chosen, "--apply")
            assert (set(done.column("result")), estate.writes) == ({"manual"}, [])
        return done.column("detail")

    return run


@pytest.mark.parametrize("status", ["ACTIVE", "DOWN"])
def test_f44_novas_row_names_the_host_that_the_guest_has_left(estate, untouched, status):
    server, port = estate.boot("a2", estate.plain())
    estate.touch(port, status=status)
    estate.add_migration(server, "live-migration", "completed")
    estate.become(server, host="a1")
    for advice in untouched():
        assert advice.startswith("Nova's record looks wrong. Nova has the server on a1, Placement")
        assert "virsh list" in advice


@pytest.mark.parametrize("status", ["ACTIVE", "DOWN"])
def test_novas_row_says_that_a_guest_is_shelved(estate, untouched, status):
    server, port = estate.boot("a1", estate.plain())
    estate.touch(port, status=status)
    estate.become(server, host="", state="shelved_offloaded")
    assert all(each.startswith("Nova's record looks wrong") for each in untouched())


def test_novas_row_says_that_a_running_guest_never_ran(estate, untouched):
    server, port = estate.boot("a1", estate.plain())
    estate.touch(port, status="ACTIVE", description=markers.description(server))
    estate.become(server, host="", state="error", launched_at="")
    assert [each.partition(":")[0] for each in untouched()] == ["Nova's record looks wrong"] * 2


def test_an_active_port_stays_though_nova_and_placement_agree(estate, untouched):
    _, port = estate.boot("a1", estate.plain())
    estate.edit_port(port, host="a2")
    estate.touch(port, status="ACTIVE")
    [advice] = untouched()
    assert advice.startswith("Neutron looks wrong")


def test_the_binding_of_a_move_that_only_placement_knows_stays(estate, untouched):
    server, port = estate.boot("a1", estate.plain())
    estate.add_binding(port, "a2")
    estate.hold(server, {estate.provider("a2"): SMALL})
    assert untouched()[0].startswith("Placement looks wrong")


def test_a_claim_from_novas_word_alone_does_not_become_a_second_witness(estate, portctl):
    server, _ = estate.boot("a2", estate.plain())
    estate.hold(server, {})
    estate.become(server, host="a1")
    done = portctl("repair", "--all", "--apply")
    assert (done.column("result"), estate.writes) == (["manual", "manual"], [])


def test_a_server_with_no_port_has_only_one_witness(estate, portctl, reviewed):
    [server] = estate.boot("a1")
    estate.become(server, host="", state="shelved_offloaded")
    row = portctl("repair", "--all", "--apply").only(result="manual")
    assert row["detail"].startswith("Nothing confirms Nova's record")
    portctl("repair", row["id"], "--apply").only(result="manual")
    portctl("repair", *reviewed(), "--apply").only(result="repaired")


def test_our_own_orphan_is_deleted_with_no_ledger_and_no_row(estate, portctl):
    server, port = estate.boot("a1", estate.plain())
    estate.edit_port(port, description=markers.description(server))
    estate.hold(server, {})
    del estate.servers[server]
    portctl("repair", "--all", "--apply").only(port=port, result="repaired")


def test_a_server_that_changes_between_the_read_and_the_write_is_read_again(estate, portctl):
    server, port = estate.boot("a1", estate.plain())
    estate.add_binding(port, "a2")
    reads = []

    def begin_move(_call):  # The last read is the one just before the write.
        reads.append(estate.count("delete_binding"))
        if len(reads) == 5:
            estate.become(server, task="migrating")

    estate.after("bindings", begin_move, 99)
    portctl("repair", "--all", "--apply").only(result="skipped")
    assert estate.writes == []


def test_a_claim_on_another_host_is_moved_if_nova_and_neutron_agree(estate, portctl):
    """A late write can replace a claim, because an emptied consumer's generation starts again."""
    server, _ = estate.boot("a1", estate.plain())
    estate.hold(server, {estate.provider("a2"): SMALL})
    for _ in range(2):
        portctl("repair", "--all", "--apply")
    assert estate.allocation(server).providers == {estate.provider("a1"): SMALL}


def test_a_build_that_a_restarted_compute_may_still_get_keeps_its_ports(estate, portctl):
    server, port = estate.boot("a1", estate.plain())
    estate.touch(port, description=markers.description(server))
    estate.become(server, host="", state="error", launched_at="")
    estate.faults[server] = None
    portctl("repair", "--all", "--apply")
    assert estate.port(port) and estate.allocation(server).providers
