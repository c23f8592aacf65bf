"""The differential test's comparison ignores what is free to vary, and finds everything else."""

import json
import uuid

import pytest

from tests.cloud.differential.cases import draw
from tests.cloud.differential.compare import differences

CASE = {"count": 1, "networks": [{}], "nics": [{"network": 0, "how": "network"}]}
SUBNETS = {
    "198.19.100.0/24": "net0 rack-a untyped",
    "198.19.101.0/24": "net0 rack-a untyped",
    "198.19.102.0/24": "net0 rack-a servers",
}


def result(address="198.19.100.12", host="a1", **case):
    """One side's boot of one server, with ids and a MAC of its own."""
    server, port, provider, mac = (str(uuid.uuid4()) for _ in range(4))
    seen = {
        "id": server,
        "status": "ACTIVE",
        "fault": "",
        "miswired": [],
        "attempts": [host],
        "host": host,
        "ports": [
            {
                "id": port,
                "mac_address": mac,
                "device_id": server,
                "description": "",
                "binding:host_id": host,
                "fixed_ips": [{"ip_address": address}],
                "revision_number": int(mac[:8], 16),
            }
        ],
        "info_cache": [{"id": port, "devname": f"tap{port[:11]}", "preserve_on_delete": False}],
        "allocations": {provider: {"VCPU": 1}},
    }
    return {
        "case": CASE | case,
        "request": None,
        "booted": [seen],
        "free_ports": [],
        "names": {provider: host},
        "subnets": SUBNETS,
        "chosen": [],
        "forbidden": False,
        "problems": [],
        "tracebacks": [],
    }


def failed(**fields):
    return result() | {"booted": [{"status": "ERROR", "fault": "No valid host"}], **fields}


def test_ids_macs_and_neutrons_choice_among_like_subnets_do_not_count():
    assert differences(result(), result("198.19.101.15")) == []


@pytest.mark.parametrize(
    ("change", "reported"),
    [
        (lambda seen: seen["ports"][0].update(description="ours"), "ports/0/description"),
        (lambda seen: seen["info_cache"][0].update(preserve_on_delete=True), "preserve_on_delete"),
        (lambda seen: seen["allocations"].clear(), "allocations/HOST"),
        (lambda seen: seen.update(miswired=["no address"]), "no address"),
        (lambda seen: seen.update(status="ERROR", fault="timed out"), "timed out"),
    ],
)
def test_any_other_difference_in_a_server_is_reported(change, reported):
    ours = result()
    change(ours["booted"][0])
    (line,) = differences(result(), ours)
    assert reported in line


def test_a_subnet_of_another_kind_is_reported():
    (line,) = differences(result("198.19.102.12"), result())
    assert "rack-a servers" in line


def test_an_address_that_the_user_chose_must_be_that_address():
    chosen = {"chosen": ["198.19.100.50"]}
    assert differences(result("198.19.100.50") | chosen, result() | chosen)


def test_the_host_is_free_only_if_stock_may_have_given_one_up():
    assert differences(result(host="a2"), result())
    fault = {"kind": "refuse", "call": "create"}
    assert differences(result(host="a2", fault=fault), result(fault=fault)) == []


def test_we_may_serve_what_stock_fails_but_not_what_it_forbids():
    assert differences(failed(), result()) == []
    assert differences(failed(forbidden=True), result())


def test_a_leak_is_excused_only_if_stock_has_the_same():
    def leaky():
        return failed(problems=[f"port {uuid.uuid4()} belongs to no server"])

    assert differences(leaky(), leaky()) == []
    assert differences(failed(), leaky())


def test_a_move_that_only_stock_completes_is_reported():
    def moved(done):
        booted = result(then="live")
        return booted | {"then": done, "followed": booted["booted"]}

    assert differences(moved(False), moved(True)) == []
    assert differences(moved(True), moved(False)) == ['live: stock has "done", we have "failed"']


@pytest.mark.parametrize(
    ("policy", "stocks", "worse"), [("affinity", "a1", "a2"), ("anti-affinity", "a2", "a1")]
)
def test_a_group_that_we_place_worse_is_reported(policy, stocks, worse):
    def placed(second):
        both = result(count=2, server_group=policy)
        return both | {"booted": [both["booted"][0], both["booted"][0] | {"host": second}]}

    assert differences(placed(stocks), placed(stocks)) == []
    assert any(f"{policy} group" in each for each in differences(placed(stocks), placed(worse)))


def test_a_move_to_an_unfit_host_is_reported_even_if_stock_makes_it_too():
    booted = result(then="cold", unfit=1)
    moved = booted | {"then": True, "followed": [booted["booted"][0] | {"miswired": ["unbound"]}]}
    assert differences(moved, moved) == ["followed: unbound"]


def test_a_traceback_and_a_case_that_could_not_be_played_are_reported():
    assert differences(result(), result() | {"tracebacks": ["KeyError"]}) == ["KeyError"]
    assert differences({"broken": "timed out"}, result())


def test_a_case_equals_its_saved_copy_so_that_stocks_result_is_reused():
    assert all(json.loads(json.dumps(draw(seed))) == draw(seed) for seed in range(400))
    assert draw(1) != draw(2)


@pytest.mark.parametrize(("stock", "ours", "differs"), [(None, 1500, False), (1500, None, True)])
def test_only_stock_nova_may_tell_a_guest_no_mtu(stock, ours, differs):
    def told(mtu):
        side = result()
        side["booted"][0]["guest"] = {"network_data": {"links": [{"mtu": mtu}]}}
        return side

    assert bool(differences(told(stock), told(ours))) == differs
