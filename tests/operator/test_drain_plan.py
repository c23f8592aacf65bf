import subprocess

import pytest

from flows.model import Nic, Request, markers
from orchestrator.rpc.client import Client


def test_a_routed_address_keeps_a_server_in_its_rack(estate, portctl):
    estate.boot("a1", estate.plain(), name="db")
    _, port = estate.boot("a1", estate.routed(), name="web")
    ran = portctl("drain-plan", "a1")
    assert (ran.status, ran.column("targets")) == (0, [["a2", "b1", "b2"], ["a2"]])
    estate.disabled.add("a2")
    ran = portctl("drain-plan", "a1")
    db, web = ran.rows
    assert (ran.status, db["movable"], web["movable"], estate.writes) == (1, True, False, [])
    assert (web["port"], web["reason"], web["fix"]) == (port, "SEGMENT_PINNED", "enable a2")


def test_a_vlan_that_reaches_no_other_host(estate, portctl):
    estate.add_host("c1", "rack-c")
    estate.boot("c1", estate.plain(physnet="rack-c"))
    portctl("drain-plan", "c1").only(reason="SEGMENT_UNREACHABLE", fix="add a host to rack-c")


def test_capacity_is_counted_for_the_whole_batch(estate, portctl):
    network = estate.routed()
    estate.boot("a2", resources={"VCPU": 20})
    for _ in range(3):
        estate.boot("a1", network, resources={"VCPU": 20})
    ran = portctl("drain-plan", "a1")
    assert ran.column("targets") == [["a2"]] * 3
    [blocked] = [row for row in ran.rows if not row["movable"]]
    assert (blocked["reason"], blocked["fix"]) == ("NO_CAPACITY", "make room for VCPU on a2")


def test_bandwidth_is_counted_for_the_whole_batch_on_the_ports_own_segment(estate, portctl):
    network = estate.routed(qos_policy_id=estate.add_policy(4_000_000))
    for host in ("b1", "b1", "b2"):
        estate.boot(host, network)
    ran = portctl("drain-plan", "b1")
    assert sorted(ran.column("movable")) == [False, True]
    assert "NET_BW_EGR_KILOBIT_PER_SEC on b2" in ran.out


def test_a_server_with_one_way_out_is_not_crowded_out(estate, portctl):
    estate.boot("a1", estate.plain(), resources={"VCPU": 32}, name="free")
    estate.boot("a1", estate.routed(), resources={"VCPU": 30}, name="pinned")
    for host, used in {"a2": 20, "b1": 30, "b2": 64}.items():
        estate.boot(host, resources={"VCPU": used})
    assert portctl("drain-plan", "a1").column("target") == ["b1", "a2"]


def test_servers_are_packed_when_spreading_would_strand_one(estate, portctl):
    for size in (20, 15, 15):
        estate.boot("a1", resources={"VCPU": size})
    for host, free in {"a2": 30, "b1": 20}.items():
        estate.boot(host, resources={"VCPU": 64 - free})
    ran = portctl("drain-plan", "a1", "--without", "b2")
    assert (ran.status, sorted(ran.column("target"))) == (0, ["a2", "a2", "b1"])


def test_a_stale_binding_rules_its_host_out(estate, portctl):
    _, port = estate.boot("a1", estate.plain())
    estate.add_binding(port, "b1")
    row = portctl("drain-plan", "a1").only(targets=["a2", "b2"], reason="STALE_BINDING", port=port)
    assert row["movable"] and row["fix"].endswith("to allow b1")


def test_a_pinned_zone_and_a_busy_server(estate, portctl):
    estate.zones = {"a1": "east", "b2": "east"}
    estate.boot("a1", name="1", pinned_zone="east")
    estate.boot("a1", name="2", state="resized")
    ran = portctl("drain-plan", "a1")
    assert (ran.column("targets"), ran.column("reason")) == ([["b2"], []], [None, "SERVER_BUSY"])


@pytest.mark.parametrize(
    "policy, rules, hosts, targets",
    [
        ("anti-affinity", {}, "a1 a2 b1", ["b2"]),
        ("anti-affinity", {}, "a1 a2 b1 b2", [None]),
        ("anti-affinity", {"max_server_per_host": 2}, "a1 a1 a2 a2 b1 b1 b2", ["b2", None]),
        ("affinity", {}, "a1 a1", [None, None]),
        ("affinity", {}, "a1 b1", ["b1"]),
        ("soft-anti-affinity", {}, "a1 a2 b1 b2", ["a2"]),
    ],
)
def test_server_groups_hold_for_the_whole_batch(estate, portctl, policy, rules, hosts, targets):
    for _ in range(estate.page_size):
        estate.add_server_group("affinity", [])
    estate.add_server_group(policy, [estate.boot(host)[0] for host in hosts.split()], **rules)
    ran = portctl("drain-plan", "a1")
    assert sorted(ran.column("target"), key=lambda host: host is None) == targets
    assert ran.column("reason").count("SERVER_GROUP") == targets.count(None)


def test_other_callers_servers_must_leave_too(estate, portctl, conductor):
    nics = (Nic(network_id=estate.routed().id),)
    request = Request(
        server="pod", project_id=estate.project, nics=nics, hosts=("a1",), resources={"VCPU": 40}
    )
    Client(conductor.send, "k8s").allocate(request)
    assert estate.allocation(markers.consumer("pod")).providers
    portctl("drain-plan", "a1").only(server="pod", target="a2")
    estate.boot("a2", resources={"VCPU": 40})
    portctl("drain-plan", "a1").only(server="pod", reason="NO_CAPACITY")


def test_an_empty_host_is_drained(estate, portctl):
    ran = portctl("drain-plan", "a1")
    assert (ran.status, ran.rows) == (0, [])


def test_hosts_that_are_emptied_together_take_none_of_each_others_servers(estate, portctl):
    network = estate.plain()
    for host in ("a1", "b1"):
        estate.boot(host, network, resources={"VCPU": 40})
    ran = portctl("drain-plan", "--without", "b2", "a1", "b1")
    assert (ran.column("host"), ran.column("targets")) == (["a1", "b1"], [["a2"], ["a2"]])
    assert (ran.status, sorted(ran.column("movable"))) == (1, [False, True])


def test_a_segment_stands_for_its_hosts(estate, portctl):
    network, _namesake = estate.routed(), estate.routed()
    estate.boot("a1", estate.plain())
    estate.boot("a2", network)
    estate.boot("b1", network)
    for segment in ("rack-a", network.segments[0].id.upper()):
        ran = portctl("drain-plan", "--segment", segment)
        assert (ran.column("host"), ran.column("targets")) == (["a1", "a2"], [["b1", "b2"], []])
        assert ran.column("reason") == [None, "SEGMENT_PINNED"]


def test_a_host_whose_agent_is_gone_is_no_target(estate, portctl):
    estate.boot("a1", estate.plain(), name="overlay")
    estate.boot("a1", estate.routed(), name="routed")
    estate.boot("a1", estate.plain(physnet="rack-a"), name="vlan")
    estate.agentless.add("b1")
    assert portctl("drain-plan", "a1").column("targets") == [["a2", "b2"], ["a2"], ["a2"]]
    estate.agentless.add("a2")
    ran = portctl("drain-plan", "a1")
    assert ran.column("targets") == [["b2"], [], []]
    assert "start the network agent on a2 if it is in rack-a" in ran.rows[1]["fix"]


def test_a_host_whose_segment_mapping_was_dropped_is_no_target(estate, portctl):
    estate.boot("a1", estate.plain(), name="overlay")
    estate.boot("a1", estate.routed(), name="routed")
    estate.with_sriov |= {"a2", "b1", "b2"}
    estate.unaggregated |= {"a2", "b1"}
    ran = portctl("drain-plan", "a1")
    assert ran.column("targets") == [["a2", "b1", "b2"], []]
    assert "map a2 to rack-a again" in ran.rows[1]["fix"]
    assert portctl("drain", "a1", "--readdress").rows[1]["new_host"] == "b2"


def test_with_no_agents_at_all_the_aggregates_give_the_rack(estate, portctl):
    estate.boot("a1", estate.plain(), name="overlay")
    estate.boot("a1", estate.routed(), name="routed")
    estate.agentless.update(estate.state.hosts)
    assert portctl("drain-plan", "a1").column("targets") == [["a2", "b1", "b2"], ["a2"]]
    assert portctl("drain-plan", "--segment", "rack-a").column("targets") == [["b1", "b2"], []]


PCI, TPM = {"pci_passthrough:alias": "gpu:1"}, {"hw:tpm_version": "2.0"}


@pytest.mark.parametrize(
    ("state", "specs", "down", "method", "fix"),
    [
        ("active", {}, False, "live", None),
        ("paused", {}, False, "live", None),
        ("stopped", {}, False, "cold", None),
        ("suspended", {}, False, None, "resume it"),
        ("active", PCI, False, "cold", None),
        ("paused", PCI, False, None, "unpause it"),
        ("active", {"hw:mem_encryption": "False"}, False, "live", None),
        ("active", {"accel:device_profile": "fpga"}, False, None, "has an accelerator"),
        ("error", {}, False, None, "hard reboot"),
        ("error", {}, True, "evacuate", None),
        ("paused", {}, True, None, "start nova-compute on a1"),
        ("active", TPM, False, None, "only its owner can unlock"),
        ("active", TPM | {"hw:tpm_secret_security": "deployment"}, False, "cold", None),
        ("active", TPM, True, None, "has a virtual TPM"),
    ],
)
def test_each_server_moves_in_a_way_that_nova_allows(
    estate, portctl, state, specs, down, method, fix
):
    [server] = estate.boot("a1", state=state, powered_on=state != "stopped")
    estate.sizes[server] = {"extra_specs": specs}
    estate.down = {"a1"} if down else set()
    row = portctl("drain-plan", "a1").only(method=method, movable=bool(method))
    assert bool(row["command"]) == bool(method)
    assert fix in row["fix"] if fix else row["fix"] is None


def test_the_commands_are_printed_under_the_table(estate, portctl):
    [live], [paused], [cold] = (
        estate.boot("a1", name=name, state=state)
        for name, state in zip("123", ("active", "paused", "stopped"), strict=True)
    )
    [lost] = estate.boot("a2")
    estate.down.add("a2")
    estate.disabled.add("a2")
    words = ["drain-plan", "a1", "a2", "--without", "b2", "--os-cloud", "mine"]
    ran = portctl(*words, format="table")
    server = "openstack --os-cloud mine --os-compute-api-version 2.56 server"
    assert ran.out.partition("\n\n")[2].splitlines() == [
        "openstack --os-cloud mine compute service set --disable a1 nova-compute",
        f"{server} migrate --live-migration --host=b1 --wait {live}",
        f"{server} migrate --live-migration --host=b1 {paused}",
        f"{server} migrate --host=b1 --wait {cold} && {server} resize confirm {cold}",
        f"# When a2 is powered off: {server} evacuate --host=b1 {lost}",
    ]
    assert "Power off a2 before you evacuate" in ran.err and estate.writes == []


def test_a_shell_reads_each_name_in_a_command_as_one_word(estate, portctl):
    target = "-x $(echo no); `echo no` 'q\" *"
    estate.add_host(target, "rack-c")
    [server] = estate.boot("a1", name="$(echo no)")
    without = [f"--without={host}" for host in ("a2", "b1", "b2")]
    command = portctl("drain-plan", "a1", *without, "-c", "command", format="value").out
    script = 'openstack() { printf "%s\\n" "$@"; }\n' + command
    words = subprocess.run(["sh"], input=script, capture_output=True, text=True, check=True).stdout
    assert words.splitlines()[-3:] == [f"--host={target}", "--wait", server]


@pytest.mark.parametrize("caller", ["portctl", "k8s"])
def test_only_its_own_caller_can_move_a_server(estate, portctl, conductor, config, caller):
    nics = (Nic(network_id=estate.routed().id),)
    request = Request(server="pod", project_id=estate.project, nics=nics, hosts=("a1",))
    Client(conductor.send, caller).allocate(request)
    command = f"portctl move --host=a2 pod --config-file {config}" if caller == "portctl" else None
    portctl("drain-plan", "a1").only(method="caller", command=command)
