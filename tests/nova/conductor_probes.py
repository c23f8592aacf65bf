"""What test_conductor_with_nova.py runs in a process of its own, on Nova's real databases."""

from tests.nova import probes  # noqa: F401, I001 - it imports Nova's command first

import contextlib
import datetime
import math
import os
import subprocess
import threading
import time
import uuid
from dataclasses import replace
from unittest import mock

import nova.conf
import oslo_messaging
from nova import context, exception, objects
from nova.conductor import manager
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import api as main_db
from nova.db.main import models
from oslo_serialization import jsonutils
from oslo_utils import timeutils

from flows.model import NOVA, MoveKind, keepers, markers
from flows.model.errors import Code, PortError
from flows.model.resources import Allocation, PortChange
from orchestrator.nova import ports
from tests.doubles import World
from orchestrator.monitoring.nova import KEY, Answer, Settings
from orchestrator.nova import census, listener, marks, services
from orchestrator.nova.conductor import gate, readdressing
from orchestrator.nova.conductor import manager as conductor
from orchestrator.nova.sweep import changes, cleaning, rows

CONF = nova.conf.CONF
CELLS = {}
OURS = Answer(settings=Settings(release="1", has_api_database=True, has_credentials=True))


def ago(**time):
    return timeutils.utcnow() - datetime.timedelta(**time)


def set_up(directory):
    """Make Nova's databases. That of cell3 cannot be opened."""
    CONF([], default_config_files=[], default_config_dirs=[])
    CONF.set_override("connection", f"sqlite:///{directory}/api", "api_database")
    CONF.set_override("connection", f"sqlite:///{directory}/cell0", "database")
    CONF.set_override("auth_type", "none", "neutron")
    oslo_messaging.TransportURL.parse(CONF)  # This registers transport_url.
    main_db.configure(CONF), api_db.configure(CONF)
    api_models.BASE.metadata.create_all(api_db.get_engine())
    for name in "cell0", "cell1", "cell3":
        CELLS[name] = objects.CellMapping(
            context.get_admin_context(),
            uuid=objects.CellMapping.CELL0_UUID if name == "cell0" else str(uuid.uuid4()),
            name=name,
            transport_url="none:///",
            database_connection=f"sqlite:///{directory}/{name}",
        )
        CELLS[name].create()
        with context.target_cell(context.get_admin_context(), CELLS[name]) as inside:
            if name != "cell3":
                models.BASE.metadata.create_all(inside.db_connection.writer.get_engine())


@contextlib.contextmanager
def writing(cell="cell1"):
    with (
        context.target_cell(context.get_admin_context(), CELLS[cell]) as inside,
        inside.db_connection.writer.using(inside) as session,
    ):
        yield session


def add_service(host, binary="nova-conductor", cell="cell1", silent_days=0):
    with writing(cell) as session:
        seen = ago(days=silent_days)
        session.add(models.Service(uuid=host, host=host, binary=binary, last_seen_up=seen))


def clear():
    for cell in "cell0", "cell1":
        with writing(cell) as session:
            for table in reversed(models.BASE.metadata.sorted_tables):
                session.execute(table.delete())


def new_gate():
    with mock.patch.object(gate, "_file_with_limits", return_value=None):
        made = gate.Gate(lambda: True)
    made.census.service = "own"
    return made


def stages(own_cell, *rounds):
    """Each round says what the other conductors answer. Returns each stage, reason and pings."""
    clear()
    add_service("own", cell=own_cell), add_service("gone", silent_days=9)
    for host in rounds[0]:
        add_service(host)
    ours, found = new_gate(), []
    for answers in rounds:

        def ping(_context, _question, host, answers=answers):
            if answers[host] == "silent":
                raise oslo_messaging.MessagingTimeout("")
            return OURS if answers[host] == "ours" else None

        with mock.patch.object(services, "ask_conductor", side_effect=ping) as pings:
            ours.census.refresh()
        found.append([*ours.stage(NOVA, resource_request=False), pings.call_count])
    return found, ours.census.sweeper, ours.census.silent_cells


def stages_with_computes():
    clear()
    add_service("own", cell="cell0")
    sizes = "vcpus", "memory_mb", "local_gb"
    node = dict.fromkeys([*sizes, *(f"{each}_used" for each in sizes), "hypervisor_version"], 1)
    for host, stats, days in ("new", {KEY: "1"}, 0), ("stock", {}, 0), ("down", {}, 9):
        add_service(host, "nova-compute", silent_days=days)
        with writing() as session:
            facts = {"hypervisor_type": "fake", "cpu_info": "", "stats": jsonutils.dumps(stats)}
            session.add(models.ComputeNode(host=host, **node, **facts))
    (ours := new_gate()).census.refresh()
    return [ours.stage(NOVA, resource_request=each) for each in (False, True)]


def stage_beside_a_service_file(home, text, stage):
    os.makedirs(f"{home}/.port-orchestrator")
    with open(f"{home}/.port-orchestrator/port-orchestrator.conf", "w") as file:
        file.write(text)
    clear()
    add_service("own", cell="cell0")
    with mock.patch.dict(os.environ, HOME=home):
        ours = gate.Gate(lambda: True)
    ours.census.service = "own"
    ours.census.refresh()
    if stage:
        CONF.set_override("stage", stage, "port_orchestrator")
    try:
        return ours.stage(NOVA, resource_request=False)[0]
    finally:
        CONF.clear_override("stage", "port_orchestrator")


def add_server(
    name, *, minutes=0, deleted_minutes=None, ports=(), metadata=None, fault=True, **fields
):
    """`minutes` is the time since Nova last updated it. `fault` applies to a server in ERROR."""
    gone = {} if deleted_minutes is None else {"deleted": 1}
    deleted_at = ago(minutes=deleted_minutes) if gone else None
    with writing() as session:
        times = {"updated_at": ago(minutes=minutes), "deleted_at": deleted_at}
        session.add(models.Instance(uuid=name, **times, **gone, **{"project_id": "p", **fields}))
        session.flush()
        if fault and fields.get("vm_state") == "error":
            session.add(models.InstanceFault(instance_uuid=name, code=500))
        cache = jsonutils.dumps([{"id": each} if isinstance(each, str) else each for each in ports])
        session.add(models.InstanceInfoCache(instance_uuid=name, network_info=cache, **gone))
        for key, value in ({marks.KEY: "bind"} | (metadata or {})).items():
            row = models.InstanceSystemMetadata(instance_uuid=name, key=key, value=value, **gone)
            session.add(row)


def what_the_sweep_reads():
    clear()
    waits, owned = {"vm_state": "building", "task_state": "scheduling"}, {marks.OWNER: "own 1:1"}
    add_server("running", vm_state="active", host="a1", ports=["p"])
    add_server("running-in-error", vm_state="error", host="a1", ports=["p"])
    add_server("deleted", vm_state="deleted", deleted_minutes=0)
    add_server("deleted-before-its-claim", vm_state="building", minutes=900, deleted_minutes=0)
    add_server("deleted-long-ago", vm_state="deleted", minutes=900, deleted_minutes=900)
    add_server("left-a-port", vm_state="deleted", minutes=900, deleted_minutes=900, ports=["p"])
    add_server("deleted-in-a-queue", **waits, minutes=900, deleted_minutes=0)
    add_server("deleted-in-its-bind", **waits, minutes=900, deleted_minutes=900, metadata=owned)
    add_server("aborted", vm_state="error", ports=["p"])
    add_server("in-its-bind", **waits, metadata=owned)
    add_server("in-a-queue", **waits, metadata={marks.OWNER: ""})
    for name, status in ("moved", "error"), ("moving", "running"):
        add_server(name, vm_state="active", host="a1")
        with writing() as session:
            session.add(models.Migration(instance_uuid=name, status=status, updated_at=ago()))
            left = {"status": "accepted", "created_at": ago(days=9)}  # Its service died.
            session.add(models.Migration(instance_uuid=name, **left))

    def read(inside):
        return {
            "changed": sorted({each[0] for each in rows.changes(inside, ago(minutes=1))}),
            "ports left": sorted(each[0] for each in rows.with_ports_left(inside, ago(days=1))),
            "waiting": sorted(rows.waiting_for_build(inside)),
            "migrating": [
                k for k, r in rows.read(inside, ["moved", "moving"]).items() if r.migrating
            ],
        }

    return census.in_cell(CELLS["cell1"], read)


class Swept:
    """One server of ours with a port of ours and one of the user's, and a sweep on the doubles."""

    def __init__(self, **row):
        clear()
        add_service("own", cell="cell0")
        self.world, self.server, self.tasks = World(), str(uuid.uuid4()), mock.Mock()
        project = self.world.add_project()
        net = self.world.add_network(project, "10.0.0.0/24")
        self.ours, self.users = (self.world.add_port(project, net).id for _ in range(2))
        self.world.edit_port(self.ours, description=markers.description(self.server))
        vifs = [{"id": self.ours}, {"id": self.users, "preserve_on_delete": True}]
        add_server(self.server, project_id=project, ports=vifs, **row)
        self.tasks.gate, cloud = new_gate(), self.tasks.services.cloud
        cloud.network, cloud.placement = self.network, lambda *_: self.world.placement()
        self.tasks.gate.census.refresh()
        self.changes = changes.Changes(self.tasks, cleaning.Cleaner(self.tasks))

    def network(self, *_):
        gateway = self.world.network()
        listed = lambda query: sum(map(gateway.ports_of, query["device_id"]), [])  # noqa: E731
        return mock.Mock(wraps=gateway, find_ports=listed, cached_networks=())

    def attach(self):
        for port in self.ours, self.users:
            self.world.edit_port(port, device_id=self.server, device_owner="compute:nova")

    def after_a_pass(self):
        """The ports that name the server, and those that its info cache lists."""
        with mock.patch.object(changes._Task, "postpone"):
            self.changes.run()
        names = {self.ours: "ours", self.users: "user's"}
        row = census.in_cell(CELLS["cell1"], lambda inside: rows.read(inside, [self.server]))
        assert self.world.network().ports([self.users])
        return [
            sorted(names[each.id] for each in self.world.network().ports_of(self.server)),
            [names[each] for each in row[self.server].ports] if row else None,
        ]


def sweep_of_a_cell_that_is_added_later():
    cell = CELLS["cell1"]
    cell.destroy()
    try:
        swept = Swept(vm_state="deleted", deleted_minutes=0)
        swept.attach()
        before = swept.after_a_pass()[0]
    finally:
        names = "uuid", "name", "transport_url", "database_connection"
        fields = {name: getattr(cell, name) for name in names}
        CELLS["cell1"] = objects.CellMapping(context.get_admin_context(), **fields)
        CELLS["cell1"].create()
    swept.tasks.gate.census.refresh()
    return before, swept.after_a_pass()[0]


def sweep_of_a_failed_build_that_is_still_being_bound():
    swept = Swept(vm_state="error", metadata={marks.OWNER: "own 1:1"})
    swept.attach()
    during = swept.after_a_pass()
    with context.target_cell(context.get_admin_context(), CELLS["cell1"]) as inside:
        marks.replace_owner(inside, swept.server, marks.Owner("own", "1:1"), None)
    return during, swept.after_a_pass()


def sweep_of_a_build_that_a_restarted_compute_has_put_in_error():
    swept = Swept(vm_state="error", fault=False)
    swept.attach()
    before = swept.after_a_pass()
    with writing() as session:
        session.add(models.InstanceFault(instance_uuid=swept.server, code=500))
    return before, swept.after_a_pass()


def sweep_of_a_failed_build_whose_port_cannot_be_deleted():
    swept = Swept(vm_state="error")
    swept.attach()
    swept.world.add_trunk(swept.world.port(swept.ours))
    return swept.after_a_pass()


def sweep_of_a_bind_that_lands_after_the_delete_and_the_archive():
    swept = Swept(vm_state="building", deleted_minutes=0, metadata={marks.OWNER: "own 1:1"})
    swept.after_a_pass()
    clear()
    swept.attach()
    return swept.after_a_pass()


def probes_that_the_sweep_sees(other_conductor):
    """portctl's probes for the sweep: one that is waited for, and one whose portctl was killed."""
    swept = Swept(vm_state="active")
    add_service("other")
    with mock.patch.object(services, "ask_conductor", return_value=other_conductor and OURS):
        swept.tasks.gate.census.refresh()
    change = {"port_id": "", "network_id": "", "leave": [], "take": [], "owner": "", "request": ""}
    notes = (
        keepers.Note(**change, server=name, made_at=time.time() - age)
        for name, age in (("waited for", 0), ("left", 99))
    )
    port = replace(swept.world.port(swept.ours), description=keepers.DESCRIPTION)
    listed = [replace(port, profile=each.profile) for each in notes]
    swept.tasks.services.cloud.network = lambda: mock.Mock(find_ports=lambda _: listed)
    return sorted(cleaning.Cleaner(swept.tasks).spare_ports()[1])


def claims_while_placement_is_away():
    """Whether the claim is left after the conductor's try, a sweep, and Placement's return."""
    swept = Swept(vm_state="building", deleted_minutes=0)
    world = swept.world
    providers = {world.state.hosts["a1"].providers[0].id: {"VCPU": 1}}
    claim = Allocation(consumer=swept.server, providers=providers, project_id="p", user_id="u")
    world.placement().replace([claim])
    world.refuse("replace", times=math.inf)
    with mock.patch.object(ports, "SHORT_SECONDS", 0.1):
        ours = ports.Ports(swept.tasks.services, context.get_admin_context(), swept.server)
        held = [not ours.drop_claim()]
    for before in (lambda: None), world.heal:
        before()
        swept.after_a_pass()
        held.append(bool(world.allocation(swept.server).providers))
    return held


def sweep_of_a_failed_build_whose_bind_may_still_arrive():
    """Its conductor has died. Returns what the sweep leaves, and the answer to the late bind."""
    swept = Swept(vm_state="error")
    seen = swept.world.port(swept.users)
    left = swept.after_a_pass()
    try:
        swept.world.network().update_port(seen, PortChange(device_id=swept.server))
    except PortError as error:
        return left, error.code
    return left, "bound"


def race_for_a_boot():
    """The sweep overrules the owner, who then wakes. Returns whether each swap succeeded."""
    clear()
    owner = marks.Owner("own", "1:1")
    add_server("s", metadata={marks.OWNER: str(owner)})
    overruled = marks.Owner("own", "1:1", overruled=True)
    with context.target_cell(context.get_admin_context(), CELLS["cell1"]) as inside:
        swaps = [marks.replace_owner(inside, "s", owner, new) for new in (overruled, None)]
    row = census.in_cell(CELLS["cell1"], lambda inside: rows.read(inside, ["s"]))["s"]
    return swaps, marks.Owner.of(row.metadata) == overruled


def ended_processes():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        name = marks.process_name(child.pid)
        running = marks.has_ended(name)
    return running, marks.has_ended(name), marks.has_ended(f"{os.getpid()}:1")


def percent_after(*texts):
    """The option's value after each of these texts, or the error at start."""
    options, found = services._Options(), []
    for text in texts:
        with mock.patch.dict(os.environ, OS_PORT_ORCHESTRATOR__PERCENT=text):
            CONF.clear_override("percent", "port_orchestrator")  # This empties oslo's cache.
            try:
                found.append(options.percent)
            except SystemExit as error:
                found.append(str(error).partition(" has ")[0])
    CONF.clear_override("percent", "port_orchestrator")
    return found


def messages_sent_by_a_listener_that_hung(count):
    """The bus hangs while they are told, and works again before any of them is too old."""
    ours, works, sent = listener.Listener(), threading.Event(), []
    ours._send = lambda *call: (works.wait(60), sent.append(call))
    with mock.patch.object(listener, "SECONDS", 600):
        for _ in range(count):
            ours.tell("fallback", lambda: {"servers": 1})
    during = len(sent)
    works.set()
    ours._pool.shutdown()
    return during, len(sent)


def shut_down(release):
    """What our manager does when this release of Nova stops it."""
    ours, calls = object.__new__(conductor.ConductorManager), mock.Mock()
    ours.compute_task_mgr, ours._periodic = calls.tasks, calls.periodic
    with mock.patch.object(conductor, "CONF", graceful_shutdown_timeout=60):
        if release < 33:
            ours.cleanup_host()
        elif release == 33:
            with mock.patch.object(manager.ConductorManager, "graceful_shutdown", lambda self: 0):
                ours.graceful_shutdown()
        else:
            with (
                mock.patch.object(manager.ConductorManager, "_wait_for_in_progress_tasks"),
                mock.patch.object(manager.thread_pool_factory, "shutdown_all_executors"),
            ):
                ours.graceful_shutdown(30)
    return [name for name, *_ in calls.mock_calls]


def metadata_after_a_mark(is_users):
    """A rebuild changes the server's metadata while an attach or a detach runs."""
    with context.target_cell(context.get_admin_context(), CELLS["cell1"]) as inside:
        marked = {} if is_users else {marks.USERS_PORT + "p": "True"}
        ours = objects.Instance(inside, project_id="p", system_metadata={"bus": "ide"} | marked)
        ours.create()
        other = objects.Instance.get_by_uuid(inside, ours.uuid, ["system_metadata"])
        other.system_metadata["bus"] = "virtio"
        other.save()
        marks.set_users_port(inside, ours, "p", is_users)
        unsaved = ours.obj_what_changed() & {"system_metadata"}
        other.refresh()
    return other.system_metadata["bus"], [*marks.users_ports(other.system_metadata)], [*unsaved]


def move_whose_keepers_cannot_be_listed(request):
    tasks, admin = mock.MagicMock(), context.get_admin_context()
    tasks.threads.waiting, admin.global_request_id = contextlib.nullcontext, request
    tasks.chooser.takes_move.return_value = tasks.chooser.follows_move.return_value = False
    move = readdressing.ReaddressingMove(tasks, admin, mock.Mock(), MoveKind.EVACUATE)
    failure = PortError(Code.REJECTED, "It failed.")
    with mock.patch.object(readdressing.KeeperPorts, "made_for", side_effect=failure):
        try:
            return move.schedule(lambda _spec: "scheduled by Nova", objects.RequestSpec())
        except exception.NoValidHost:
            return "refused"


def claims_dropped_despite_an_error():
    """Two servers were deleted before their scheduling, and Placement fails once."""
    tasks, cleaner = mock.Mock(), mock.Mock()
    tasks.gate.census.in_each_cell.return_value = {}
    cleaner.ports_of.side_effect = lambda servers: {key: [] for key in servers}
    cleaner.drop_allocation.side_effect = [PortError(Code.UNAVAILABLE, "It is away."), [], []]
    sweep, lists = changes.Changes(tasks, cleaner), [{"a", "b"}, set(), set(), set()]
    with mock.patch.object(rows, "deleted_before_scheduling", side_effect=lists):
        for _ in lists:
            with contextlib.suppress(PortError):
                sweep.run()
    return [each.args[0] for each in cleaner.drop_allocation.call_args_list]
