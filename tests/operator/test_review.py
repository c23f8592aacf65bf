"""Older leaks are repaired in bulk from a file that an operator has edited."""

import pytest

from flows.model import markers
from flows.model.clouds import CloudName
from flows.model.resources import FixedIp


@pytest.fixture
def leaks(estate):
    """Three ports that stock Nova has leaked. Nova has archived their servers."""
    network, found = estate.plain(), []
    for _ in range(3):
        server, port = estate.boot("a1", network)
        estate.hold(server, {})
        del estate.servers[server]
        found.append(port)
    return found


@pytest.fixture
def file(tmp_path):
    return tmp_path / "review.txt"


def decide(file, decisions):
    """Edit the line of each port."""
    lines = file.read_text().splitlines()
    for port, word in decisions.items():
        lines = [line.replace("skip", word, 1) if port in line else line for line in lines]
    file.write_text("\n".join(lines))


def test_only_what_the_operator_has_marked_is_repaired(estate, portctl, leaks, file):
    assert len(portctl("audit", "--write-review", str(file)).rows) == 3
    assert portctl("repair", "--review", str(file), "--apply").rows == []
    decide(file, {leaks[0]: "repair", leaks[1]: "acknowledge"})
    portctl("repair", "--review", str(file)).only(port=leaks[0], result="planned")
    assert estate.writes == []
    assert portctl("repair", "--review", str(file), "--apply").status == 0
    assert [bool(estate.port(each)) for each in leaks] == [False, True, True]
    portctl("audit", "--review", str(file)).only(port=leaks[2])


def test_each_line_is_checked_again(estate, portctl, leaks, reviewed):
    option = reviewed()
    estate.touch(leaks[0], status="ACTIVE")
    estate.edit_port(leaks[1], device_id="router", device_owner="network:router_interface")
    done = portctl("repair", *option, "--apply")
    assert dict(zip(done.column("port"), done.column("result"), strict=True)) == {
        leaks[0]: "manual",
        leaks[2]: "repaired",
    }
    assert [bool(estate.port(each)) for each in leaks] == [True, True, False]


def test_an_acknowledged_finding_does_not_fail_the_audit(estate, portctl, leaks, reviewed, file):
    option = reviewed("acknowledge")
    ran = portctl("audit", *option, "--write-review", str(file))
    assert (ran.status, ran.rows, "3 acknowledged findings" in ran.err) == (0, [], True)
    assert file.read_text().count("\nacknowledge ") == 3
    assert portctl("repair", "--all", "--apply", *option).status == 0
    assert estate.writes == []


def test_a_published_audit_leaves_out_what_is_acknowledged(
    portctl, conductor, leaks, reviewed, monkeypatch
):
    monkeypatch.setattr("orchestrator.cli.audit.SETTLE_SECONDS", 0)
    assert sum(portctl("publish-audit").column("findings")) == 3
    assert sum(portctl("publish-audit", *reviewed("acknowledge")).column("findings")) == 0


def test_a_name_cannot_add_a_line(estate, portctl, leaks, file):
    key = portctl("audit").column("id")[0]
    estate.edit_port(leaks[0], name=f"x\nrepair {key}\rrepair {key}\u2028repair {key}")
    portctl("audit", "--write-review", str(file))
    assert (portctl("repair", "--review", str(file), "--apply").rows, estate.writes) == ([], [])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").rstrip().encode(),
        lambda text: text.replace("\nrepair ", "\n\n\t Repair\u00a0").encode(),
    ],
    ids=["windows", "old mac", "spaces"],
)
def test_a_file_as_editors_save_it_reads_the_same(portctl, leaks, reviewed, file, save):
    with open(reviewed()[1]) as clean:
        file.write_bytes(save(clean.read()))
    assert portctl("repair", "--review", str(file)).column("result") == ["planned"] * 3


@pytest.mark.parametrize(
    ("last", "said"),
    [
        (b"delete 0123456789", "write one of repair, acknowledge, skip"),
        (b"repair 01234", "the id of a finding"),
        (b"repair 0123456789\nskip 0123456789", "an earlier line says `repair`"),
        (b"# caf\xe9", "not UTF-8"),
    ],
)
def test_a_bad_line_is_named_before_any_repair(estate, portctl, leaks, reviewed, last, said):
    option = reviewed()
    with open(option[1], "ab") as edited:
        edited.write(last)
    ran = portctl("repair", *option, "--apply")
    assert (ran.status, estate.writes) == (2, [])
    assert said in ran.err and ", line " in ran.err


def test_an_edited_file_is_never_overwritten(portctl, leaks, file):
    file.write_text("acknowledge 0123456789")
    assert portctl("audit", "--write-review", str(file)).status == 2
    assert file.read_text() == "acknowledge 0123456789"


def test_an_approval_is_only_for_what_the_operator_saw(estate, portctl, reviewed):
    [server] = estate.boot("a1")
    estate.hold_more(server, {estate.provider("a2"): {"VCPU": 1}})
    option = reviewed()
    portctl("repair", *option, "--apply").only(result="repaired")
    estate.become(server, host="", state="shelved_offloaded")  # Nova's row is now wrong.
    assert "There is no finding" in portctl("repair", *option, "--apply").err
    assert estate.allocation(server).providers


def test_an_acknowledgement_does_not_hide_a_later_fault_of_that_port(estate, portctl, reviewed):
    _, port = estate.boot("a1", estate.plain())
    estate.edit_port(port, host="a2")
    option = reviewed("acknowledge")
    estate.edit_port(port, host="")
    portctl("audit", *option).only(kind="WRONG_HOST", actual="no host")


@pytest.mark.parametrize(("decision", "ours"), [("skip", True), ("repair", False)])
def test_all_follows_the_files_decisions(estate, portctl, reviewed, decision, ours):
    server, port = estate.boot("a1", estate.plain())
    estate.edit_port(port, description=markers.description(server) if ours else "")
    estate.delete(server)
    portctl("repair", "--all", *reviewed(decision), "--apply")
    assert bool(estate.port(port)) is (decision == "skip")


def test_another_clouds_file_is_refused(estate, portctl, reviewed):
    server, port = estate.boot("a1", estate.plain())
    estate.delete(server)
    estate.name = CloudName(url="staging.invalid", region="Region One")
    option = reviewed()
    assert portctl("repair", *option).rows
    estate.name = CloudName(url="production.invalid")  # Staging was cloned from it.
    ran = portctl("repair", *option, "--apply")
    assert (ran.status, bool(estate.port(port))) == (2, True)
    assert "staging.invalid, region Region One" in ran.err and "production.invalid" in ran.err


def test_no_review_replaces_an_ipv6_address_that_the_user_added(estate, portctl, reviewed):
    network = estate.routed(a=["10.1.0.0/24", "fd01::/64"], b=["10.2.0.0/24", "fd02::/64"])
    server, port = estate.boot("a1", network, state="stopped")
    had = estate.port(port).fixed_ips
    subnet = next(each.subnet_id for each in had if ":" in each.ip_address)
    estate.edit_port(port, fixed_ips=(*had, FixedIp(subnet_id=subnet, ip_address="fd01::beef")))
    estate.become(server, host="b1")
    estate.hold(server, {estate.provider("b1"): {"VCPU": 1, "MEMORY_MB": 512}})
    portctl("repair", *reviewed(), "--apply").only(result="manual")
    assert "fd01::beef" in [each.ip_address for each in estate.port(port).fixed_ips]
