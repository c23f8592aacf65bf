"""Time of an allocate on real Neutron and Placement, beside the four calls that it must make."""

import contextlib
import functools
import statistics
import uuid
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from unittest import mock

import requests

from benchmarks.engine import bus, report, rig
from benchmarks.engine.measure import Options, interleave, milliseconds, ratios, spread
from orchestrator.conductor.worker import Worker
from orchestrator.rpc.client import Client
from orchestrator.sandbox import seed
from orchestrator.sandbox.cloud import Sandbox

LIMIT = 1.15


class Script:
    """Candidates, claim, create, bind: on one kept-alive connection, and with no checks."""

    def __init__(self, cloud: Sandbox) -> None:
        self.times: dict[str, list[float]] = defaultdict(list)
        self._project = cloud.project_id
        self._placement, self._ports = (
            cloud.layout.url("placement"),
            cloud.layout.url("neutron") + "/v2.0/ports",
        )
        self._hosts = {each["uuid"]: each["name"] for each in cloud.providers()}
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.headers["X-Auth-Token"] = str(cloud.session.get_token())
        self.session.headers["OpenStack-API-Version"] = "placement 1.39"

    def _call(self, name: str, method: str, url: str, body: object = None) -> Any:
        reply = self.session.request(method, url, json=body)
        reply.raise_for_status()
        self.times[name].append(reply.elapsed.total_seconds() * 1000)
        return reply.json() if reply.content else None

    def allocate(self, network_id: str) -> Callable[[], None]:
        """Returns what undoes it."""
        server = str(uuid.uuid4())
        query = f"{self._placement}/allocation_candidates?resources=VCPU:1,MEMORY_MB:64"
        held = self._call("candidates", "GET", query)["allocation_requests"][0]["allocations"]
        claim = f"{self._placement}/allocations/{server}"
        owner = {"project_id": self._project, "user_id": self._project, "consumer_type": "SCRIPT"}
        self._call(
            "claim", "PUT", claim, {"allocations": held, "consumer_generation": None, **owner}
        )
        new = {"network_id": network_id, "project_id": self._project}
        port = self._call("create", "POST", self._ports, {"port": new})["port"]
        url, host = f"{self._ports}/{port['id']}", self._hosts[next(iter(held))]
        change = {"binding:host_id": host, "device_id": server, "device_owner": "compute:script"}
        port = self._call("bind", "PUT", url, {"port": change})["port"]
        if port["binding:vif_type"] in ("unbound", "binding_failed") or not port["fixed_ips"]:
            raise RuntimeError("the script did not bind its port")

        def undo() -> None:
            for each in (url, claim):
                self.session.delete(each).raise_for_status()

        return undo


def _ours(client: Client, project: str, network_id: str) -> Callable[[], object]:
    server = client.allocate(rig.request(project, network_id)).server
    return lambda: client.release(server)


def _sample(allocate: Callable[[], Callable[[], object]]) -> tuple[float, int]:
    """Milliseconds and HTTP calls. The clean-up keeps the cloud the same, and is not measured."""
    undo, calls, send = [], [], requests.Session.send

    def counted(*args: Any, **kwargs: Any) -> requests.Response:
        calls.append(None)
        return send(*args, **kwargs)

    with mock.patch.object(requests.Session, "send", counted):
        taken = milliseconds(lambda: undo.append(allocate()))
    undo[0]()
    return taken, len(calls)


def run(options: Options) -> bool:
    with contextlib.ExitStack() as stack:
        cloud = stack.enter_context(Sandbox())
        project = cloud.project_id
        racks = {"rack-a": ["10.1.0.0/24"], "rack-b": ["10.2.0.0/24"]}
        networks = {
            "plain": seed.network(cloud, "plain", "10.0.0.0/24", project_id=project).id,
            "routed": seed.routed_network(cloud, "routed", racks, project_id=project).id,
        }
        database = stack.enter_context(rig.ledger())
        worker = Worker.from_conf(rig.configuration(str(cloud.config_file)), database)
        worker.start()
        stack.callback(worker.stop)
        client = stack.enter_context(bus.serving(rig.endpoint_of(worker, database), rig.CALLER))
        script = Script(cloud)
        stack.callback(script.session.close)
        rows, found = [], {}
        for name, network in networks.items():
            sides = {
                "ours": functools.partial(_ours, client, project, network),
                "bare": functools.partial(script.allocate, network),
            }
            samples = interleave(
                {side: functools.partial(_sample, action) for side, action in sides.items()},
                options.rounds(60),
                warm_up=2,
            )
            ours, bare = ([taken for taken, _ in samples[side]] for side in sides)
            found[name] = statistics.median(ratios(ours, bare))
            rows.append(
                (
                    name,
                    spread(ours, 0),
                    spread(bare, 0),
                    spread(ratios(ours, bare), 2),
                    f"{sum(ours) / sum(bare):.2f}",
                    f"{statistics.mean(calls for _, calls in samples['ours']):.1f}",
                )
            )
    report.table(("network", "ours, ms", "bare, ms", "ratio", "of the sums", "our calls"), rows)
    print(
        "bare calls, ms:", ", ".join(f"{key} {spread(ms, 0)}" for key, ms in script.times.items())
    )
    return report.verdicts(*((f"the {key} ratio", ratio, LIMIT) for key, ratio in found.items()))
