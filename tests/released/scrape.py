"""Run port-conductor in this process, give it work, and print its metrics' types and labels."""

import json
import os
import re
import signal
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import entry_points
from pathlib import Path

import oslo_messaging
from oslo_config import cfg
from prometheus_client.parser import text_string_to_metric_families

from orchestrator.api import Client
from tests.fleet.rig import answer, answering
from tests.lifecycle.rig import eventually, outcome

CONFIG = """
[DEFAULT]
transport_url = fake:///
log_file = {directory}/log
[database]
connection = sqlite:///{directory}/ledger
[monitoring]
port = 0
[oslo_messaging_notifications]
driver = log
"""


def scrape(log, transport):
    try:
        eventually(lambda: "is serving" in log.read_text())
        client = Client.over(transport, "t")
        client.abandon("nobody")
        outcome(client.reschedule, "nobody")
        port = re.search(r"127\.0\.0\.1 port (\d+)", log.read_text())[1]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def with_novas_answer():
            text = direct.open(f"http://127.0.0.1:{port}/metrics").read().decode()
            return "port_orchestrator_stage" in text and text

        return eventually(with_novas_answer)
    finally:
        os.kill(os.getpid(), signal.SIGTERM)


def main(directory):
    (config := directory / "conf").write_text(CONFIG.format(directory=directory))
    (log := directory / "log").touch()
    serve = entry_points(group="console_scripts")["port-conductor"].load()
    transport = oslo_messaging.get_rpc_transport(cfg.ConfigOpts(), "fake:///")
    with answering(transport, answer()), ThreadPoolExecutor() as pool:
        text = pool.submit(scrape, log, transport)
        serve([f"--config-file={config}"])
    metrics = {
        each.name: {"type": each.type, "labels": sorted(each.samples[0].labels)}
        for each in text_string_to_metric_families(text.result())
        if each.samples and not each.name.endswith("_created")
    }
    print(json.dumps(metrics))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
