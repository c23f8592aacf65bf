"""Allocate through three port-conductors while they, the broker, the database and Neutron fail.

Needs the test cloud to be up. It brings its own project, database and virtual host, and removes
them again. Leaks are counted in Neutron and Placement; the journal gives only the take-over times.
Exits 1 if a promise was broken.
"""

import argparse
import logging
import os
import secrets
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import oslo_messaging
from flows.model import Nic, Request, markers
from flows.model.errors import Code, PortError
from orchestrator.rpc.client import Client
from orchestrator.store.database import Database
from orchestrator.store.journal import Journal
from orchestrator.system import RealSystem
from oslo_config import cfg

import cloud
import seed
from api import Api

KINDS = ("plain", "routed", "qos", "user")
KBPS = 1000
BANDWIDTH = "NET_BW_EGR_KILOBIT_PER_SEC"
TAKE_OVER_SECONDS = 10
STALL_SECONDS = 12
CALL_SECONDS = 150
RABBITMQCTL = "/usr/lib/rabbitmq/bin/rabbitmqctl"
BEGAN = time.monotonic()


def say(text):
    print(f"{time.monotonic() - BEGAN:6.1f} s  {text}", flush=True)


def outcome(call, *args):
    try:
        return call(*args)
    except PortError as error:
        return error


class Workers:
    """Three port-conductors on a database and a virtual host of their own."""

    def __init__(self, name, stack):
        self.log = cloud.ROOT / f"log/{name}.log"
        self.config = cloud.ROOT / f"etc/{name}.conf"
        self.transport_url = cloud.TRANSPORT + name
        sql = ["mariadb", f"--socket={cloud.ROOT}/mysql.sock", "-e"]
        cloud.run(*sql, f"create database {name}")
        stack.callback(cloud.run, *sql, f"drop database {name}")
        cloud.run(RABBITMQCTL, "add_vhost", name)
        stack.callback(cloud.run, RABBITMQCTL, "delete_vhost", name)
        cloud.run(RABBITMQCTL, "set_permissions", "-p", name, "guest", ".*", ".*", ".*")
        database = stack.enter_context(closing(Database(cloud.db(name))))
        database.sync()
        self.journal = Journal(database, RealSystem())
        self.config.write_text(f"""[DEFAULT]
transport_url = {self.transport_url}
[database]
connection = {cloud.db(name)}
[neutron]
auth_type = password
auth_url = {cloud.URL["keystone"]}/v3
username = service
password = {cloud.PASSWORD}
project_name = service
user_domain_id = default
project_domain_id = default
endpoint_override = {cloud.URL["neutron"]}
""")
        stack.callback(self.config.unlink)
        self.processes = []
        stack.callback(self.close)
        for _ in range(3):
            self.start()

    def start(self):
        with open(self.log, "a") as log:
            command = [cloud.BIN / "port-conductor", "--config-file", self.config]
            self.processes.append(subprocess.Popen(command, stdout=log, stderr=log))

    def wait_until_serving(self):
        cloud.until(
            "the workers",
            lambda: all(
                f":{each.pid} is serving" in self.log.read_text() for each in self.processes
            ),
        )

    def operations_of(self, process):
        return [
            each.id
            for each in self.journal.latest(running=True)
            if each.worker.endswith(f":{process.pid}") and each.kind != "settle"
        ]

    def busiest(self):
        with suppress(TimeoutError):
            cloud.until("work", lambda: any(map(self.operations_of, self.processes)), 10)
        return max(self.processes, key=lambda each: len(self.operations_of(each)))

    def replace(self, process):
        code = process.wait(CALL_SECONDS)
        self.processes.remove(process)
        self.start()
        return code

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


class Tenant:
    """A project with its networks, and what Neutron and Placement hold for it."""

    def __init__(self, name, stack):
        self.admin = admin = Api()
        self.id = admin.create("keystone", "/projects", "project", name=name)["id"]
        self._segments, self._policy = [], None
        stack.callback(self.close)
        self._policy = self._create("/qos/policies", "policy", name=name)["id"]
        admin.create(
            "neutron",
            f"/qos/policies/{self._policy}/minimum_bandwidth_rules",
            "minimum_bandwidth_rule",
            min_kbps=KBPS,
        )
        fabric = {"provider:network_type": "vlan", "provider:physical_network": "fabric"}
        self.rack_of = {}
        self.networks = {
            "plain": self._network("10.200.0.0/18"),
            "qos": self._network("10.201.0.0/18", qos_policy_id=self._policy, **fabric),
            "routed": self._routed(("10.202.0.0/18", None), ("10.203.0.0/18", None)),
            "five": self._network("10.204.0.0/29"),
            "five-routed": self._routed(("10.205.0.0/24", 2), ("10.206.0.0/24", 3)),
        }
        self.users_ports = set()

    def _create(self, path, kind, **fields):
        return self.admin.create("neutron", path, kind, project_id=self.id, **fields)

    def _subnet(self, network, cidr, size=None, **fields):
        if size:
            prefix = cidr.rpartition(".")[0]
            fields["allocation_pools"] = [{"start": f"{prefix}.2", "end": f"{prefix}.{1 + size}"}]
        fields |= {"network_id": network, "cidr": cidr, "ip_version": 4, "enable_dhcp": False}
        return self._create("/subnets", "subnet", **fields)["id"]

    def _network(self, cidr, **fields):
        network = self._create("/networks", "network", **fields)["id"]
        self._subnet(network, cidr)
        return network

    def _routed(self, in_a, in_b):
        first = {"provider:network_type": "vlan", "provider:physical_network": "rack-a"}
        network = self._create("/networks", "network", **first)["id"]
        second = {"network_id": network, "network_type": "vlan", "physical_network": "rack-b"}
        self.admin.create("neutron", "/segments", "segment", **second)
        for segment in self.admin("GET", "neutron", f"/segments?network_id={network}")["segments"]:
            rack = segment["physical_network"]
            pool = in_a if rack == "rack-a" else in_b
            self.rack_of[self._subnet(network, *pool, segment_id=segment["id"])] = rack
            self._segments.append(segment["id"])
        return network

    def add_port(self):
        port = self._create("/ports", "port", network_id=self.networks["plain"])["id"]
        self.users_ports.add(port)
        return port

    def set_quota(self, ports):
        self.admin("PUT", "neutron", f"/quotas/{self.id}", {"quota": {"port": ports}})

    def _list(self, kind):
        return self.admin("GET", "neutron", f"/{kind}?project_id={self.id}")[kind.replace("-", "_")]

    def allocations(self):
        """By consumer, the host, provider and amount of each resource class."""
        path = f"/usages?project_id={self.id}"
        if not self.admin("GET", "placement", path)["usages"]:
            return {}
        held = {}
        for provider in seed.providers(self.admin):
            path = f"/resource_providers/{provider['uuid']}/allocations"
            for consumer, each in self.admin("GET", "placement", path)["allocations"].items():
                for name, amount in each["resources"].items():
                    host = provider["name"].partition(":")[0]
                    held.setdefault(consumer, {})[name] = host, provider["uuid"], amount
        return {
            consumer: each
            for consumer, each in held.items()
            if self.admin("GET", "placement", f"/allocations/{consumer}").get("project_id")
            == self.id
        }

    def discrepancies(self, live):
        """How Neutron and Placement differ from these hand-offs, and from nothing else."""
        ports = {port["id"]: port for port in self._list("ports")}
        held = self.allocations()
        found = [f"the user's port {each} is lost" for each in self.users_ports - ports.keys()]
        addresses = Counter(ip["ip_address"] for port in ports.values() for ip in port["fixed_ips"])
        found += [f"{address} is given twice" for address, n in addresses.items() if n > 1]
        for hand_off in live:
            claim = held.pop(markers.consumer(hand_off.server), {})
            wanted = {name: (hand_off.host, n) for name, n in hand_off.request.resources.items()}
            for handed in hand_off.ports:
                port = ports.pop(handed.port.id, None)
                if not (port and self._serves(port, hand_off, claim)):
                    found.append(f"port {handed.port.id} does not serve {hand_off.server}: {port}")
                if handed.port.network_id == self.networks["qos"]:
                    wanted[BANDWIDTH] = hand_off.host, KBPS
            if {name: (host, n) for name, (host, _, n) in claim.items()} != wanted:
                found.append(f"{hand_off.server} holds {claim}, not {wanted}")
        for port in ports.values():
            if port["id"] not in self.users_ports:
                found.append(f"port {port['id']} is leaked")
            elif port["device_id"] or port["device_owner"] or port["binding:host_id"]:
                found.append(f"the user's port {port['id']} is still bound")
        return found + [f"the allocation of {consumer} is leaked" for consumer in held]

    def _serves(self, port, hand_off, claim):
        rack = cloud.RACKS[hand_off.host]
        return (
            (port["device_id"], port["binding:host_id"]) == (hand_off.server, hand_off.host)
            and port["binding:vif_type"] == "ovs"
            and [self.rack_of.get(ip["subnet_id"], rack) for ip in port["fixed_ips"]] == [rack]
            and list(port["binding:profile"].get("allocation", {}).values())
            == ([claim[BANDWIDTH][1]] if BANDWIDTH in claim else [])
        )

    def close(self):
        for consumer in self.allocations():
            self.admin("DELETE", "placement", f"/allocations/{consumer}")
        for kind in ("ports", "networks", "security-groups"):
            paths = [f"/{kind}/{each['id']}" for each in self._list(kind)]
            with ThreadPoolExecutor(4 if kind == "ports" else 1) as pool:
                list(pool.map(lambda path: self.admin("DELETE", "neutron", path), paths))
        if self._policy:
            self.admin("DELETE", "neutron", f"/qos/policies/{self._policy}")
        self.admin("DELETE", "neutron", f"/quotas/{self.id}", raise_exc=False)
        self.admin("DELETE", "keystone", f"/projects/{self.id}")
        cloud.until(
            "the removal of the segments' providers",
            lambda: not any(seed.providers(self.admin, f"?uuid={each}") for each in self._segments),
            30,
        )


class Faults:
    """Each returns once what it broke is running again."""

    def __init__(self, workers, problems):
        self.workers, self.problems = workers, problems
        self.orphans = {"SIGKILL": {}, "SIGSTOP": {}}  # When each operation lost its worker.
        self.plan = [
            self.kill_worker,
            self.restart_neutron,
            self.stall_worker,
            self.restart_database,
            self.kill_worker,
            self.drain_worker,
            self.restart_broker,
            self.kill_worker,
        ]

    def _interrupt(self, number):
        process = self.workers.busiest()
        process.send_signal(number)
        at = time.time()
        orphans = self.workers.operations_of(process)
        self.orphans.get(number.name, {}).update(dict.fromkeys(orphans, at))
        say(f"{number.name} to a worker with {len(orphans)} operations")
        return process, orphans

    def _wait_for_take_over(self, process):
        with suppress(TimeoutError):
            cloud.until("take-over", lambda: not self.workers.operations_of(process), 30, 0.5)

    def kill_worker(self):
        process, _ = self._interrupt(signal.SIGKILL)
        self.workers.replace(process)
        self._wait_for_take_over(process)

    def stall_worker(self):
        process, _ = self._interrupt(signal.SIGSTOP)
        time.sleep(STALL_SECONDS)
        process.send_signal(signal.SIGCONT)

    def drain_worker(self):
        process, running = self._interrupt(signal.SIGTERM)
        code = self.workers.replace(process)
        left = [each for each in map(self.workers.journal.get, running) if each.fence > 1]
        if code or left or self.workers.operations_of(process):
            self.problems.append(f"a drained worker exited with {code}, or left work: {left}")

    def _restart(self, name, ready):
        began = time.monotonic()
        priority = os.getpriority(os.PRIO_PROCESS, cloud.running(name))
        cloud.kill(name)
        time.sleep(1)
        cloud.start(name)
        os.setpriority(os.PRIO_PGRP, cloud.running(name), priority)  # Its own, not this run's.
        ready(name)
        say(f"{name} was killed, and was back after {time.monotonic() - began:.0f} s")

    def restart_neutron(self):
        self._restart("neutron", cloud.answering)

    def restart_database(self):
        # The cloud's MariaDB writes its log at each commit, so SIGKILL loses none.
        self._restart("mysql", cloud.listening)
        time.sleep(TAKE_OVER_SECONDS)  # Leases that lapsed meanwhile are not the next fault's.

    def restart_broker(self):
        self._restart("rabbit", cloud.listening)

    def report(self):
        for cause, orphans in self.orphans.items():
            times = []
            for operation_id, at in orphans.items():
                steps = self.workers.journal.get(operation_id).steps
                times += [
                    step.at - at for step in steps if step.name == "take-over" and step.at > at
                ][:1]
            if times:
                say(
                    f"take-over after {cause}: {len(times)} operations, median "
                    f"{statistics.median(times):.1f} s, longest {max(times):.1f} s"
                )
            if max(times, default=0) > TAKE_OVER_SECONDS:
                self.problems.append(f"a take-over after {cause} took {max(times):.1f} s")


class Trial:
    def __init__(self, name, stack):
        self.name, self.problems = name, []
        self.tenant = Tenant(name, stack)
        self.workers = Workers(name, stack)
        conf = cfg.ConfigOpts()
        conf([], default_config_files=[], default_config_dirs=[])
        transport = oslo_messaging.get_rpc_transport(conf, self.workers.transport_url)
        stack.callback(transport.cleanup)
        self.client = Client.over(transport, "chaos", timeout=CALL_SECONDS, wait_if_overloaded=True)
        self.outcomes = []
        self.workers.wait_until_serving()

    def request(self, label, *nics):
        return Request(
            server=f"{self.name}-{label}",
            project_id=self.tenant.id,
            nics=nics,
            resources={"MEMORY_MB": 1},
        )

    def on(self, network):
        return Nic(network_id=self.tenant.networks[network])

    def call(self, method, argument):
        """Until it works. A refusal is a fair answer while agents are silent; no answer is not."""
        for _ in range(10):
            result = outcome(getattr(self.client, method), argument)
            failed = isinstance(result, PortError)
            self.outcomes.append((method, result.code.value if failed else "done"))
            if not failed:
                return result
            if result.code is not Code.NO_VALID_HOST:
                self.problems.append(f"{method} failed: {result.fault}")
            if method == "reschedule":
                break
            time.sleep(5)
        return None

    def life(self, index, nic):
        """Returns the hand-off of a server that stays; each fifth does."""
        request = self.request(index, nic)
        hand_off = self.call("allocate", request)
        if hand_off and index % 7 == 0:
            before, hand_off = hand_off, self.call("reschedule", request.server)
            if hand_off and (
                hand_off.host == before.host or hand_off.ports[0].port.id != before.ports[0].port.id
            ):
                self.problems.append(f"{request.server} kept its host or changed its port")
        if hand_off and index % 5 == 0:
            return hand_off
        self.call("release", request.server)
        return None

    def check(self, when, live=()):
        """Debts get a minute."""
        give_up = time.monotonic() + 60
        while (found := self.tenant.discrepancies(live)) and time.monotonic() < give_up:
            time.sleep(3)
        say(f"{when}: {len(found)} leaks or discrepancies in Neutron and Placement")
        self.problems += found

    def release(self, hand_offs):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda each: self.call("release", each.server), hand_offs))

    def storm(self, allocations, callers, stop):
        faults = Faults(self.workers, self.problems)
        # The user's ports are used again and again, so that one not handed back would show.
        kept = sum(index % 5 == 0 and index % 4 == 3 for index in range(allocations))
        free = [self.tenant.add_port() for _ in range(kept + callers)]

        def life(index):
            if KINDS[index % 4] != "user":
                return self.life(index, self.on(KINDS[index % 4]))
            port = free.pop(0)
            if not (hand_off := self.life(index, Nic(port_id=port))):
                free.append(port)
            return hand_off

        share = allocations / (len(faults.plan) + 1)
        futures = []
        with ThreadPoolExecutor(callers) as pool:
            # A share of the load is let in as each fault strikes.
            for number, fault in enumerate([lambda: None, *faults.plan], 1):
                while sum(not each.done() for each in futures) > callers:
                    time.sleep(0.1)
                if stop.is_set():
                    self.problems.append(f"stopped after {len(futures)} allocations")
                    break
                batch = range(len(futures), round(number * share))
                futures += [pool.submit(life, index) for index in batch]
                fault()
                say(f"{sum(each.done() for each in futures)} servers done")
        live = [hand_off for each in futures if (hand_off := each.result())]
        self.check(f"with {len(live)} servers left", live)
        self.release(live)
        self.check("with all released")
        for (method, result), count in sorted(Counter(self.outcomes).items()):
            say(f"{method}: {count} {result}")
        faults.report()

    def race(self, requests):
        """Returns the hand-offs and the errors, having checked and released what was won."""
        with ThreadPoolExecutor(len(requests)) as pool:
            results = list(pool.map(lambda each: outcome(self.client.allocate, each), requests))
        errors = [each for each in results if isinstance(each, PortError)]
        won = [each for each in results if not isinstance(each, PortError)]
        self.problems += self.tenant.discrepancies(won)
        self.release(won)
        return won, errors

    def race_for_addresses(self, network):
        requests = [self.request(f"{network}-{n}", self.on(network)) for n in range(20)]
        won, errors = self.race(requests)
        clear = [
            error
            for error in errors
            if error.code is Code.NO_FREE_ADDRESS and self.tenant.networks[network] in error.message
        ]
        say(f"20 requests for network {network}: {len(won)} successes, {len(clear)} clear refusals")
        if (len(won), len(clear)) != (5, 15):
            self.problems.append(f"the race for {network} gave {[each.fault for each in errors]}")

    def race_across_workers(self, name, nics, code, winners):
        """Two requests at once, again until different workers have run them."""
        for attempt in range(10):
            requests = [self.request(f"{name}-{attempt}-{side}", *nics) for side in "ab"]
            won, errors = self.race(requests)
            if len(won) not in winners or {error.code for error in errors} != {code}:
                self.problems.append(f"{name}: {len(won)} won; {[each.fault for each in errors]}")
            first, second = (
                self.workers.journal.latest(server=each.server)[0].worker for each in requests
            )
            if first != second:
                say(f"{name} across two workers: {len(won)} won, {len(errors)} got {code}")
                return
        self.problems.append(f"{name} never ran on two workers")

    def races(self):
        self.race_for_addresses("five")
        self.race_for_addresses("five-routed")
        port = Nic(port_id=self.tenant.add_port())
        self.race_across_workers("F3", [port], Code.PORT_IN_USE, {1})
        self.tenant.set_quota(len(self.tenant.users_ports) + 3)
        # Neutron counts a create in flight twice, so that both may lose.
        self.race_across_workers("F31", [self.on("plain")] * 2, Code.OVER_QUOTA, {0, 1})
        self.tenant.set_quota(-1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--allocations", type=int, default=500)
    parser.add_argument("--callers", type=int, default=8, help="how many allocate at once")
    arguments = parser.parse_args()
    logging.getLogger().addHandler(logging.NullHandler())
    cloud.require("mysql", "rabbit", "keystone", "neutron", "placement", "agents")
    stop = threading.Event()  # Stopping between two faults leaves the cloud whole.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with ExitStack() as stack:
        trial = Trial(f"chaos_{secrets.token_hex(3)}", stack)
        say(f"three workers are serving; their log is {trial.workers.log}")
        trial.races()
        trial.storm(arguments.allocations, arguments.callers, stop)
        if "hit a defect" in trial.workers.log.read_text():
            trial.problems.append("a worker logged a defect")
        for problem in trial.problems:
            say(f"PROBLEM: {problem}")
    if not trial.problems:
        trial.workers.log.unlink()
    say("failed" if trial.problems else "passed")
    return bool(trial.problems)


if __name__ == "__main__":
    sys.exit(main())
