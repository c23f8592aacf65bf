"""No move ends on a host that cannot bind, and a short outage of Neutron harms no guest."""

import time
from concurrent.futures import ThreadPoolExecutor

import layouts
import pytest
import tools
from harness import eventually, host_of

LIVE = {"host": None, "block_migration": "auto"}
CAN_FORCE = {"OpenStack-API-Version": "compute 2.67"}


def take_down(lab, host):
    (service,) = lab.admin("GET", "nova", f"/os-services?host={host}")["services"]
    path = f"/os-services/{service['id']}"

    def readmit():  # Nova refuses until the host has cleared up after the evacuation.
        return "service" in lab.admin("PUT", "nova", path, {"forced_down": False}, raise_exc=False)

    lab.faults.callback(eventually, readmit)
    lab.crash(host)
    lab.admin("PUT", "nova", path, {"forced_down": True})


def refused(lab, server, action, arguments, headers=()):
    """Ask for a move that must fail, and return the server's new fault."""
    count = "select count(*) from instance_faults where instance_uuid = %s"
    before, host = tools.sql("nova_cell1", count, server["id"]), tools.state(server)[2]
    lab.admin("POST", "nova", f"/servers/{server['id']}/action", {action: arguments}, headers)
    eventually(lambda: tools.sql("nova_cell1", count, server["id"]) != before)
    eventually(lambda: tools.state(server)[1] is None)
    assert tools.state(server)[2] == host
    assert all(port["binding:host_id"] == (host or "") for port in lab.ports(server))
    return tools.fault(server)


def every_move_avoids(lab, servers, network, unfit, fit):
    """The servers are on a1, and `unfit` is the preferred host."""
    cold, shelved, evacuated = servers
    lab.prefer(unfit, fit)
    for action, arguments, headers in (
        ("migrate", {"host": unfit}, ()),
        ("os-migrateLive", {**LIVE, "host": unfit}, ()),
        ("os-migrateLive", {**LIVE, "host": unfit, "force": True}, CAN_FORCE),
    ):
        assert network["name"] in refused(lab, cold, action, arguments, headers)
        assert tools.state(cold)[0] == "active"
    assert host_of(lab.move(cold, "cold")) == fit

    lab.act(shelved, "shelve")
    eventually(lambda: tools.state(shelved) == ("shelved_offloaded", None, None))
    assert network["name"] in refused(lab, shelved, "unshelve", {"host": unfit})
    lab.admin("POST", "nova", f"/servers/{shelved['id']}/action", {"unshelve": None})
    assert host_of(lab.active(shelved)) == fit

    take_down(lab, "a1")
    for force in True, False:
        arguments = {"host": unfit, "force": force}
        assert network["name"] in refused(lab, evacuated, "evacuate", arguments, CAN_FORCE)
    assert lab.migrate(evacuated, "evacuate", {})["status"] == "done"
    # Nova has put it in ERROR when its scheduler found no host, and starts such a server.
    eventually(lambda: tools.state(evacuated) == ("active", None, fit))
    assert {lab.ports(each)[0]["binding:vif_type"] for each in servers} == {"ovs"}


def three_on_a1(lab, network):
    lab.prefer("a1")
    return [lab.active(each) for each in [lab.request(network) for _ in range(3)]]


def test_f41_no_move_goes_to_a_host_whose_agents_are_dead(lab):
    network = lab.network()
    servers = three_on_a1(lab, network)
    lab.silence_agents("a2")
    every_move_avoids(lab, servers, network, unfit="a2", fit="b1")


def test_f42_no_move_goes_to_a_host_that_lacks_a_plain_vlan(lab):
    network = lab.network("rack-a")
    every_move_avoids(lab, three_on_a1(lab, network), network, unfit="b1", fit="a2")


def act_until(lab, refused_call, server, *action):
    """Neutron refuses these calls from the moment when nova-api, which needs it, has answered."""
    resume = tools.pause(lab, "conductor")
    lab.act(server, *action)
    lab.inject({"match": refused_call, "action": "refuse", "times": -1})
    resume()


def act_in_outage(lab, first_call, server, *action):
    """Neutron refuses the next call that matches, and then every call for three seconds."""
    act_until(lab, first_call, server, *action)
    lab.await_fault()
    lab.inject({"match": ".", "action": "refuse", "times": -1})
    time.sleep(3)
    lab.heal()


@pytest.mark.parametrize(
    "action, arguments, points",
    [
        (
            "os-migrateLive",
            LIVE,
            ("resource_request", "migrating_to", "/activate", "^DELETE .*/bindings"),
        ),
        ("migrate", None, ("resource_request", "/bindings/", '^PUT .*"binding:host_id"')),
    ],
)
def test_f45_three_seconds_without_neutron_at_each_step_of_a_move(lab, action, arguments, points):
    server = lab.boot(lab.shared("overlay0"))
    for point in points:
        source = tools.state(server)[2]
        act_in_outage(lab, point, server, action, arguments)
        if action == "migrate":
            lab.reach(server, "VERIFY_RESIZE")
            act_in_outage(lab, "tenant_id=", server, "confirmResize")
        assert host_of(lab.active(server)) != source, point
        eventually(lambda: lab.migrations(server)[-1]["status"] in ("completed", "confirmed"))
    lab.check()


def test_f45_a_revert_outlasts_an_outage_and_a_longer_one_leaves_the_server_where_it_is(lab):
    server = lab.boot(lab.shared("overlay0"))
    lab.migrate(server, "migrate")
    lab.reach(server, "VERIFY_RESIZE")
    act_in_outage(lab, '^PUT .*"binding:host_id"', server, "revertResize")
    assert host_of(lab.active(server)) == host_of(server)

    act_until(lab, ".", server, "os-migrateLive", LIVE)
    eventually(lambda: lab.migrations(server)[-1]["status"] == "error", 90, every=1)
    assert tools.state(server) == ("active", None, host_of(server))
    assert "Neutron does not answer" in tools.fault(server)


def test_f48_a_live_migration_puts_the_new_zone_into_the_device_owner(lab):
    layouts.zone_per_rack(lab)
    lab.prefer("a1")
    server = lab.boot(lab.shared("overlay0"), lab.port(lab.shared("overlay1")))
    assert {port["device_owner"] for port in lab.ports(server)} == {"compute:zone-a"}
    lab.move(server, "live", "b1")
    assert {port["device_owner"] for port in lab.ports(server)} == {"compute:zone-b"}


@pytest.mark.parametrize(
    "how, step", [("cold", "/bindings/"), ("live", "migrating_to"), ("unshelve", 'host_id": "')]
)
def test_a_move_brings_the_guest_every_change_though_it_skips_reads(lab, how, step):
    network = lab.network()
    (subnet,) = lab.find("subnets", network_id=network["id"])
    floating, server = layouts.floating_ip(lab, subnet), lab.boot(network)
    (port,) = lab.ports(server)
    resolvers = {"dns_nameservers": ["198.19.0.53"]}
    lab.user("PUT", "neutron", f"/subnets/{subnet['id']}", {"subnet": resolvers})
    lab.inject({"match": step, "delay_before": 3})
    with ThreadPoolExecutor(1) as pool:
        moved = pool.submit(lab.move, server, how)
        lab.await_fault()
        path = f"/floatingips/{floating['id']}"
        lab.user("PUT", "neutron", path, {"floatingip": {"port_id": port["id"]}})
        moved.result()

    def has(addresses):
        ((found,),) = (vif["network"]["subnets"] for vif in tools.info_cache(server))
        assert [each["address"] for each in found["dns"]] == resolvers["dns_nameservers"]
        assert [each["address"] for each in found["ips"][0]["floating_ips"]] == addresses

    eventually(lambda: has([floating["floating_ip_address"]]))
    lab.remove("neutron", path)
    eventually(lambda: has([]))
