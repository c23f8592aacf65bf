"""Moves with resource requests. Every compute must be upgraded."""

import pytest
import tools
from harness import BIND, RACKS, addresses, cloud, eventually, fault_of, host_of, seed
from orchestrator.sandbox import pci

LIVE = {"host": None, "block_migration": "auto"}


def boot(lab, network=None, **fields):
    port = lab.port(network or lab.shared("fabric"), qos_policy_id=lab.min_bandwidth(), **fields)
    return lab.boot(port), port


def holds_only_here(lab, server):
    lab.assert_bandwidth_held(server)
    lab.check()  # The source holds nothing, and the port has one binding.
    return server


def refusal(lab, server):
    query = "select message from instance_faults where instance_uuid = %s order by id"
    return tools.sql("nova_cell1", query, server["id"])[-1][0]


def test_every_move_keeps_the_guarantee_in_a_rack_that_is_not_the_networks_first(lab):
    lab.prefer("b1", "b2")
    server, port = boot(lab, lab.routed(a=9, b=9))
    assert host_of(holds_only_here(lab, server)) == "b1"
    address = addresses(lab.ports(server)[0])
    lab.prefer("a1", "a2", "b1")
    for how, host in ("cold", "b2"), ("live", "b1"), ("unshelve", "b1"):
        server = holds_only_here(lab, lab.move(server, how))
        assert host_of(server) == host
    for ending, host in ("revertResize", "b1"), ("confirmResize", "b2"):
        assert lab.migrate(server, "resize", {"flavorRef": "large"})["status"] == "finished"
        lab.assert_bandwidth_held(lab.reach(server, "VERIFY_RESIZE"))
        lab.act(server, ending)
        assert host_of(holds_only_here(lab, lab.active(server))) == host
    assert addresses(lab.ports(server)[0]) == address


def test_a_live_migration_moves_on_with_the_next_hosts_own_provider(lab):
    lab.prefer("a1", "a2", "b1")
    server, _ = boot(lab)
    lab.inject({"match": r'^POST /v2.0/ports/.*/bindings.*"a2"', "action": "refuse", "times": -1})
    assert host_of(holds_only_here(lab, lab.move(server, "live"))) == "b1"


def test_a_failed_live_migration_leaves_the_guarantee_on_the_source(lab):
    lab.prefer("a1", "a2")
    server, _ = boot(lab)
    lab.fail("live_migration", "a1")
    assert lab.migrate(server, "os-migrateLive", LIVE)["status"] in ("failed", "error")
    assert host_of(holds_only_here(lab, lab.active(server))) == "a1"


@pytest.mark.parametrize("ending", ["confirmResize", "revertResize"])
def test_f27_a_server_that_lacks_its_allocation_gains_it_by_moving(lab, ending):
    lab.prefer("b1")
    server, _ = boot(lab, lab.routed(a=9, b=9))
    path = f"/allocations/{server['id']}"
    held = lab.admin("GET", "placement", path)
    held["allocations"] = {
        key: value for key, value in held["allocations"].items() if "VCPU" in value["resources"]
    }
    del held["consumer_type"]
    lab.admin("PUT", "placement", path, held, {"OpenStack-API-Version": "placement 1.36"})
    lab.migrate(server, "migrate")
    lab.reach(server, "VERIFY_RESIZE")
    lab.act(server, ending)
    host = host_of(holds_only_here(lab, lab.active(server)))
    assert (host == "b1") == (ending == "revertResize")


def test_f26_a_failed_unshelve_holds_nothing_and_can_be_repeated(lab):
    ports = [lab.port(lab.shared("fabric"), qos_policy_id=lab.min_bandwidth()) for _ in range(2)]
    server = lab.boot(*ports)
    lab.act(server, "shelve")
    lab.reach(server, "SHELVED_OFFLOADED")
    lab.inject({"match": BIND, "action": "refuse", "skip": 1})
    lab.act(server, "unshelve")
    lab.await_fault()
    lab.reach(server, "SHELVED_OFFLOADED")
    eventually(
        lambda: (
            not any(
                port["binding:host_id"] or port["binding:profile"] for port in lab.ports(server)
            )
        )
    )
    assert server["id"] not in lab.allocations()
    lab.act(server, "unshelve")
    host = host_of(lab.active(server))
    for port in lab.ports(server):
        assert set(port["binding:profile"]["allocation"].values()) <= lab.tree(host)


def test_an_evacuated_hosts_return_frees_its_bandwidth_and_leaves_the_binding(lab):
    lab.prefer("a1", "b1", "a2")
    server, port = boot(lab, lab.routed(a=9, b=9))
    (service,) = lab.admin("GET", "nova", "/os-services?host=a1")["services"]
    path = f"/os-services/{service['id']}"
    lab.faults.callback(
        eventually,
        lambda: (
            "service" in lab.admin("PUT", "nova", path, {"forced_down": False}, raise_exc=False)
        ),
    )
    lab.crash("a1")
    lab.admin("PUT", "nova", path, {"forced_down": True})

    lab.admin(
        "POST",
        "nova",
        f"/servers/{server['id']}/action",
        {"evacuate": {"host": "b1", "force": True}},
        {"OpenStack-API-Version": "compute 2.67"},
    )
    eventually(lambda: [each["status"] for each in lab.migrations(server)] == ["error"])
    assert port["id"] in refusal(lab, server)

    assert lab.migrate(server, "evacuate", {})["status"] == "done"
    lab.reach(server, "SHUTOFF")
    lab.act(server, "os-start")
    before = lab.ports(lab.active(server))[0]["binding:profile"]
    lab.heal()
    assert host_of(holds_only_here(lab, lab.active(server))) == "a2"
    assert lab.ports(server)[0]["binding:profile"] == before


@pytest.mark.parametrize("force", [False, True])
def test_f13_a_named_host_in_another_rack_is_refused_with_the_port(lab, force):
    lab.prefer("a1")
    server = lab.boot(lab.shared("routed"))
    (port,) = lab.ports(server)
    lab.admin(
        "POST",
        "nova",
        f"/servers/{server['id']}/action",
        {"os-migrateLive": {**LIVE, "host": "b1", "force": force}},
        {"OpenStack-API-Version": "compute 2.67"},
    )
    eventually(lambda: [each["status"] for each in lab.migrations(server)] == ["error"])
    assert port["id"] in refusal(lab, server) and "not routed" in refusal(lab, server)
    assert host_of(lab.active(server)) == "a1"


def test_a_target_that_is_too_old_is_skipped_and_such_a_source_refused(lab):
    statement = "update services set version = %s where host = 'a2' and `binary` = 'nova-compute'"
    ((current,),) = tools.sql("nova_cell1", "select max(version) from services")
    lab.faults.callback(cloud.restart, "a2")  # It stops reporting once it has seen that version.
    lab.faults.callback(tools.sql, "nova_cell1", statement, current)
    lab.prefer("a2", "a1")
    stuck, port = boot(lab)
    lab.prefer("a1", "a2", "b1")
    free, _ = boot(lab)
    # nova-api refuses while any compute is this old, so a2 must turn out to be so afterwards.
    resume = tools.pause(lab, "conductor")
    lab.act(free, "migrate")
    lab.act(stuck, "os-migrateLive", LIVE)
    tools.sql("nova_cell1", statement, 58)
    resume()
    assert host_of(lab.reach(free, "VERIFY_RESIZE")) == "b1"
    eventually(lambda: [each["status"] for each in lab.migrations(stuck)] == ["error"])
    tools.sql("nova_cell1", statement, current)
    lab.act(free, "confirmResize")
    lab.active(free)
    assert port["id"] in refusal(lab, stuck) and "service version 59" in refusal(lab, stuck)


def test_the_virtual_function_comes_from_the_device_whose_bandwidth_was_claimed(lab):
    """With pf0's bandwidth taken on one host and pf1's on the next, chance cannot pass this."""
    providers = {each["name"]: each["uuid"] for each in seed.providers(lab.admin)}
    free = dict(zip(RACKS, ["pf1", "pf0", "pf1", "pf0"], strict=True))
    for host, function in free.items():
        other = providers[f"{host}:NIC Switch agent:{'pf0' if function == 'pf1' else 'pf1'}"]
        path = f"/resource_providers/{other}/inventories/NET_BW_EGR_KILOBIT_PER_SEC"

        def reserve(amount, path=path):
            lab.admin(
                "PUT", "placement", path, lab.admin("GET", "placement", path) | {"reserved": amount}
            )

        lab.faults.callback(reserve, 0)
        reserve(9_500_000)

    def check(server):
        (port,) = lab.ports(server)
        host = host_of(server)
        assert (port["binding:host_id"], port["binding:vif_type"]) == (host, "hw_veb")
        assert port["binding:profile"]["pci_slot"] in pci.virtual_functions(host, free[host])
        lab.assert_bandwidth_held(server)
        return host

    lab.prefer("a1", "a2", "b1")
    lab.fail("spawn", "a1")
    server, port = boot(lab, **{"binding:vnic_type": "direct"})
    assert check(server) == "a2", fault_of(server)
    lab.prefer("b1")
    assert check(lab.move(server, "cold")) == "b1"
    lab.prefer("b2")
    assert check(lab.move(server, "live")) == "b2"
    lab.prefer("b1")
    assert check(lab.move(server, "unshelve")) == "b1"
    lab.prefer("a2")
    lab.migrate(server, "migrate")
    lab.reach(server, "VERIFY_RESIZE")
    lab.act(server, "revertResize")
    assert check(lab.active(server)) == "b1"
    lab.delete_servers()
