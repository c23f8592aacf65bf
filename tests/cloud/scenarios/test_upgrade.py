"""From stock Nova to the product and back, under load; and what users can see of the change."""

import json
import re
import threading
from contextlib import contextmanager

import tools
from harness import RACKS, Api, cloud, eventually, host_of

# Every way in which a user can tell our boot from stock's. doc/source/nova.rst gives the reasons.
KNOWN_DIFFERENCES = {
    *(f"ports/{index}/description" for index in (0, 2)),
    "notifications/instance.create.start/ip_addresses",
    *(
        f"notifications/scheduler.select_destinations.{phase}/requested_destination"
        "/nova_object.data/aggregates/1"
        for phase in ("start", "end")
    ),
}
# On either side, an event from Neutron may or may not refill the cache of a server being deleted.
RACY = {"notifications/instance.delete.end/ip_addresses"}


@contextmanager
def booting(lab, made):
    """Boot a server every few seconds. Half are on a routed network, and a1 fails each build."""
    networks, stop, errors = [lab.shared("overlay0"), lab.shared("routed")], threading.Event(), []

    def load():
        try:
            while not stop.wait(4):
                made.append(lab.request(networks[len(made) % 2]))
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=load)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        assert not errors  # Here, so that a step that waits in vain does not hide the cause.


def test_the_whole_upgrade_and_back_fails_no_boot_and_leaks_nothing(lab):
    profile = tools.profile_file()
    made, kept, stages, rescheduled = [], [], set(), []

    def step():
        """See two more boots through, delete one server of each earlier step, and thin out."""
        count = len(made)
        eventually(lambda: len(made) >= count + 2)
        servers = [lab.active(server) for server in made[sum(map(len, batches)) : count + 2]]
        batches.append(servers)
        stages.update(map(tools.stage_of, servers))
        rescheduled.append(any(len(lab.attempts(server)) > 1 for server in servers))
        doomed = [older.pop() for older in kept if older]
        kept.append(servers[-4:])
        for server in doomed + servers[:-4]:
            lab.user("DELETE", "nova", f"/servers/{server['id']}")

    batches = []
    cloud.use("stock")
    lab.undo.callback(cloud.use, profile)
    lab.undo.callback(tools.choose)
    lab.prefer("a1", "a2", "b1")
    lab.fail("spawn", "a1")
    with booting(lab, made):
        step()
        tools.cap_stage("compute")  # No stock conductor may meet the reschedule of a hand-off.
        cloud.roll(profile, *RACKS, computes=())
        step()
        tools.cap_stage("auto")
        step()
        cloud.roll(profile, "a1", "b1", "b2", computes=["a2"])
        assert "b1" in tools.portctl("upgrade", "check", status=1, config=tools.NOVA_CONF)
        step()
        cloud.install(cloud.profile(), [])
        cloud.restart("a1", "b1", "b2")
        for stage in "compute", "create", "auto", "compute":
            tools.cap_stage(stage)
            step()
        cloud.roll("stock", computes=["a2", "a1"])
        step()
    for server in made[sum(map(len, batches)) :]:
        lab.active(server)
    assert {"bind", "create", None} <= stages and all(rescheduled)
    lab.check()
    lab.delete_servers()


def observe(lab, networks):
    """One boot, as its user and its guest see it, with what must vary made alike."""
    log = tools.Log("nova", "conductor", "scheduler", *RACKS)
    brought = lab.port(networks[1], fixed_ips=[{"ip_address": "198.19.10.12"}])
    server = lab.boot(
        {"uuid": networks[0]["id"], "fixed_ip": "198.19.8.9", "tag": "front"},
        brought,
        networks[2],
        security_groups=[{"name": "default"}],
    )
    assert host_of(server) == "a1"
    order = [network["id"] for network in networks]
    ports = sorted(lab.ports(server), key=lambda port: order.index(port["network_id"]))
    attached = lab.user("GET", "nova", f"/servers/{server['id']}/os-interface")
    guest = tools.guest(server)
    seen = {
        "ports": ports,
        "info_cache": tools.info_cache(server),
        "addresses": server["addresses"],
        "os-interface": sorted(
            attached["interfaceAttachments"], key=lambda each: order.index(each["net_id"])
        ),
        "network_data": guest["network_data"],
        "devices": guest["devices"],
        "events": [(event["event"], event["result"]) for event in lab.events(server, "create")],
    }
    lab.delete_servers()
    lab.check()
    seen["port_after_delete"] = lab.find("ports", id=brought["id"])
    lab.user_ports.remove(brought["id"])
    lab.admin("DELETE", "neutron", f"/ports/{brought['id']}")
    notes = log.notifications(server)
    seen["kinds"] = [note["event_type"] for note in notes]
    seen["notifications"] = {}
    for note in notes:
        name = note["event_type"]
        while name in seen["notifications"]:
            name += "+"
        seen["notifications"][name] = note["payload"]["nova_object.data"]
    text = json.dumps(seen).replace(server["id"], "SERVER")
    for index, port in enumerate(ports):
        text = text.replace(port["id"], f"PORT{index}").replace(port["id"][:11], f"TAP{index}")
        text = text.replace(port["mac_address"], f"MAC{index}")
    volatile = r"req-[-0-9a-f]{36}|\d{4}-\d\d-\d\dT[\d:.]+Z?|\br-\w{8}\b|instance-[0-9a-f]{8}"
    return json.loads(re.sub(volatile, "X", text))


def differences(ours, stock, path=""):
    if isinstance(ours, dict) and isinstance(stock, dict):
        pairs = [(key, ours.get(key), stock.get(key)) for key in ours.keys() | stock.keys()]
    elif isinstance(ours, list) and isinstance(stock, list) and len(ours) == len(stock):
        pairs = zip(range(len(ours)), ours, stock, strict=True)
    else:
        return {} if ours == stock else {path[1:]: (ours, stock)}
    return {
        name: values
        for key, one, other in pairs
        for name, values in differences(one, other, f"{path}/{key}").items()
    }


def test_users_see_no_difference_but_those_listed(lab):
    named = lab.make("network", name="named", project_id=lab.project, dns_domain="example.org.")
    Api().create(
        "neutron",
        "/subnets",
        "subnet",
        network_id=named["id"],
        project_id=lab.project,
        cidr="198.19.8.0/24",
        ip_version=4,
        dns_nameservers=["198.19.8.53"],
        host_routes=[{"destination": "198.19.9.0/24", "nexthop": "198.19.8.254"}],
    )
    dhcp = lab.make(
        "port",
        network_id=named["id"],
        device_owner="network:dhcp",
        fixed_ips=[{"ip_address": "198.19.8.2"}],
    )
    lab.older.add(dhcp["id"])
    networks = [named, lab.routed(a=9, b=9), lab.routed(a=1, versions=(4, 6))]
    lab.prefer("a1")
    tools.switch(lab, "record_guests")
    lab.undo.callback(cloud.use, tools.profile_file())
    seen = [observe(lab, networks)]
    cloud.use("stock")
    seen.append(observe(lab, networks))
    found = differences(*seen)
    assert "instance.create.end" in seen[0]["kinds"]
    assert set(found) - RACY == KNOWN_DIFFERENCES, json.dumps(found, indent=1)
