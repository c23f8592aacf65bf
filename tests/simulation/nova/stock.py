"""What stock Nova does around the drop-in. Its own calls to Neutron meet no fault of the wire's."""

import contextlib
from dataclasses import replace
from types import SimpleNamespace

from nova import exception

from flows.model import Candidate
from flows.model.errors import PortError
from flows.model.resources import NewPort
from orchestrator.nova import internals, marks
from tests.doubles.neutron import Neutron
from tests.doubles.placement import Placement
from tests.simulation.nova.database import Instance
from tests.simulation.oracle import Guest, require

SIZE = {"VCPU": 1, "MEMORY_MB": 512}
MAX_ATTEMPTS = 3


def vif(port, *, preserved):
    return {"id": port.id, "address": port.mac_address, internals.PRESERVE_ON_DELETE: preserved}


class Stock:
    def __init__(self, episode):
        self._episode, self._world, self._db = episode, episode.world, episode.database
        self._chance, self._oracle, self._clock = episode.chance, episode.oracle, episode.scheduler
        self.neutron, self.placement = Neutron(self._world.state), Placement(self._world.state)

    # The scheduler.

    def select_destinations(self, _context, spec, *_args, **_kwargs):
        self._clock.owner.pause(self._chance.choice((0.05, 0.05, 2)))
        found = self.placement.candidates(SIZE, spec.constraints)
        found = [each for each in found if each.host not in spec.constraints.excluded_hosts]
        hosts = self._chance.sample(found, min(len(found), MAX_ATTEMPTS))
        if not (hosts and self.claim(spec.server, hosts[0])):
            raise exception.NoValidHost(reason="")
        return [[_selection(each) for each in hosts]]

    def claim(self, server, candidate):
        try:
            self._world.hold(server, candidate.allocations)
        except PortError:
            return False
        return True

    # The conductor's own code. `tasks` is our `ComputeTaskManager`.

    def schedule_and_build_instances(self, tasks, context, build_requests, request_specs, **_):
        (request,), (spec,) = build_requests, request_specs
        server = request.instance_uuid
        try:
            [(first, *alternates)] = tasks.query_client.select_destinations(context, spec)
        except exception.NovaException:
            self._store(server, buried=True, vm_state="error", task_state=None)
            return
        if not self._store(server, metadata=dict(request.instance.system_metadata)):
            self._world.hold(server, {})
            return
        properties = {internals.RETRY: {internals.RETRY_ATTEMPTS: 1, internals.RETRY_HOSTS: []}}
        self._cast(tasks, context, Instance(self._db, server), spec, properties, first, alternates)

    def _store(self, server, **fields):
        self._db.wait()
        row = self._db.rows[server]
        if requested := not (row.deleted or row.mapped):
            self._db.update(server, mapped=True, **fields)
        return requested

    def build_instances(
        self, tasks, context, instances, request_spec, filter_properties, host_lists
    ):
        (instance,), (alternates,) = instances, host_lists
        retry = filter_properties[internals.RETRY]
        retry[internals.RETRY_ATTEMPTS] += 1
        with contextlib.suppress(exception.InstanceNotFound):
            while alternates and retry[internals.RETRY_ATTEMPTS] <= MAX_ATTEMPTS:
                if self.claim(instance.uuid, (first := alternates.pop(0)).candidate):
                    instance.save()
                    arguments = request_spec, filter_properties, first, alternates
                    self._cast(tasks, context, instance, *arguments)
                    return
            tasks._cleanup_when_reschedule_fails(context, instance, None, None, None)

    def fail(self, server):
        self._db.living(server)
        self._db.update(server, vm_state="error", task_state=None)

    def stop_build(self, _tasks, server, cell):
        """The sweep's compare-and-swap."""
        if cell is None:
            return self._store(server, buried=True, vm_state="error", task_state=None)
        self._db.wait()
        row = self._db.rows[server]
        if waits := row.task_state == "scheduling" and not row.deleted:
            self._db.update(server, vm_state="error", task_state=None)
        return waits

    def _cast(self, tasks, context, instance, spec, properties, first, alternates):
        note_host(properties, first)
        tasks.compute_rpcapi.build_and_run_instance(
            ctxt=context,
            instance=instance,
            host=first.service_host,
            node=first.nodename,
            request_spec=spec,
            filter_properties=properties,
            requested_networks="as asked",
            block_device_mapping=(),
            host_list=alternates,
        )

    # A stock compute.

    def send_build(self, **cast):
        self._db.wait()
        self._episode.log(f"{cast['instance'].uuid}: its build goes to {cast['host']}")
        self._clock.spawn(lambda: self._build(**cast), delay=self._chance.choice((0.1, 0.1, 3, 20)))

    def _build(self, instance, host, filter_properties, requested_networks, **cast):
        server, outcome = (
            instance.uuid,
            self._chance.choice((*["runs"] * 4, "again", "again", "ends")),
        )
        try:
            instance.save(expected_task_state=["scheduling"], task_state="spawning", host=host)
        except (exception.InstanceNotFound, exception.UnexpectedTaskStateError):
            return
        ours = requested_networks == "none"
        ports = self._take_ports(instance) if ours else self._make_ports(instance, host)
        self._clock.sleep(self._chance.choice((0.5, 4)))
        if self._db.rows[server].deleted:
            return
        works = ports and all(self._is_bound(server, each.id, host) for each in ports)
        if works and outcome == "runs":
            now = {each.id: self._world.port(each.id) for each in ports}
            self._oracle.guests[server] = Guest(host, SIZE, now)
            self._oracle.set_running(server, True)
            self._db.update(server, vm_state="active", task_state=None, launched=True)
            self._episode.faults.counts["built by us" if ours else "built by stock"] += 1
            return
        self._world.hold(server, {})
        if ours and outcome == "again":
            self._db.update(server, task_state="scheduling", host=None)
            conductor = self._episode.conductors.any()
            conductor.reschedule(Instance(self._db, server), filter_properties, **cast)
            return
        if not ours:
            self.free_ports(server)
        self._db.update(server, vm_state="error", task_state=None, host=None)

    def _is_bound(self, server, port_id, host):
        port = self._world.port(port_id)
        return port and (port.device_id, port.host, port.bound) == (server, host, True)

    def _take_ports(self, instance):
        ports = [self._world.port(each["id"]) for each in instance.cache]
        nics = instance.request.nics
        require(len(ports) == len(nics), "a build has a port for each NIC", (nics, instance.cache))
        return ports if all(ports) else None

    def _make_ports(self, instance, host):
        server, ports, cache = instance.uuid, [], []
        with contextlib.suppress(PortError, KeyError):
            for nic in instance.request.nics:
                new = NewPort(network_id=nic.network_id, project_id=instance.project_id)
                port = (
                    self._world.port(nic.port_id) if nic.port_id else self.neutron.create_port(new)
                )
                if port is None or port.device_id or port.resource_request.groups:
                    if not nic.port_id:
                        self._world.remove_port(port.id)
                    return None
                cache.append(vif(port, preserved=bool(nic.port_id)))
                self._db.set_cache(server, cache)
                self._world.edit_port(port.id, device_id=server, device_owner="compute:nova")
                ports.append(self._world.edit_port(port.id, host=host))
            return ports
        return None

    def free_ports(self, server):
        """Nova deletes each port that names the server, unless its info cache preserves it."""
        cache = self._db.rows[server].cache
        preserved = {each["id"] for each in cache if each[internals.PRESERVE_ON_DELETE]}
        for port in self.neutron.ports_of(server):
            if port.id in preserved:
                self._world.state.ports[port.id].inactive.clear()
                profile = {k: v for k, v in port.profile.items() if k != "allocation"}
                free = {"device_id": "", "device_owner": "", "dns_name": "", "host": ""}
                self._world.edit_port(port.id, profile=profile, **free)
            else:
                require(not self._oracle.is_users(port.id), "a user's port is never deleted", port)
                self._episode.scene.remove_trunk(port.id)
                self._world.remove_port(port.id)
        # Nova also clears the device_owner of a preserved port that does not name the server.
        for port in self.neutron.ports(sorted(preserved)).values():
            if port.device_owner and not port.device_id:
                self._world.edit_port(port.id, device_owner="")
        self._db.set_cache(server, [])

    # The API.

    def delete(self, server):
        row = self._db.rows[server]
        self._oracle.set_running(server, False)
        self._oracle.guests.pop(server, None)
        is_ours = marks.KEY in row.metadata
        # Nova calls no Neutron for a server that is being scheduled, and its call can be refused.
        skipped = row.vm_state == "building" and not row.host
        if not (skipped or (is_ours and self._chance.random() < 0.25)):
            with contextlib.suppress(PortError):
                self.free_ports(server)
        self._world.hold(server, {})
        self._db.update(server, deleted=True, task_state=None, migrating=False)


def note_host(properties, selection):
    properties[internals.RETRY][internals.RETRY_HOSTS].append((selection.service_host,) * 2)


def _selection(candidate: Candidate):
    host = candidate.host
    return SimpleNamespace(
        service_host=host,
        nodename=host,
        compute_node_uuid=host,
        availability_zone="nova",
        limits=None,
        allocation_request=candidate,
        allocation_request_version=None,
        candidate=replace(candidate, zone="nova"),
    )
