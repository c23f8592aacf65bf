"""What the sandbox cannot show: the wire, and services that misbehave."""

import datetime
import logging
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from flows.model.errors import Code, PortError
from flows.model.resources import Allocation, Net, NewPort, Port, PortChange
from orchestrator.clients.cloud import Cloud
from orchestrator.clients.neutron.inventory import NeutronInventory
from orchestrator.clients.placement.inventory import PlacementInventory
from orchestrator.clients.servers import Servers
from tests.clients.mock import PASSWORD
from tests.contract.helpers import refusal

PORT = Port(id="p", network_id="n", project_id="t", mac_address="m", revision=7)
NEW = NewPort(network_id="n", project_id="t")


def port_body(port_id):
    return {
        "id": port_id,
        "network_id": "n",
        "project_id": "t",
        "mac_address": "m",
        "fixed_ips": [],
    }


def test_f32_500_ports_are_read_in_batches_that_fit_a_uri_and_page(mock, cloud):
    def page(seen):
        ids = seen.query["id"]
        rest = ids[ids.index(seen.query["marker"][0]) + 1 :] if "marker" in seen.query else ids
        links = (
            [{"rel": "next", "href": f"http://proxy.invalid/ports?limit=60&marker={rest[59]}"}]
            if len(rest) > 60
            else []
        )
        return 200, {"ports": [port_body(each) for each in rest[:60]], "ports_links": links}

    mock.routes["/v2.0/ports"] = page
    ids = [str(uuid.UUID(int=number)) for number in range(500)]
    assert list(cloud.network().ports(ids + ids)) == ids
    assert max(len(mock.url + seen.uri) for seen in mock.seen) < 8192
    assert len([seen for seen in mock.seen if "marker" not in seen.query]) == 4
    assert all("binding:host_id" in seen.query["fields"] for seen in mock.seen)


def test_free_addresses_are_counted_each_time_however_many_there_were(mock, cloud):
    for used in (0, 249):
        subnet = {"subnet_id": "s", "cidr": "10.0.0.0/24", "total_ips": 250, "used_ips": used}
        found = [{"network_id": "n", "subnet_ip_availability": [subnet]}]
        mock.routes["/network-ip-availabilities"] = 200, {"network_ip_availabilities": found}
        assert cloud.network().free_addresses(["n"]) == {"s": 250 - used}


def test_a_list_that_pages_in_a_circle_ends(mock, cloud):
    mock.routes["/ports"] = (
        200,
        {"ports": [], "ports_links": [{"rel": "next", "href": "/?marker=a"}]},
    )
    assert refusal(cloud.network().ports_of, "vm") is Code.UNAVAILABLE


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ((500, {"NeutronError": {"type": "Oops", "message": "on host h1"}}), Code.UNAVAILABLE),
        ((503, b"<html>h1 is busy</html>"), Code.UNAVAILABLE),
        ((429, {}), Code.UNAVAILABLE),
        ((501, {"NotImplementedError": {"type": "NotImplementedError"}}), Code.UNSUPPORTED),
        (None, Code.UNAVAILABLE),
        ((201, b"\xff not JSON"), Code.UNAVAILABLE),
        ((403, {}), Code.CREDENTIALS_REFUSED),
        ((409, {"NeutronError": {"type": "Novel", "message": "on host h1"}}), Code.REJECTED),
    ],
)
def test_a_failed_create_is_sent_once_and_names_no_host(mock, cloud, answer, code):
    mock.routes["/ports"] = answer
    with pytest.raises(PortError) as caught:
        cloud.network().create_port(NEW)
    assert (caught.value.code, len(mock.seen)) == (code, 1)
    assert "h1" not in caught.value.message
    assert caught.value.detail


def test_a_service_that_never_answers_times_out(mock, configured, account):
    mock.routes["/ports"] = lambda _: mock.closing.wait() and None
    cloud = Cloud.from_conf(configured(f"[neutron]\n{account}timeout = 0.2"))
    assert refusal(cloud.network().create_port, NEW) is Code.UNAVAILABLE


@pytest.mark.parametrize("body", [b"<html>Not Found</html>", {"message": "no route"}])
def test_a_proxys_404_is_an_outage_and_never_means_gone(mock, cloud, body):
    mock.routes[""] = 404, body
    network, placement = cloud.network(), cloud.placement()
    for call, *args in (
        (cloud.nova().has, "vm"),
        (network.ports_of, "vm"),
        (network.create_port, NEW),
        (network.update_port, PORT, PortChange(host="h1")),
        (network.delete_port, PORT),
        (network.bindings, "p"),
        (network.activate_binding, "p", "h1"),
        (network.delete_binding, "p", "h1"),
        (network.check_auto_allocation, "t"),
        (network.expected_request, Net(id="n", qos_policy_id="q")),
        (placement.segment_aggregate, "s"),
        (placement.allocation, "vm"),
        (PlacementInventory(placement.transport).consumers, "rp"),
        (cloud.identity().project_exists, "t"),
    ):
        assert refusal(call, *args) is Code.UNAVAILABLE, call


@pytest.mark.parametrize("kind", ["PortInUseAsTrunkParent", "PortInUseAsSubPort"])
def test_a_trunk_is_named_as_what_blocks_a_delete(mock, cloud, kind):
    mock.routes["/ports/p"] = 409, {"NeutronError": {"type": kind}}
    with pytest.raises(PortError, match="a trunk uses it"):
        cloud.network().delete_port(PORT)


def test_ovns_agents_are_on_every_page_and_its_helpers_are_no_switch(mock, cloud):
    settings = {"bridge-mappings": "rack:br-a"}
    agents = [
        {"id": kind, "agent_type": kind, "host": "h1", "alive": alive, "configurations": settings}
        for kind, alive in {"OVN Controller agent": True, "OVN Metadata agent": False}.items()
    ]
    links = [{"rel": "next", "href": "/?marker=OVN+Metadata+agent"}]
    mock.routes["/agents"] = 200, {"agents": agents, "agents_links": links}
    assert cloud.network().physical_networks(None) == {"h1": {"rack"}}
    [found] = NeutronInventory(cloud.network().transport).agents().values()
    assert (found.live, found.switch_dead) == ({"rack"}, False)


def test_an_expired_token_is_renewed_once(mock, cloud):
    mock.routes["/ports"] = lambda seen: (
        (401, {}) if seen.headers["X-Auth-Token"] == "service-token-1" else (200, {"ports": []})
    )
    assert cloud.network().ports_of("vm") == []
    mock.routes["/ports"] = 401, {}
    assert refusal(cloud.network().ports_of, "vm") is Code.CREDENTIALS_REFUSED
    assert len(mock.seen) == 4


@pytest.mark.parametrize(
    ("status", "code"), [(401, Code.CREDENTIALS_REFUSED), (503, Code.UNAVAILABLE)]
)
def test_a_refused_login_is_told_from_an_outage(mock, cloud, status, code):
    mock.login_status = status
    assert refusal(cloud.placement().physnet_traits) is code
    assert refusal(cloud.nova().has, "vm") is code


def test_views_send_their_own_request_id_over_one_connection_and_token(mock, cloud):
    mock.routes |= {"/ports": (200, {"ports": []}), "/traits": (200, {"traits": []})}
    mock.routes["/projects/t"] = 200, {"project": {}}
    cloud.network("req-1").ports_of("vm")
    cloud.placement("req-2").physnet_traits()
    cloud.identity("req-3").project_exists("t")
    cloud.nova("req-4").has("vm")
    cloud.network("bad\r\nid").ports_of("vm")
    assert [(seen.path, seen.headers["X-OpenStack-Request-ID"]) for seen in mock.seen] == [
        ("/network/v2.0/ports", "req-1"),
        ("/placement/traits", "req-2"),
        ("/identity/v3/projects/t", "req-3"),
        ("/compute/servers/vm", "req-4"),
        ("/network/v2.0/ports", None),
    ]
    assert (mock.logins, len({seen.client_port for seen in mock.seen})) == (1, 1)


def test_no_secret_and_no_deprecation_reaches_the_log(mock, cloud, caplog, recwarn):
    caplog.set_level(logging.DEBUG)
    mock.routes["/ports/p"] = 401, {}
    for token in ("user-token", "user-token\nbroken"):
        with pytest.raises(PortError) as caught:
            cloud.network(user_token=token).update_port(
                PORT, PortChange(dns_name="a"), as_user=True
            )
        said = caplog.text + repr(caught.value.fault)
        for word in (PASSWORD, "user-token", "service-token", "deprecated"):
            assert word not in said
    assert mock.seen[0].headers["X-Auth-Token"] == "user-token"
    assert mock.seen[0].headers["If-Match"] == "revision_number=7"
    assert not [each for each in recwarn if "neutronclient" in str(each.message)]


def test_odd_ids_stay_inside_their_parameter_or_path_part(mock, cloud):
    odd = "a&fields=x#?% é"
    mock.routes["/ports"] = 200, {"ports": []}
    cloud.network().ports_of(odd)
    cloud.nova().has(odd)
    assert mock.seen[0].query["device_id"] == [odd]
    assert mock.seen[1].uri == "/compute/servers/a%26fields%3Dx%23%3F%25%20%C3%A9"


@pytest.mark.parametrize("name", ["", "..", "../networks/n", "a\nb", "\udc80", "x" * 9000])
def test_an_id_that_could_reach_another_resource_is_never_sent(mock, cloud, name):
    assert refusal(cloud.network().delete_port, replace(PORT, id=name)) is Code.INVALID_REQUEST
    assert refusal(cloud.network().delete_binding, "p", name) is Code.INVALID_REQUEST
    assert refusal(cloud.placement().allocation, name) is Code.INVALID_REQUEST
    assert not cloud.identity().project_exists(name)
    assert not cloud.nova().has(name)
    assert mock.seen == []


def test_a_plain_network_costs_two_calls_however_many_ask(mock, cloud):
    mock.routes |= {
        "/networks": (200, {"networks": [{"id": "n", "project_id": "t"}]}),
        "/subnets": (200, {"subnets": [{"id": "s", "network_id": "n", "cidr": "10.0.0.0/24"}]}),
    }
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda _: cloud.network().networks(["n"]), range(32)))
    assert all(each["n"].subnets[0].id == "s" for each in found)
    assert len(mock.seen) == 2
    cloud.network().networks(["n"], fresh=True)
    assert len(mock.seen) == 4


def test_ovn_hosts_are_mapped_and_hosts_with_no_switch_left_out(mock, cloud):
    agents = [
        {"host": "ovn", "configurations": {"bridge-mappings": "rack:br-a,fabric:br-b"}},
        {"host": "tunnels", "configurations": {"bridge_mappings": {}}},
        {"host": "dhcp", "configurations": {"networks": 3}},
    ]
    mock.routes["/agents"] = 200, {"agents": [each | {"alive": True} for each in agents]}
    for _ in range(2):
        assert cloud.network().physical_networks(["ovn", "tunnels", "dhcp"]) == {
            "ovn": {"rack", "fabric"},
            "tunnels": set(),
        }
    assert len(mock.seen) == 1


def test_a_host_is_dead_if_no_live_agent_can_bind_that_kind_of_port(mock, cloud):
    def agent(host, alive, mappings, kind="any"):
        return {"host": host, "alive": alive, "agent_type": kind, "configurations": {mappings: {}}}

    agents = [
        agent("sriov", False, "bridge_mappings"),
        agent("sriov", True, "device_mappings"),
        agent("ovn", False, "bridge-mappings"),
        agent("ovn", True, "bridge-mappings", "OVN Metadata agent"),
        agent("dhcp", False, "networks"),
        agent("migrated", False, "bridge_mappings"),
        agent("migrated", True, "bridge-mappings"),
    ]
    mock.routes["/agents"] = (200, {"agents": agents})
    assert cloud.network().dead_hosts(None, pci=False) == {"sriov", "ovn"}
    assert cloud.network().dead_hosts(None, pci=True) == {"ovn"}


def test_the_wiring_is_cached_but_a_dead_host_is_asked_for_again(mock, cloud):
    switch = {"host": "h1", "alive": False, "configurations": {"bridge_mappings": {"rack": "br"}}}
    sriov = {"host": "h1", "alive": True, "configurations": {"device_mappings": {"fast": ["pf"]}}}
    mock.routes["/agents"] = (200, {"agents": [switch, sriov]})
    assert cloud.network().wiring(pci=False) == {"h1": None}
    assert cloud.network().wiring(pci=True) == {"h1": {"fast"}}
    mock.routes["/agents"] = (200, {"agents": [switch | {"alive": True}, sriov]})
    for _ in range(2):
        assert cloud.network().wiring(pci=False) == {"h1": {"rack"}}
    assert len(mock.seen) == 2


def test_a_project_is_remembered_once_found_or_forbidden_but_not_once_missed(mock, cloud):
    mock.routes |= {
        "/projects/found": (200, {"project": {}}),
        "/projects/hidden": (403, {}),
        "/projects/no": (404, {"error": {"code": 404}}),
    }
    for _ in range(2):
        assert [cloud.identity().project_exists(each) for each in ("found", "hidden", "no")] == [
            True,
            True,
            False,
        ]
    assert len(mock.seen) == 4


def test_nova_is_asked_for_servers(mock, cloud):
    mock.routes |= {
        "/servers/vm": (200, {"server": {}}),
        "/servers/sick": (500, {}),
    }
    nova = cloud.nova()
    assert (nova.present(), nova.has("vm"), nova.has("other")) == (True, True, False)
    assert refusal(nova.has, "sick") is Code.UNAVAILABLE
    assert len(mock.seen) == 3


def test_a_cloud_needs_no_nova_but_does_need_placement(mock, cloud):
    mock.services = ["network"]
    nova = cloud.nova()
    assert (nova.present(), nova.has("vm")) == (False, False)
    assert refusal(cloud.placement().physnet_traits) is Code.MISCONFIGURED
    assert mock.seen == []


def test_one_consumer_is_a_put_and_several_are_one_post(mock, cloud):
    mock.routes |= {"/allocations": (204, b""), "/allocations/a": (204, b"")}
    one = Allocation(consumer="a", providers={"rp": {"VCPU": 1}}, consumer_type="OURS")
    for allocations in (
        [],
        [one],
        [replace(one, consumer_type=None)],
        [one, replace(one, consumer="b")],
    ):
        cloud.placement().replace(allocations)
    assert [(seen.method, seen.headers["OpenStack-API-Version"]) for seen in mock.seen] == [
        ("PUT", "placement 1.39"),
        ("PUT", "placement 1.37"),
        ("POST", "placement 1.39"),
    ]


@pytest.mark.parametrize("sign", ["no answer", "a 503"])
def test_a_neutron_that_is_starting_is_not_believed_when_it_denies(mock, cloud, monkeypatch, sign):
    def script(*answers):
        left = list(answers)
        mock.routes[""] = lambda _: left.pop(0)
        return left

    network, hidden = cloud.network(), (404, {"NeutronError": {"type": "PortNotFound"}})
    script((200, {"security_groups": []}))
    assert network.security_groups() == {}
    monkeypatch.setattr("orchestrator.clients.neutron.restarts.STARTING_SECONDS", 3600)
    mock.routes[""] = (503, {}) if sign == "a 503" else None
    assert refusal(network.security_groups) is Code.UNAVAILABLE
    script((200, {"security_groups": []}), (200, {"security_groups": [{"id": "g", "name": "n"}]}))
    assert network.security_groups() == {"g": "n"}
    for denial in hidden, (403, {"NeutronError": {"type": "PolicyNotAuthorized"}}):
        left = script(denial, (200, {}))
        network.delete_port(PORT)
        assert left == []


def test_after_neutron_was_out_of_reach_a_denial_is_doubted_for_a_while(mock, cloud, monkeypatch):
    monkeypatch.setattr("orchestrator.clients.neutron.restarts.LOADING_SECONDS", 3600)
    mock.routes[""] = None
    assert refusal(cloud.network().security_groups) is Code.UNAVAILABLE
    answers = [[]] * 5 + [[{"id": "g", "name": "n"}]]
    mock.routes[""] = lambda _: (200, {"security_groups": answers.pop(0)})
    assert cloud.network().security_groups() == {"g": "n"}


def test_hypervisors_are_read_past_a_short_page_with_no_link(mock, cloud):
    pages = {"": ["a"], "a": ["b", "c"], "c": []}
    mock.routes["/os-hypervisors/detail"] = lambda seen: (
        200,
        {
            "hypervisors": [
                {"id": each, "hypervisor_hostname": f"{each}.node", "service": {"host": each}}
                for each in pages[seen.query.get("marker", [""])[0]]
            ]
        },
    )
    assert Servers(cloud.nova().transport).nodes() == {"a.node": "a", "b.node": "b", "c.node": "c"}


@pytest.mark.parametrize(("newest", "used"), [("2.99", "2.98"), ("2.97", "2.96"), ("2.95", "2.69")])
def test_the_richest_microversion_that_nova_knows_is_found_once(mock, cloud, newest, used):
    def version(seen):
        return seen.headers["OpenStack-API-Version"].removeprefix("compute ")

    def answer(seen):
        return (200, {"servers": []}) if version(seen) <= newest else (406, {})

    mock.routes |= {"/servers": answer, "/servers/detail": answer}
    servers = Servers(cloud.nova().transport)
    servers.on("a")
    mock.seen.clear()
    servers.on("b")
    assert [version(seen) for seen in mock.seen] == [used]


def test_bandwidth_is_expected_on_the_first_segment_even_if_that_is_a_tunnel(mock, cloud):
    rule = {"type": "minimum_bandwidth", "direction": "egress", "min_kbps": 1}
    segments = [{"provider:physical_network": name} for name in (None, "fabric")]
    mock.routes["/qos/policies/q"] = 200, {"policy": {"rules": [rule]}}
    mock.routes["/networks"] = 200, {"networks": [{"id": "n", "segments": segments}]}
    network = Net(id="n", qos_policy_id="q", physical_network="fabric")
    [group] = cloud.network().expected_request(network).groups
    assert "CUSTOM_NETWORK_TUNNEL_PROVIDER" in group.required


def test_a_placement_that_is_too_old_says_which_version_it_lacks(mock, cloud):
    detail = "Unacceptable version header: 1.39"
    mock.routes["/allocations/a"] = 406, {"errors": [{"detail": detail}]}
    with pytest.raises(PortError, match="Placement is too old: .* 1.39"):
        cloud.placement().allocation("a")


@pytest.mark.parametrize(
    ("status", "code"), [(401, Code.CREDENTIALS_REFUSED), (403, Code.NETWORK_FORBIDDEN)]
)
def test_a_create_that_neutron_refuses_the_user_is_not_sent_as_the_service(
    mock, cloud, status, code
):
    mock.routes["/ports"] = status, {"NeutronError": {"type": "PolicyNotAuthorized"}}
    assert refusal(cloud.network(user_token="theirs").create_port, NEW) is code
    assert [(seen.headers["X-Auth-Token"], seen.body) for seen in mock.seen] == [
        ("theirs", {"port": {"network_id": "n", "project_id": "t"}})
    ]


def test_the_ports_that_have_changed_are_told_by_their_own_time(mock, cloud):
    times = {"old": "2027-01-01T09:59:59Z", "new": "2027-01-01T10:00:00Z"}
    ports = [port_body(name) | {"updated_at": time} for name, time in times.items()]
    mock.routes["/ports"] = 200, {"ports": ports}
    found = cloud.network().changed_since("vm", datetime.datetime(2027, 1, 1, 10))
    assert [port.id for port in found] == ["new"]


def test_a_new_port_that_is_deleted_before_its_guarantee_is_read_is_not_used(mock, cloud):
    body = port_body("p") | {"qos_network_policy_id": "q"}
    mock.routes["/ports"] = 200, {"port": body, "ports": []}
    assert refusal(cloud.network(user_token="theirs").create_port, NEW) is Code.CONCURRENT_UPDATE


@pytest.mark.parametrize(
    ("policy", "tokens"), [(None, ["theirs"]), ("q", ["theirs", "service-token-1"])]
)
def test_a_members_new_port_is_read_again_only_if_its_network_has_a_policy(
    mock, cloud, policy, tokens
):
    body = port_body("p") | {"qos_network_policy_id": policy}
    mock.routes["/ports"] = 200, {"port": body, "ports": [body]}
    cloud.network(user_token="theirs").create_port(NEW)
    assert [seen.headers["X-Auth-Token"] for seen in mock.seen] == tokens
