"""A real conductor behind a real `Client`, on a world of the test's and a clock that it owns."""

import contextlib
import itertools
import random
import threading
import time
import uuid
import weakref
from dataclasses import replace

import pytest
from oslo_config import cfg

from flows import allocate, move, release
from flows.model import NOVA, Candidate, Constraints, Nic, Request, markers
from flows.model.errors import Code, PortError
from flows.operation import perform
from flows.reconcile.facts import Life, Word
from flows.reconcile.findings import Kind
from flows.reconcile.rounds import reconcile
from flows.runtime.context import Run, Settings
from flows.runtime.gateways import Gateways
from flows.runtime.scratch_ledger import ScratchLedger
from orchestrator import conf as options
from orchestrator.conductor.gate import Gate
from orchestrator.conductor.queries import Queries
from orchestrator.conductor.runner import Runner
from orchestrator.conductor.worker import CloudSite, Worker
from orchestrator.rpc.client import Client
from orchestrator.rpc.endpoint import Endpoint
from orchestrator.store import schema
from orchestrator.store.database import Database, Duplicate
from orchestrator.store.lease import LEASE_SECONDS
from orchestrator.store.reports import Reports
from orchestrator.system import RealSystem

CALLER = "tests"
EPOCH = 1_800_000_000.0
PATIENCE = 60  # How long to wait for another thread before calling it stuck.
MISSING = "99999999-9999-4999-8999-999999999999"
VCPU = {"VCPU": 1}
BANDWIDTH = "NET_BW_EGR_KILOBIT_PER_SEC"
PACKET_RATE = "NET_PACKET_RATE_KILOPACKET_PER_SEC"

both = pytest.mark.parametrize(
    "world", ["doubles", pytest.param("real", marks=pytest.mark.sandbox)], indirect=True
)


class Killed(BaseException):
    """Ends a worker where it stands: nothing catches it, so nothing is reverted."""


def die(_call=None):
    raise Killed


class Clock(RealSystem):
    """Time passes only when somebody sleeps."""

    def __init__(self, seed=None):
        super().__init__()
        self._now, self._frozen = EPOCH, False
        self._random = random.Random(seed)
        self.on_sleep = lambda: None

    def now(self):
        return self._now

    def sleep(self, seconds):
        if self._frozen:
            time.sleep(0.002)
        else:
            self._now += seconds
            self.on_sleep()

    @contextlib.contextmanager
    def frozen(self):
        """For threads that wait for each other, and must not use up each other's leases."""
        self._frozen = True
        try:
            yield
        finally:
            self._frozen = False


def serve_since_yesterday(database, now):
    row = {"id": 1, "epoch": 1, "beats": 0, "seen_at": now, "serving_since": now - 86400}
    with contextlib.suppress(Duplicate), database.transaction() as connection:
        connection.execute(schema.service.insert().values(row))


def serve_until(database, now):
    """However far the clock has jumped, a worker was serving all the while."""
    with contextlib.suppress(PortError), database.transaction() as connection:
        connection.execute(schema.service.update().values(seen_at=now))


class Nova:
    """Runs the graphs as Nova's conductor does: with no service, on its own records."""

    def __init__(self, rig, token=None, timeout=60):
        self.rig, self.token, self.timeout = rig, token, timeout
        self.site = rig.world.site()
        self.records = {}

    def start(self, kind, server):
        world, clock = self.rig.world, self.rig.clock
        return Run.start(
            Gateways(world.network(None, self.token), world.placement(), self.site),
            ScratchLedger(self.records.get(server)),
            clock,
            Settings(),
            operation_id=str(uuid.uuid4()),
            server=server,
            caller=NOVA,
            deadline=clock.now() + self.timeout,
            kind=kind,
        )

    def _perform(self, graph, server, **inputs):
        run = self.start(graph.__name__, server)
        try:
            return perform(run, graph, **inputs)
        except PortError as error:
            self.rig.faults.append(vars(error.fault))
            raise
        finally:
            self.records[server] = run.unit.current

    def prepare(self, request):
        return self._perform(allocate.prepare, request.server, request=request)

    def bind(self, server, candidates):
        return self._perform(allocate.bind, server, candidates=candidates)

    def commit(self, server):
        return self._perform(allocate.commit, server)

    def boot(self, *nics, host="a1", **fields):
        server = self.prepare(self.rig.request(*nics, **fields)).server
        self.bind(server, [Candidate(host=host, zone="nova", claimed=True)])
        return self.commit(server)

    def release(self, server, sighting=None):
        return self._perform(release.release, server, sighting=sighting)

    def prepare_move(self, server, request, sighting):
        self.records.pop(server, None)  # Nova's database is all that a move starts from.
        return self._perform(move.prepare_move, server, move=request, sighting=sighting)

    def end_move(self, server, host, *ports):
        """As the sweep does when Nova's row has the server at rest on this host."""
        owned = dict.fromkeys(ports, True)
        word = Word(life=Life.EXISTS, host=host, node=host, offloaded=not host, owned=owned)
        kinds = Kind.STALE_BINDING, Kind.WRONG_HOST, Kind.BINDING_FAILED
        return reconcile(self.start("reconcile", server), word, kinds)


class Rig:
    def __init__(self, world, database=None, *, project=None, seed=None, **settings):
        self.world, self.clock = world, Clock(seed)
        self.database = database or Database("sqlite://")
        weakref.finalize(self.database, self.database.engine.dispose)
        self.database.ensure_current()
        self.project = project or world.add_project()
        self.conf = cfg.ConfigOpts()
        options.register(self.conf)
        self.conf([], default_config_files=[], default_config_dirs=[])
        self.faults = []
        self._numbers = itertools.count(1)
        self.restart(**settings)
        serve_since_yesterday(self.database, self.clock.now())
        self.clock.on_sleep = self._serve

    def _serve(self):
        serve_until(self.database, self.clock.now())

    @contextlib.contextmanager
    def outage(self, seconds):
        """No worker serves in the block, nor for that long after it."""
        self.clock.on_sleep = lambda: None
        yield
        self.clock.sleep(seconds)
        self.worker.runner.heartbeat.beat()
        self.clock.on_sleep = self._serve

    def restart(self, **settings):
        self.worker = self.new_worker(**settings)
        self.client = self.client_of(self.worker)

    def new_worker(self, in_process=False, **settings):
        world = self.world
        gate = Gate(
            self.conf, Reports(self.database), self.clock, has_credentials=world.has_credentials
        )

        def gateways(context):
            return Gateways(
                world.network(context.request_id, context.user_token),
                world.placement(context.request_id),
                CloudSite(world, gate, context.request_id),
            )

        name = f"worker-{next(self._numbers)}"
        runner = Runner(
            self.database,
            gateways,
            self.clock,
            worker=name,
            settings=Settings(**settings),
            in_process=in_process,
        )
        return Worker(runner, gate)

    def endpoint_of(self, worker):
        return Endpoint(Queries(self.database, self.clock), lambda: worker)

    def client_of(self, worker, caller=CALLER):
        endpoint = self.endpoint_of(worker)

        def send(method, context, arguments, _seconds):
            if "deadline" in arguments:  # The client has the real time.
                left = round(arguments["deadline"] - time.time())
                arguments = {**arguments, "deadline": self.clock.now() + left}
            reply = endpoint.handle(method, context, arguments)
            if reply["error"]:
                self.faults.append(reply["error"])
            return reply

        return Client(send, caller)

    def caller(self, name):
        return self.client_of(self.worker, name)

    def as_user(self, **token):
        return self.client.for_request(user_token=self.world.add_token(self.project, **token))

    def nova(self, **fields):
        return Nova(self, **fields)

    def wait(self, seconds):
        """Let time pass, then give recovery one ordinary pass."""
        self.clock.sleep(seconds)
        return self.worker.recovery.run()

    def crash(self, call, *args, **kwargs):
        """Make a call in which a rule kills the worker, and let its lease lapse."""
        with pytest.raises(Killed):
            call(*args, **kwargs)
        self.world.heal()
        self.restart()
        self.clock.sleep(LEASE_SECONDS + 1)

    # What a user would make and ask.

    def plain(self, **fields):
        return self.world.add_network(self.project, f"10.0.{next(self._numbers)}.0/24", **fields)

    def routed(self, a=("10.1.0.0/24",), b=("10.2.0.0/24",), **fields):
        racks = {rack: subnets for rack, subnets in {"rack-a": a, "rack-b": b}.items() if subnets}
        return self.world.add_routed_network(self.project, racks, **fields)

    def guaranteed(self, kbps=1000, kpps=None):
        return self.plain(physnet="fabric", qos_policy_id=self.world.add_policy(kbps, kpps))

    def port(self, network, **fields):
        return self.world.add_port(self.project, network, **fields)

    def request(self, *nics, **fields):
        fields = {"server": str(uuid.uuid4()), "project_id": self.project} | fields
        return Request(nics=tuple(map(nic, nics)), **fields)

    def boot(self, *nics, **fields):
        return self.client.allocate(self.request(*nics, **fields))

    def candidate(self, host, constraints=None):
        """As a caller's own scheduler would find it."""
        placement = self.world.placement()
        root = placement.host_provider(host)
        return placement.candidates(VCPU, constraints or Constraints(), in_tree=root)[0]

    def claim(self, consumer, candidate):
        """As a caller's own scheduler would make it."""
        held = replace(
            self.world.allocation(consumer),
            providers=candidate.allocations,
            project_id=self.project,
            user_id=self.project,
        )
        self.world.placement().replace([held])
        return replace(candidate, claimed=True)

    # What Neutron and Placement hold.

    def ports(self):
        return self.world.ports(self.project)

    def ports_of(self, hand_off):
        return [self.world.port(each.port.id) for each in hand_off.ports]

    def bindings(self, port):
        return {each.host: each.active for each in self.world.bindings(port.id)}

    def held(self, consumer):
        """By host, the sum of each resource class."""
        totals = {}
        for provider, held in self.world.allocation(markers.consumer(consumer)).providers.items():
            on_host = totals.setdefault(self.world.host_of(provider), {})
            for name, amount in held.items():
                on_host[name] = on_host.get(name, 0) + amount
        return totals

    def assert_on(self, hand_off, host):
        """Each port is bound there alone, and names providers there that hold its request."""
        held = self.world.allocation(markers.consumer(hand_off.server)).providers
        assert {self.world.host_of(provider) for provider in held} <= {host}
        for port in self.ports_of(hand_off):
            assert (port.device_id, port.host, port.bound) == (hand_off.server, host, True)
            assert self.bindings(port) == {host: True}
            named = port.profile.get("allocation", {})
            assert named.keys() == {group.id for group in port.resource_request.groups}
            for group in port.resource_request.groups:
                assert group.resources.keys() <= held[named[group.id]].keys()

    def assert_free(self, port):
        now = self.world.port(port.id)
        assert (now.device_id, now.device_owner, now.host) == ("", "", "")
        assert "allocation" not in now.profile

    def assert_gone(self, server, *users_ports):
        assert {port.id for port in self.ports()} == {port.id for port in users_ports}
        assert self.held(server) == {}
        for port in users_ports:
            self.assert_free(port)


def nic(thing):
    if isinstance(thing, Nic):
        return thing
    return Nic(port_id=thing.id) if hasattr(thing, "mac_address") else Nic(network_id=thing.id)


def addresses(port):
    return sorted(ip.ip_address for ip in port.fixed_ips)


def subnets(port):
    return {ip.subnet_id for ip in port.fixed_ips}


def binds_on(*hosts):
    """For a rule's `when`, on `update_port`."""
    return lambda call: call.args[1].host in hosts


@contextlib.contextmanager
def refused(code: Code, *words):
    """The block fails with that code, and the message has these words."""
    with pytest.raises(PortError) as caught:
        yield caught
    assert caught.value.code is code, caught.value.fault
    for word in words:
        assert word in caught.value.message


def outcome(call, *args, **kwargs):
    try:
        return call(*args, **kwargs)
    except PortError as error:
        return error


def eventually(check):
    give_up = time.monotonic() + PATIENCE
    while not (result := check()):
        assert time.monotonic() < give_up
        time.sleep(0.005)
    return result


def meeting(parties):
    """For `before`: that many calls must be under way at once."""
    barrier = threading.Barrier(parties)
    return lambda _call: barrier.wait(PATIENCE)
