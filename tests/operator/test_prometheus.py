"""The dashboard and the alerts, against what a real Prometheus scrapes from a real worker."""

import json
import re

import pytest

from flows.model.errors import Code, Fault, PortError
from orchestrator.cli import audit
from orchestrator.cli.main import Portctl
from orchestrator.monitoring.status.messages import Account
from tests.doubles import Sub
from tests.fleet import prometheus
from tests.fleet.rig import answer, conductor, tell
from tests.operator.test_monitoring import serve  # noqa: F401

DASHBOARD = json.loads((prometheus.ROOT / "etc/grafana/dashboard.json").read_text())


@pytest.fixture
def publish_audit(config, monkeypatch, capsys):
    """It runs without the bus, on the worker's ledger."""
    monkeypatch.setattr(audit, "SETTLE_SECONDS", 0)
    (alone := config.with_name("alone.conf")).touch()

    def run():
        code = Portctl().run(["--config-file", str(alone), "publish-audit", "-f", "json"])
        rows = json.loads(capsys.readouterr().out or "[]")
        return code, {row["kind"]: row["findings"] for row in rows if row["findings"]}

    return run


def test_the_last_audit_that_succeeded_is_a_metric(serve, estate, publish_audit):  # noqa: F811
    served = serve("[monitoring]\nport = 0\n")
    assert not [key for key in served.metrics() if key[0].startswith("audit")]
    assert publish_audit() == (0, {})
    assert served.metrics()["audit_findings", "STALE_BINDING"] == 0
    estate.add_binding(estate.boot("a1", estate.plain())[1], "a2")
    assert publish_audit() == (0, {"STALE_BINDING": 1})
    estate.refuse("GET", times=1000)
    assert publish_audit() == (3, {})
    assert served.metrics()["audit_findings", "STALE_BINDING"] == 1


def make_trouble(served, estate, tight):
    estate.add_port(estate.project, tight, host="a1")
    with pytest.raises(PortError):
        served.allocate("db", resources={"VCPU": 1000})
    served.allocate("undecided")
    served.client.question("undecided", "its row is missing")
    estate.after("create_port", lambda _: 1 / 0)
    with pytest.raises(PortError):
        served.allocate("defect")
    served.allocate()
    estate.refuse("delete_port", Code.REJECTED, times=1000)
    served.client.release("web")
    served.client.pause_cleanup()
    served.pinged.answer = answer(conductor("ctl2", None))
    tell(served.client, "fallback", reason="unavailable", servers=2)
    served.client.report_audit({"ORPHAN_PORT": 1})
    served.worker.fleet.note_account(Account(error=Fault(code="CREDENTIALS_REFUSED", message="")))


@prometheus.needs("prometheus")
def test_the_alerts_fire_and_every_query_of_the_dashboard_has_data(
    serve,  # noqa: F811
    estate,
    tmp_path,
    monkeypatch,
):
    monkeypatch.setattr("orchestrator.monitoring.metrics.ADDRESS_SECONDS", 0)
    monkeypatch.setattr("orchestrator.service.NOVA_SECONDS", 0.5)
    served = serve("[monitoring]\nport = 0\n", answer())
    tight = estate.routed(a=[Sub("10.8.0.0/24", size=1)], b=["10.9.0.0/24"], name='pub"lic')
    with prometheus.scraping(served.port, tmp_path) as server:
        server.until(lambda: server.query("port_orchestrator_debts"))
        assert [name for name, rule in prometheus.RULES.items() if server.query(rule["expr"])] == []
        make_trouble(served, estate, tight)

        named = {
            "SegmentFilling": {"network_name": 'pub"lic', "physical_network": "rack-a"},
            "DebtStays": {},
            "CleanupPaused": {},
            "ServersUndecided": {},
            "FallbacksRising": {"reason": "unavailable"},
            "Defect": {"kind": "allocate"},
            "StockConductor": {"host": "ctl2", "cell": "cell1"},
            "AccountRefused": {"worker": served.worker.runner.worker},
            "AuditFindings": {"kind": "ORPHAN_PORT"},
        }
        for name, labels in named.items():
            [alert] = server.until(lambda name=name: server.alerts(name))
            assert labels.items() <= alert.items()

        server.until(lambda: server.query("rate(port_orchestrator_step_seconds_count[5m])"))
        variable = DASHBOARD["templating"]["list"][1]["query"]
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable).groups()
        [job] = {each[label] for each in server.query(metric)}
        for target in (each for panel in DASHBOARD["panels"] for each in panel["targets"]):
            query = target["expr"].replace("$job", job).replace("$__rate_interval", "5m")
            series, legend = server.query(query), re.findall(r"{{(\w+)}}", target["legendFormat"])
            assert series and all(set(legend) <= each.keys() for each in series), query
