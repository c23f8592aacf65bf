"""A real Prometheus on loopback, and the files in etc/ that are written for it."""

import contextlib
import http.client
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
ALERTS = ROOT / "etc/prometheus/alerts.yml"
RULES = {
    rule["alert"].removeprefix("PortOrchestrator"): rule
    for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
}
PATIENCE = 120  # Only so that a hang ends.


def needs(program):
    """Skip the test if the program is not installed, except in CI."""
    missing = not (shutil.which(program) or os.environ.get("CI"))
    return pytest.mark.skipif(missing, reason=f"{program} is not installed")


class Prometheus:
    def __init__(self, process, log):
        self._process, self._log = process, log
        listening = r'msg="Listening on" address=127\.0\.0\.1:(\d+)'
        self.until(lambda: "ready to receive" in log.read_text())
        self._port = int(self.until(lambda: re.search(listening, log.read_text()))[1])

    def until(self, check):
        give_up = time.monotonic() + PATIENCE
        while not (found := check()):
            assert self._process.poll() is None, self._log.read_text()
            assert time.monotonic() < give_up
            time.sleep(0.2)
        return found

    def query(self, expression):
        """The labels of each series in the result."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request("GET", f"/api/v1/query?{urlencode({'query': expression})}")
            reply = json.load(connection.getresponse())
        assert reply["status"] == "success", reply
        return [each["metric"] for each in reply["data"]["result"]]

    def alerts(self, name):
        """The alerts of this name that are firing."""
        return self.query(f'ALERTS{{alertname="PortOrchestrator{name}", alertstate="firing"}}')


@contextlib.contextmanager
def scraping(port, directory):
    """Scrape the worker at this port as job `ports`. The alerts fire without their usual wait."""
    rules = [{key: value for key, value in each.items() if key != "for"} for each in RULES.values()]
    (directory / "rules.yml").write_text(yaml.dump({"groups": [{"name": "all", "rules": rules}]}))
    target = {"job_name": "ports", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [target],
    }
    (directory / "prometheus.yml").write_text(yaml.dump(config))
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command.append("--web.listen-address=127.0.0.1:0")
    with (
        open(log := directory / "prometheus.log", "w") as output,
        subprocess.Popen(command, cwd=directory, stdout=output, stderr=output) as process,
    ):
        try:
            yield Prometheus(process, log)
        finally:
            process.kill()
