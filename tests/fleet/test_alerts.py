"""Each alert fires for its cause and not before, by promtool, and links to its runbook."""

import re
import subprocess

import pytest
import yaml

from tests.fleet.prometheus import ALERTS, ROOT, RULES, needs

RACK = {"network_name": "public", "physical_network": "rack-a"}

# The series, with a value for each minute; the last minute of silence; the first of the alert.
CASES = {
    "SegmentFilling": ({"free_addresses": "10 9x9", "pool_addresses": "100x9"}, RACK, 5, 6),
    "DebtStays": ({"debts": "1x20 0 2x40"}, {}, 51, 52),
    "CleanupPaused": ({"cleanup_paused": "0 1x9"}, {}, 5, 6),
    "ServersUndecided": ({"undecided_servers": "0 1x40"}, {}, 30, 31),
    "FallbacksRising": ({"fallbacks_total": "7x20 8x5"}, {"reason": "unavailable"}, 20, 21),
    "Defect": ({"operations_total": "0x20 1x5"}, {"kind": "bind", "result": "INTERNAL"}, 20, 21),
    "StockConductor": ({"stock_conductor": "0 1x40"}, {"host": "ctl2", "cell": "cell1"}, 30, 31),
    "AccountRefused": ({"account_refused": "0 1x9"}, {"worker": "ctl1:7"}, 2, 3),
    "SourceDown": ({"source_up": "1 0x9"}, {"source": "neutron"}, 5, 6),
    "NoWorker": ({"source_up": "1 1 stale"}, {}, 3, 4),
    "AuditFindings": ({"audit_findings": "0 0 3"}, {"kind": "ORPHAN_PORT"}, 1, 2),
    "AuditOld": ({"audit_timestamp_seconds": "0x200"}, {}, 180, 181),
}
HARMLESS = {
    "FallbacksRising": ({"fallbacks_total": "0+5x30"}, {"reason": "stage"}),
    "Defect": ({"operations_total": "0+5x30"}, {"kind": "bind", "result": "NO_VALID_HOST"}),
    "SegmentFilling": ({"free_addresses": "0x30", "pool_addresses": "0x30"}, RACK),
}


def scene(name, series, labels, *expectations):
    """Two workers report the series. Each expectation is a minute and the alerts' labels."""
    rule = RULES[name]

    def alert(labels):
        said = re.sub(
            r"{{ \$labels\.(\w+) }}",
            lambda m: labels[m[1]],
            yaml.dump(rule["annotations"], width=999),
        )
        return {"exp_labels": labels | rule["labels"], "exp_annotations": yaml.safe_load(said)}

    pairs = "".join(f',{key}="{value}"' for key, value in labels.items())
    return {
        "interval": "1m",
        "input_series": [
            {
                "series": f'port_orchestrator_{metric}{{instance="{worker}"{pairs}}}',
                "values": values,
            }
            for metric, values in series.items()
            for worker in ("w1", "w2")
        ],
        "alert_rule_test": [
            {"eval_time": f"{at}m", "alertname": rule["alert"], "exp_alerts": [*map(alert, firing)]}
            for at, firing in expectations
        ],
    }


@needs("promtool")
def test_each_alert_fires_once_for_the_cloud_when_its_time_has_come(tmp_path):
    assert CASES.keys() == RULES.keys()
    tests = [scene(name, *case, (30, [])) for name, case in HARMLESS.items()]
    for name, (series, labels, quiet, firing) in CASES.items():
        each_worker = [labels | {"instance": worker} for worker in ("w1", "w2")]
        alerts = each_worker if name == "SourceDown" else [labels]
        tests.append(scene(name, series, labels, (quiet, []), (firing, alerts)))
    (path := tmp_path / "tests.yml").write_text(
        yaml.dump({"rule_files": [str(ALERTS)], "tests": tests})
    )
    ran = subprocess.run(["promtool", "test", "rules", path], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_each_alert_links_to_its_runbook(rule):
    page, _, anchor = rule["annotations"]["runbook_url"].partition(".html#")
    assert anchor == rule["alert"].lower()
    assert f"\n{rule['alert']}\n===" in (ROOT / f"doc/source/{page}.rst").read_text()
