"""The drop-ins against the installed Nova's code. These are skipped where Nova is not installed."""

import importlib
import json
import multiprocessing
import os
import traceback
from concurrent.futures import ProcessPoolExecutor

import pytest

from flows.model import Constraints
from flows.model.resources import Net, RequestGroup
from tests.nova.samples import PCI_REQUEST, SRIOV_PORT, hand_off, port

pytest.importorskip("nova")


def run_probe(name, *args):
    """Returns JSON, because unpickling an object of Nova's would import Nova into pytest."""
    os.environ["OS_NOVA_DISABLE_EVENTLET_PATCHING"] = "true"
    module, _, name = name.rpartition(".")
    try:
        found = getattr(importlib.import_module(f"tests.nova.{module or 'probes'}"), name)
        return json.dumps(found(*args))
    except Exception:
        raise AssertionError(traceback.format_exc()) from None


@pytest.fixture(scope="module")
def probe():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda *call: json.loads(pool.submit(run_probe, *call).result())


def test_the_tested_nova_passes_the_check_and_gets_our_manager(probe):
    assert probe("differences") == []
    assert probe("start_conductor") == ["orchestrator.nova.conductor.manager", []]


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ("nova.conductor.manager.ComputeTaskManager._cold_migrate", "_cold_migrate takes (some"),
        ("nova.compute.manager.ComputeManager._build_resources", "'Failed to allocate the netw"),
        ("nova.scheduler.utils.populate_retry", "populate_retry no longer uses 'num_attempts'"),
    ],
)
def test_a_changed_nova_runs_its_own_manager_and_the_log_names_the_change(probe, changed, said):
    module, (warning,) = probe("start_conductor", changed)
    assert module == "nova.conductor.manager" and said in warning


def test_every_override_is_checked_at_start(probe):
    overrides = probe("overrides")
    assert "nova.compute.manager:ComputeManager._attach_interface" in overrides
    assert [path for path, checked in overrides.items() if not checked] == []


def test_a_buried_server_keeps_every_field_of_its_block_devices(probe):
    assert probe("block_device_fields_to_store") == [
        {"device_name": None, "boot_index": 0, "source_type": "image"}
    ]


def test_nova_can_report_an_error_that_the_sweep_made(probe):
    assert probe("report_of_an_error_that_was_never_raised") == ["It failed.", True]


def test_only_the_schedulers_copy_of_the_spec_gets_the_constraints(probe):
    constraints = Constraints(
        member_of=(("rack-a", "rack-b"), ("rack-a",)),
        excluded_hosts=("b2",),
        groups=(RequestGroup(id="g", resources={"NET_BW_EGR_KILOBIT_PER_SEC": 5}),),
    )
    assert probe("spec_for_the_scheduler", constraints, ["a1"]) == {
        "original": ["source"],
        "ignored": ["a1", "b2", "source"],
        "aggregates": ["rack-a,rack-b", "rack-a"],
        "groups": {"g": {"NET_BW_EGR_KILOBIT_PER_SEC": 5}},
    }


def test_the_info_cache_preserves_the_users_ports_and_no_others(probe):
    given = hand_off(
        ports=(port("ours"), port("users", owned=False)),
        networks=(Net(id="n", name="net", project_id="p"),),
    )
    assert probe("ownership_after_the_info_cache", given) == {"ours": True, "users": False}
    forgotten = hand_off(ports=(port("ours"), port("users")), networks=given.networks)
    owned = probe("ownership_after_the_info_cache", forgotten, ["users"])
    assert owned == {"ours": True, "users": False}


@pytest.mark.parametrize(
    "nics",
    [
        [],
        [{"network_id": "auto"}],
        [
            {"network_id": "n", "address": "10.0.0.7", "tag": "first"},
            {"port_id": SRIOV_PORT, "pci_request_id": PCI_REQUEST},
        ],
    ],
)
def test_a_reschedule_that_takes_stocks_path_asks_for_the_same_nics(probe, nics):
    assert probe("nics_after_a_round_trip", *nics) == nics


def test_a_remote_managed_port_needs_a_host_that_supports_it(probe):
    remote = Constraints(vnic_types=("normal", "remote-managed"))
    assert probe("required_traits", remote) == [["COMPUTE_REMOTE_MANAGED_PORTS"], []]
    assert probe("required_traits", Constraints(vnic_types=("normal",))) == [[], []]


def test_a_second_scheduling_keeps_the_physical_networks_for_numa(probe):
    given = hand_off(networks=(Net(id="n", project_id="p", physical_network="fabric"),))
    assert probe("physical_networks_of_a_second_scheduling", given) == ["fabric"]


IN_RACK_A = Constraints(member_of=(("rack-a",),), reason="it needs network n")
BY_NAME = Constraints(excluded_hosts=("b1",), suitable_hosts=("a1", "a2"), reason=IN_RACK_A.reason)
NOVAS_FAULT, OUR_FAULT = "No valid host was found.", "No valid host was found: it needs network n."


@pytest.mark.parametrize(
    ("checked", "free", "moving", "bare_metal", "outcome"),
    [
        pytest.param(BY_NAME, ["b1", "a2"], False, False, "a2", id="partial-aggregate"),
        pytest.param(BY_NAME, ["b1", "a2"], True, False, "a2", id="partial-aggregate-in-a-move"),
        pytest.param(BY_NAME, ["b1"], False, True, "b1", id="bare-metal"),
        pytest.param(BY_NAME, [], False, False, NOVAS_FAULT, id="flavor-fits-nowhere"),
        pytest.param(BY_NAME, ["b1"], False, False, OUR_FAULT, id="only-the-wrong-rack"),
        pytest.param(BY_NAME, ["c1"], False, False, "c1", id="boot-tries-a-host-with-no-agent"),
        pytest.param(BY_NAME, ["c1"], True, False, OUR_FAULT, id="move-does-not"),
        pytest.param(None, ["a2"], False, False, "a2", id="boot-while-neutron-is-away"),
        pytest.param(None, ["b1"], True, False, OUR_FAULT, id="move-while-neutron-is-away"),
    ],
)
def test_when_the_aggregate_leaves_no_host(probe, checked, free, moving, bare_metal, outcome):
    aggregates = {"rack-a": ["a1"]}
    assert probe("schedule", IN_RACK_A, checked, free, aggregates, moving, bare_metal) == outcome


@pytest.mark.parametrize(
    ("bare_metal", "other_host", "placement_answers", "outcome"),
    [
        pytest.param(False, "b1", True, ["b1", False, 1], id="spills"),
        pytest.param(True, "b1", True, ["a1", False, 0], id="bare-metal-stays"),
        pytest.param(False, None, True, ["a1", False, 0], id="no-other-host"),
        pytest.param(False, "b1", False, ["a1", True, 0], id="no-second-claim-beside-the-first"),
    ],
)
def test_a_server_that_does_not_fit_its_cell(
    probe, bare_metal, other_host, placement_answers, outcome
):
    assert probe("spill", hand_off(), bare_metal, other_host, placement_answers) == outcome


def test_f45_a_target_that_cannot_reach_neutron_is_skipped_and_causes_no_error_state(probe):
    raised = "error_of_a_live_migration_check"
    assert probe(raised, "neutronclient/v2_0/client.py") == "MigrationPreCheckError"
    assert probe(raised, "libvirt.py") == "RemoteError"
