"""Run an unmodified OpenStack control plane on loopback. See README.md."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parent
BIN = Path(sys.prefix) / "bin"
ROOT = Path(os.environ.get("CLOUD_DIR", Path(tempfile.gettempdir(), "stock-cloud"))).resolve()
BASE = int(os.environ.get("CLOUD_PORT", "21000"))
NAMES = "keystone placement neutron nova glance proxy mysql rabbit erlang epmd memcached"
PORT = {name: BASE + i for i, name in enumerate(NAMES.split())}
URL = {name: f"http://127.0.0.1:{port}" for name, port in PORT.items()}
PASSWORD = "secret"
RACKS = {"a1": "rack-a", "a2": "rack-a", "b1": "rack-b", "b2": "rack-b"}
TRANSPORT = f"rabbit://guest:guest@127.0.0.1:{PORT['rabbit']}/"
DATABASES = [
    "keystone",
    "placement",
    "neutron",
    "glance",
    "nova_api",
    "nova_cell0",
    "nova_cell1",
    "extra",
]
FILTERS = [
    "ComputeFilter",
    "ComputeCapabilitiesFilter",
    "ImagePropertiesFilter",
    "ServerGroupAntiAffinityFilter",
    "ServerGroupAffinityFilter",
    "PciPassthroughFilter",
]
EXTRA_OPTIONS = "\n# Set by `configure`:\n"
QUEUE_PREFIX = f"test-cloud-{BASE}"
STOP_SECONDS = 200  # Longer than Nova's graceful_shutdown_timeout.


def db(name):
    return f"mysql+pymysql://root@127.0.0.1:{PORT['mysql']}/{name}"


def conf(service):
    return str(ROOT / "etc" / service / f"{service}.conf")


def write_configs():
    import pci

    auth = f"""auth_type = password
auth_url = {URL["keystone"]}/v3
username = service
password = {PASSWORD}
project_name = service
user_domain_id = default
project_domain_id = default"""
    common = f"""[keystone_authtoken]
{auth}
interface = public
www_authenticate_uri = {URL["keystone"]}/v3
service_token_roles_required = true
memcached_servers = 127.0.0.1:{PORT["memcached"]}
memcache_use_advanced_pool = false
[oslo_concurrency]
lock_path = {ROOT}/lock
"""
    texts = {
        "keystone": f"""[database]
connection = {db("keystone")}
[fernet_tokens]
key_repository = {ROOT}/fernet
[fernet_receipts]
key_repository = {ROOT}/fernet
[credential]
key_repository = {ROOT}/credential
[identity]
password_hash_rounds = 4
[token]
expiration = 36000
[cache]
backend = dogpile.cache.memcached
memcache_servers = 127.0.0.1:{PORT["memcached"]}
""",
        "placement": f"[placement_database]\nconnection = {db('placement')}\n{common}",
        "glance": f"""[DEFAULT]
enabled_backends = file:file
[database]
connection = {db("glance")}
[paste_deploy]
flavor = keystone
config_file = {sys.prefix}/etc/glance/glance-api-paste.ini
[glance_store]
default_backend = file
[file]
filesystem_store_datadir = {ROOT}/images
[os_glance_staging_store]
filesystem_store_datadir = {ROOT}/staging
[os_glance_tasks_store]
filesystem_store_datadir = {ROOT}/tasks
{common}""",
        "neutron": f"""[DEFAULT]
transport_url = {TRANSPORT}
core_plugin = ml2
service_plugins = router,segments,qos,placement,trunk
api_paste_config = {sys.prefix}/etc/neutron/api-paste.ini
state_path = {ROOT}/state
dns_domain = lab.example.
dhcp_agent_notification = false
agent_down_time = 20
rpc_workers = 1
rpc_state_report_workers = 1
send_events_interval = 1
[database]
connection = {db("neutron")}
[ml2]
type_drivers = flat,vlan,vxlan
project_network_types = vxlan
mechanism_drivers = openvswitch,sriovnicswitch
extension_drivers = port_security,qos,dns
[ovs_driver]
vnic_type_prohibit_list = direct
[ml2_type_vlan]
network_vlan_ranges = rack-a,rack-b,fabric
[ml2_type_vxlan]
vni_ranges = 1:2000
[quotas]
quota_port = -1
quota_network = -1
quota_subnet = -1
[nova]
{auth}
[placement]
{auth}
{common}""",
        "nova": f"""[DEFAULT]
transport_url = {TRANSPORT}
my_ip = 127.0.0.1
state_path = {ROOT}/state
compute_driver = fake.LabDriver
vif_plugging_is_fatal = false
vif_plugging_timeout = 0
service_down_time = 30
report_interval = 5
[api_database]
connection = {db("nova_api")}
[database]
connection = {db("nova_cell1")}
[wsgi]
api_paste_config = {sys.prefix}/etc/nova/api-paste.ini
[conductor]
workers = 1
[scheduler]
workers = 1
query_placement_for_routed_network_aggregates = true
[filter_scheduler]
enabled_filters = {",".join(FILTERS)}
[quota]
instances = -1
cores = -1
ram = -1
[vnc]
enabled = false
[notifications]
notification_format = versioned
[oslo_messaging_notifications]
driver = log
[service_user]
send_service_user_token = true
{auth}
[neutron]
{auth}
[placement]
{auth}
{common}""",
    }
    for service, text in texts.items():
        Path(conf(service)).parent.mkdir(parents=True, exist_ok=True)
        Path(conf(service)).write_text(text)
    shutil.copy(conf("glance"), ROOT / "etc/glance/glance-api.conf")
    shutil.copy(f"{sys.prefix}/etc/nova/api-paste.ini", ROOT / "etc/nova")
    # A file of its own, so that a compute with a hypervisor that has no devices can leave it out.
    (ROOT / "etc/nova/pci.conf").write_text(f"[pci]\ndevice_spec = {json.dumps(pci.DEVICE_SPEC)}\n")
    for host in RACKS:
        (ROOT / "state" / host).mkdir(parents=True, exist_ok=True)
        (ROOT / f"etc/nova/{host}.conf").write_text(
            f"[DEFAULT]\nhost = {host}\nstate_path = {ROOT}/state/{host}\n"
            # A compute that is told of this database tries to reach the cells, and can die of it.
            "[api_database]\nconnection =\n"
        )
    (ROOT / "rabbitmq.conf").write_text(
        f"listeners.tcp.1 = 127.0.0.1:{PORT['rabbit']}\n"
        "distribution.listener.interface = 127.0.0.1\n"
    )
    users = {"admin": "admin", "demo": "demo", "service": "service"}
    (ROOT / "clouds.yaml").write_text(
        "clouds:\n"
        + "".join(
            f"  {user}:\n    auth: {{auth_url: '{URL['keystone']}/v3', username: {user}, "
            f"password: {PASSWORD}, project_name: {project}, user_domain_id: default, "
            "project_domain_id: default}\n"
            for user, project in users.items()
        )
    )


def wsgi(service, module, *pyargv, processes=1):
    return [
        BIN / "uwsgi",
        "--http11-socket",
        f"127.0.0.1:{PORT[service]}",
        "--module",
        f"{module}:application",
        "--master",
        "--lazy-apps",
        "--processes",
        str(processes),
        "--threads",
        "8",
        "--die-on-term",
        "--need-app",
        "--buffer-size",
        "65535",
        "--add-header",
        "Connection: close",
        "--virtualenv",
        sys.prefix,
        *(["--pyargv", " ".join(pyargv)] if pyargv else []),
    ]


def profile():
    """What `use` last put in place of stock Nova's conductor and computes; {} is stock."""
    path = ROOT / "profile.json"
    return json.loads(path.read_text()) if path.exists() else {}


def expand(command):
    return [word.format(bin=BIN, root=ROOT, nova_conf=conf("nova")) for word in command]


def commands():
    nova = ["--config-file", conf("nova")]
    neutron = ["--config-file", conf("neutron")]
    return {
        "mysql": [
            "mariadbd",
            "--no-defaults",
            f"--datadir={ROOT}/mysql",
            "--user=root",
            "--bind-address=127.0.0.1",
            f"--port={PORT['mysql']}",
            f"--socket={ROOT}/mysql.sock",
            "--max-connections=1000",
            "--character-set-server=utf8",
            "--innodb-flush-log-at-trx-commit=2",
        ],
        # Debian's wrapper would drop our variables.
        "rabbit": ["/usr/lib/rabbitmq/bin/rabbitmq-server"],
        "epmd": ["epmd", "-address", "127.0.0.1", "-port", str(PORT["epmd"])],
        "memcached": ["memcached", "-u", "root", "-l", "127.0.0.1", "-p", str(PORT["memcached"])],
        "keystone": wsgi("keystone", "keystone.wsgi.api"),
        "placement": wsgi("placement", "placement.wsgi.api"),
        "glance": wsgi("glance", "glance.wsgi.api"),
        "neutron": wsgi("neutron", "neutron.wsgi.api", *neutron, processes=2),
        "neutron-rpc": [BIN / "neutron-rpc-server", *neutron],
        "proxy": [sys.executable, HERE / "proxy.py"],
        "nova": wsgi("nova", "nova.wsgi.osapi_compute"),
        "conductor": [BIN / "nova-conductor", *nova],
        "scheduler": [BIN / "nova-scheduler", *nova],
        "agents": [sys.executable, HERE / "agents.py"],
        **{
            host: [
                sys.executable,
                HERE / "compute.py",
                *nova,
                "--config-file",
                ROOT / f"etc/nova/{host}.conf",
                "--config-file",
                ROOT / "etc/nova/pci.conf",
            ]
            for host in RACKS
        },
        **{name: expand(command) for name, command in profile().get("services", {}).items()},
    }


def environment():
    return {
        **os.environ,
        "CLOUD_DIR": str(ROOT),
        "CLOUD_PORT": str(BASE),
        "HOME": str(ROOT),
        "OS_KEYSTONE_CONFIG_DIR": f"{ROOT}/etc/keystone",
        "OS_PLACEMENT_CONFIG_DIR": f"{ROOT}/etc/placement",
        "OS_GLANCE_CONFIG_DIR": f"{ROOT}/etc/glance",
        "OS_NEUTRON_CONFIG_DIR": f"{ROOT}/etc/neutron",
        "OS_NOVA_CONFIG_DIR": f"{ROOT}/etc/nova",
        "OS_NOVA_DISABLE_EVENTLET_PATCHING": "true",
        "RABBITMQ_CONFIG_FILE": f"{ROOT}/rabbitmq.conf",
        "RABBITMQ_NODENAME": f"lab{BASE}@localhost",
        "RABBITMQ_MNESIA_BASE": f"{ROOT}/rabbit",
        "RABBITMQ_LOG_BASE": f"{ROOT}/log",
        "RABBITMQ_ENABLED_PLUGINS_FILE": f"{ROOT}/rabbit-plugins",
        "RABBITMQ_DIST_PORT": str(PORT["erlang"]),
        "ERL_EPMD_PORT": str(PORT["epmd"]),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
    }


def lossless_shutdown(name):
    """Settings under which one of Nova's RPC services loses no message on SIGTERM.

    By default oslo.messaging deletes its fanout queue as it closes, and meanwhile acknowledges and
    drops whatever arrived after it stopped listening. Its queue manager skips the deletion. Queue
    names then come from the process name, so each copy of a service needs its own.
    """
    if name not in ("conductor", "scheduler", *RACKS):
        return {}
    return {
        "OS_OSLO_MESSAGING_RABBIT__USE_QUEUE_MANAGER": "true",
        "OS_OSLO_MESSAGING_RABBIT__HOSTNAME": QUEUE_PREFIX,
        "OS_OSLO_MESSAGING_RABBIT__PROCESSNAME": f"{name}-{time.time_ns()}",
    }


def run(*command):
    with open(ROOT / "log/setup.log", "a") as log:
        subprocess.run(
            [str(word) for word in command],
            env=environment(),
            check=True,
            cwd=ROOT,
            stdout=log,
            stderr=log,
        )


def start(*names):
    for name in names:
        with open(ROOT / f"log/{name}.log", "a") as log:
            process = subprocess.Popen(
                [str(word) for word in commands()[name]],
                cwd=ROOT,
                env={**environment(), **lossless_shutdown(name), "CLOUD_SERVICE": name},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (ROOT / f"pid/{name}").write_text(str(process.pid))


def running(name):
    """The service's pid, or None unless that is a live process that this cloud started."""
    with suppress(FileNotFoundError, ProcessLookupError):
        pid = int((ROOT / f"pid/{name}").read_text())
        if Path(f"/proc/{pid}/cwd").resolve(strict=True).is_relative_to(ROOT):
            return pid
    return None


def require(*names):
    """Raise unless these services are running, rather than wait for what they will never do."""
    for name in names:
        if not running(name):
            raise RuntimeError(f"{name} is not running; see {ROOT}/log/{name}.log")


def kill(*names):
    """SIGKILL the process group of each named service that this cloud started."""
    for name in names:
        if pid := running(name):
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
        (ROOT / f"pid/{name}").unlink(missing_ok=True)


def stop(*names):
    """SIGTERM the named services and wait for them. One that will not go is killed, and raises."""
    for name in names:
        if pid := running(name):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
    try:
        until(f"the end of {', '.join(names)}", lambda: not any(map(running, names)), STOP_SECONDS)
    finally:
        kill(*names)


def until(what, check, seconds=180, every=0.2):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := check():
                return result
        time.sleep(every)
    raise TimeoutError(f"{what}: not within {seconds} s; logs are in {ROOT}/log")


def listening(name):
    until(name, lambda: socket.create_connection(("127.0.0.1", PORT[name]), 1).close() or True)


def answering(name):
    path = "/v3" if name == "keystone" else "/healthcheck" if name == "glance" else "/"
    until(name, lambda: urllib.request.urlopen(URL[name] + path, timeout=60).status)


def on_the_bus(name, seconds=60):
    """Wait until the service has connected to RabbitMQ. One that never does is let be."""

    def connected():
        require(name)
        with suppress(psutil.Error):
            leader = psutil.Process(running(name))
            return any(
                connection.raddr and connection.raddr.port == PORT["rabbit"]
                for process in (leader, *leader.children(recursive=True))
                for connection in process.net_connections()
            )
        return False

    with suppress(TimeoutError):
        until(name, connected, seconds)


def set_up_keystone():
    import seed

    manage = [BIN / "keystone-manage", "--config-file", conf("keystone")]
    owner = ["--keystone-user", "root", "--keystone-group", "root"]
    run(*manage, "db_sync")
    run(*manage, "fernet_setup", *owner)
    run(*manage, "credential_setup", *owner)
    run(
        *manage,
        "bootstrap",
        "--bootstrap-password",
        PASSWORD,
        "--bootstrap-region-id",
        "lab",
        *(f"--bootstrap-{kind}-url={URL['keystone']}/v3" for kind in ("public", "internal")),
    )
    start("keystone")
    answering("keystone")
    seed.identity()


def sync_nova():
    manage = [BIN / "nova-manage", "--config-file", conf("nova")]
    run(*manage, "api_db", "sync")
    run(*manage, "cell_v2", "map_cell0", "--database_connection", db("nova_cell0"))
    run(*manage, "cell_v2", "create_cell", "--name", "cell1")
    run(*manage, "db", "sync")


def up():
    import seed

    if ROOT.exists():
        sys.exit(f"{ROOT} exists: run 'down' first")
    for folder in ("log/guests", "pid", "lock", "faults", "state/wiring"):
        (ROOT / folder).mkdir(parents=True)
    write_configs()
    run(
        "mariadb-install-db",
        "--no-defaults",
        f"--datadir={ROOT}/mysql",
        "--user=root",
        "--auth-root-authentication-method=normal",
    )
    start("mysql", "epmd", "memcached", "rabbit")
    listening("mysql")
    run(
        "mariadb",
        f"--socket={ROOT}/mysql.sock",
        "-e",
        ";".join(f"create database {name}" for name in DATABASES),
    )
    with ThreadPoolExecutor(3) as pool:
        jobs = [
            pool.submit(
                run, BIN / "neutron-db-manage", "--config-file", conf("neutron"), "upgrade", "heads"
            ),
            pool.submit(sync_nova),
            pool.submit(set_up_keystone),
            pool.submit(
                run, BIN / "placement-manage", "--config-file", conf("placement"), "db", "sync"
            ),
            pool.submit(run, BIN / "glance-manage", "--config-file", conf("glance"), "db_sync"),
        ]
        for job in jobs:
            job.result()
    listening("rabbit")
    start("placement", "glance", "neutron", "proxy", "nova", "conductor")
    for name in ("placement", "glance", "neutron", "nova"):
        answering(name)
    on_the_bus("conductor")  # A compute whose first call is lost waits 10 s to repeat it.
    start("scheduler", "neutron-rpc", *RACKS)
    seed.wait_for_computes()
    start("agents")
    run(BIN / "nova-manage", "--config-file", conf("nova"), "cell_v2", "discover_hosts")
    seed.resources()
    print(f"up: export OS_CLIENT_CONFIG_FILE={ROOT}/clouds.yaml OS_CLOUD=demo")


def conductors():
    """The names of nova-conductor and of every service that the profile runs beside it."""
    return list({"conductor": None, **profile().get("services", {})})


def read_profile(name):
    return {} if name == "stock" else json.loads(Path(name).read_text())


def install(chosen, stock_hosts):
    """Write a profile's files and run its set-up. Services take it up when they next start."""
    if unknown := set(stock_hosts) - set(RACKS):
        raise ValueError(f"no such host: {', '.join(sorted(unknown))}")
    (ROOT / "profile.json").write_text(json.dumps({**chosen, "stock_hosts": stock_hosts}))
    values = {"root": ROOT, "transport": TRANSPORT, "keystone": URL["keystone"], "db": db("extra")}
    for filename, lines in chosen.get("files", {}).items():
        (ROOT / "etc" / filename).write_text("\n".join(lines).format(**values) + "\n")
    for command in chosen.get("setup", []):
        run(*expand(command))


def use(name, *stock_hosts):
    """Restart conductors and computes from a profile file, or as 'stock'. Servers are kept."""
    import seed

    chosen = read_profile(name)
    kill(*conductors(), *RACKS)
    install(chosen, stock_hosts)
    start(*conductors())
    on_the_bus("conductor")
    since = time.time()
    start(*RACKS)
    seed.wait_for_heartbeats(since)


def roll(name, *stock_hosts, computes=RACKS):
    """Like `use`, but one service at a time and gracefully, so that boots in flight survive."""
    before = conductors()
    install(read_profile(name), stock_hosts)
    restart(*reversed(conductors()), *computes)  # nova-conductor after the services that it calls.
    stop(*set(before) - set(conductors()))


def restart(*names):
    """Restart services gracefully, in turn, and wait for each to be back."""
    import seed

    for name in names:
        if name in RACKS:
            with drained(name):
                stop(name)
                since = time.time()
                start(name)
                seed.wait_for_heartbeats(since, [name])
        elif name in (*conductors(), "scheduler"):
            replace(name)
        else:
            stop(name)
            start(name)
            if name in PORT:
                (answering if commands()[name][0] == BIN / "uwsgi" else listening)(name)


def replace(name):
    """Start a second copy of an RPC service, then stop the first."""
    with suppress(FileNotFoundError):
        (ROOT / f"pid/{name}").rename(ROOT / f"pid/{name}.old")
    try:
        start(name)
        on_the_bus(name)
    finally:
        stop(f"{name}.old")


@contextmanager
def drained(host, seconds=60):
    """Keep builds off a host: a compute that starts fails every build that has a claim on it."""
    from api import Api

    admin = Api()

    def building():
        found = admin("GET", "nova", "/servers?all_tenants=1&status=BUILD")["servers"]
        return {server["id"] for server in found}

    [service] = admin("GET", "nova", f"/os-services?binary=nova-compute&host={host}")["services"]
    if service["status"] == "disabled" or not running(host):
        yield
        return
    path = f"/os-services/{service['id']}"
    admin("PUT", "nova", path, {"status": "disabled"})
    try:
        earlier = building()  # Any of these may have the host as an alternate.
        with suppress(TimeoutError):
            until("builds", lambda: not earlier & building(), seconds, every=0.5)
        yield
    finally:
        admin("PUT", "nova", path, {"status": "enabled"})


def configure(*settings):
    """Replace nova.conf's extra options with these, each 'SECTION.OPTION=VALUE', and restart."""
    lines = []
    for setting in settings:
        if not (parts := re.fullmatch(r"(\w+)\.(\w+)=(.*)", setting)):
            raise ValueError(f"{setting!r} is not SECTION.OPTION=VALUE")
        lines.append("[{}]\n{} = {}\n".format(*parts.groups()))
    path = Path(conf("nova"))
    base, _, old = path.read_text().partition(EXTRA_OPTIONS)
    path.write_text(base + EXTRA_OPTIONS + "".join(lines))
    changed = set(re.findall(r"\[.*\n.*\n", old)) ^ set(lines)
    if changed:
        restart("scheduler", *reversed(conductors()))
    if not all(line.startswith(("[scheduler]", "[filter_scheduler]")) for line in changed):
        restart("nova", *RACKS)


def down():
    kill(*(pidfile.name for pidfile in ROOT.glob("pid/*")))
    if ROOT.exists():
        for counter in Path("/dev/shm").glob(f"{QUEUE_PREFIX}_*_qmanager"):
            counter.unlink()
    shutil.rmtree(ROOT, ignore_errors=True)


if __name__ == "__main__":
    verbs = {
        verb.__name__: verb for verb in (up, down, start, stop, kill, restart, use, roll, configure)
    }
    if len(sys.argv) < 2 or sys.argv[1] not in verbs:
        sys.exit(f"usage: cloud.py {'|'.join(verbs)} [ARGUMENT...]")
    verbs[sys.argv[1]](*sys.argv[2:])
