"""The doubles with Nova's servers on them. It stands in for `Cloud`, inventories included."""

from dataclasses import replace
from datetime import datetime, timedelta, timezone

from flows.actions import allocations, port_writes
from flows.model import Candidate, Constraints
from flows.model.guarantees import on_segment
from orchestrator.clients.cache import Cache
from orchestrator.clients.identity import Identity
from orchestrator.clients.servers import Server
from tests.doubles import World
from tests.doubles.neutron import Neutron
from tests.doubles.placement import Placement
from tests.doubles.world import HOSTS, Nova
from tests.operator.apis import KeystoneApi, NeutronApi, NovaApi, PlacementApi

SMALL = {"VCPU": 1, "MEMORY_MB": 512}
BANDWIDTH = "NET_BW_EGR_KILOBIT_PER_SEC"


def ago(seconds):
    return (
        (datetime.now(timezone.utc) - timedelta(seconds=seconds)).replace(tzinfo=None).isoformat()
    )


class Estate(World):
    def __init__(self, hosts=HOSTS, page_size=3, seed=0):
        super().__init__(seed, hosts)
        self.page_size, self.project = page_size, self.add_project()
        self.has_nova = True
        self.servers, self.migrations, self.unfinished, self.flavors = {}, [], {}, {}
        self.down, self.disabled, self.lost_cell, self.zones = set(), set(), set(), {}
        self.subports, self.unaggregated = set(), set()
        self.sizes, self.on_volumes = {}, set()  # By server, where its flavor is not SMALL.
        self.server_groups, self.forced_down = [], set()
        self.deleted, self.actions = {}, {}  # Nova's deleted rows, and its finished actions.
        self.late = set()  # Ports that were created after every server's launch.
        self.pool_sizes, self.segment_totals = {}, {}
        self.agentless, self.shared, self.named_projects = set(), set(), []
        self.hidden = set()  # Servers of other projects, for an account that is no administrator.
        self.faults, self.events = {}, {}  # As Nova's API gives them; events by request too.
        self.with_sriov, self.pool_ranges = set(), {}
        self.parent = ""  # The parent port of all subports.
        self.acted = []
        self._indexes = None

    # As `Cloud`.

    def _view(self, service, gateway, api, request_id):
        gateway.transport = api(self)
        return self.tapped(service, gateway, request_id)

    def network(self, request_id=None, user_token=None):
        return self._view("network", Neutron(self.state, user_token), NeutronApi, request_id)

    def placement(self, request_id=None):
        return self._view("placement", Placement(self.state), PlacementApi, request_id)

    def nova(self, request_id=None):
        nova = Nova(self.state)
        nova.present = lambda: self.has_nova
        return self._view("nova", nova, NovaApi, request_id)

    def identity(self, request_id=None):
        return Identity(KeystoneApi(self), Cache(0))

    def index(self, build):
        if self._indexes is None:
            return build(self)
        if build not in self._indexes:
            self._indexes[build] = build(self)
        return self._indexes[build]

    def freeze(self):
        """Promise that nothing will change, so that indexes are kept, as a database's are."""
        self._indexes = {}

    # What an operator, and Nova, would do.

    def _add_network(self, *args, **fields):
        net = super()._add_network(*args, **fields)
        if fields.get("shared"):
            self.shared.add(net.id)
        for key, pool in self.state.networks[net.id].addresses.pools.items():
            self.pool_sizes[key] = pool.free
            if pool.subnet.segment_id and pool.subnet.ip_version == 4:
                self.segment_totals[pool.subnet.segment_id] = pool.free + 1
        return net

    def plain(self, **fields):
        return self.add_network(self.project, "10.0.0.0/16", **fields)

    def routed(self, a=("10.1.0.0/24",), b=("10.2.0.0/24",), **fields):
        return self.add_routed_network(self.project, {"rack-a": a, "rack-b": b}, **fields)

    def guaranteed(self, kbps=1000):
        return self.plain(physnet="fabric", qos_policy_id=self.add_policy(kbps))

    def provider(self, host, device=""):
        return next(p.id for p in self.state.hosts[host].providers if p.name.endswith(device))

    def boot(self, host, *networks, resources=SMALL, **fields):
        """A healthy server. Gives its id, and then each port's."""
        key = self.state.new_id()
        ports = [self.add_port(self.project, network) for network in networks]
        racks = self.state.hosts[host].physnets
        groups = tuple(
            on_segment(group, next((s for s in net.segments if s.physical_network in racks), None))
            for port, net in zip(ports, networks, strict=True)
            for group in port.resource_request.groups
        )
        wanted = Constraints(groups=groups)
        [placed] = self._placement.candidates(resources, wanted, in_tree=self.provider(host))
        self.hold(key, placed.allocations)
        for port in ports:
            profile = port_writes.profile_for(port, placed)
            self.edit_port(
                port.id, device_id=key, device_owner="compute:nova", host=host, profile=profile
            )
        macs = frozenset(port.mac_address for port in ports)
        usual = {"name": key[:8], "launched_at": "2020-01-01T00:00:05.000000", "updated": ago(0)}
        self.servers[key] = Server(id=key, host=host, macs=macs, **usual | fields)
        return key, *(port.id for port in ports)

    def become(self, server, **fields):
        self.servers[server] = replace(self.servers[server], **fields)

    def delete(self, server):
        """Nova deletes the server, keeps its row, and cleans up nothing."""
        self.deleted[server] = replace(self.servers.pop(server), state="deleted")
        self.faults.pop(server, None)

    def launch(self, server, host="a1"):
        """Nova runs a server whose ports are there already."""
        self.hold(server, {self.provider(host): SMALL})
        launched_at = "2020-01-01T00:00:05.000000"
        self.servers[server] = Server(id=server, name="web", host=host, launched_at=launched_at)
        self.heal_cache(server)

    def attach(self, server, port):
        host = self.servers[server].host
        self.edit_port(port, device_id=server, device_owner="compute:nova", host=host)
        self.add_action(server, "attach_interface")
        self.heal_cache(server)

    def act(self, server, action):
        """Nova takes the request, and ends a cold migration at once. It moves nothing."""
        self.acted.append(action)
        if self.servers[server].state == "resized":
            self.migrations[-1]["status"] = "confirmed" if action == "confirmResize" else "reverted"
            self.become(server, state="active")

    def heal_cache(self, server):
        ports = [port for port in self.ports(self.project) if port.device_id == server]
        self.become(server, macs=frozenset(port.mac_address for port in ports))

    def add_action(self, server, action, message=None, events=(), age=0):
        request = f"req-{action}"
        done = {"action": action, "request_id": request, "start_time": ago(age), "message": message}
        self.actions.setdefault(server, []).insert(0, done)
        self.events[server, request] = events

    def hold(self, consumer, providers, consumer_type=None):
        """Set the consumer's whole allocation."""
        held = replace(
            self.allocation(consumer),
            providers=providers,
            project_id=self.project,
            user_id=self.project,
            consumer_type=consumer_type,
        )
        self._placement.replace([held])

    def hold_more(self, consumer, providers):
        held = Candidate(host="", allocations=self.allocation(consumer).providers)
        self.hold(
            consumer, allocations.plus(held, Candidate(host="", allocations=providers)).allocations
        )

    def add_binding(self, port, host):
        self._neutron.create_binding(self.port(port), host, {})

    def add_migration(self, server, kind, status, source="a1", target="a2", idle=0):
        self.migrations.append(
            {
                "uuid": (key := self.state.new_id()),
                "instance_uuid": server,
                "migration_type": kind,
                "status": status,
                "source_node": source,
                "dest_compute": target,
                "updated_at": ago(idle),
            }
        )
        return key

    def add_server_group(self, policy, members, **rules):
        group = {"id": self.state.new_id(), "policy": policy, "members": members, "rules": rules}
        self.server_groups.append(group)

    def begin_action(self, server, action, age=0):
        self.unfinished[server] = {"action": action, "request_id": "req-1", "start_time": ago(age)}

    def add_flavor(self, name, vcpus=1, ram=512, **extra_specs):
        self.flavors[f"id-{name}"] = {
            "name": name,
            "vcpus": vcpus,
            "ram": ram,
            "disk": 0,
            "swap": "",
            "OS-FLV-EXT-DATA:ephemeral": 0,
            "extra_specs": extra_specs,
        }
