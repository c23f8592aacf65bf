"""The command line and the environment of each service."""

import json
import os
import sys
import time

from orchestrator.sandbox import programs

from dataplane.namespaces import on
from dataplane.services import commands as dataplane_commands
from settings import (
    BASE,
    BIN,
    BUSES,
    CELLS,
    COMPUTE_BIN,
    HERE,
    LAYOUT,
    LIBVIRT,
    OVN,
    PORT,
    QUEUE_PREFIX,
    RACKS,
    ROOT,
    SERVER_PEM,
    SERVICE_BIN,
    SYSTEM,
    TLS,
    conf,
    nova_conf,
    nova_release,
    uses_eventlet,
)

WSGI_SCRIPTS = {  # Before 2025.1, the services have no WSGI modules.
    "keystone": "keystone-wsgi-public",
    "placement": "placement-api",
    "glance": "glance-wsgi-api",
    "nova": "nova-api-wsgi",
}


def wsgi(service, module, *pyargv, processes=1):
    application, release = ["--module", f"{module}:application"], nova_release()
    if release < 31:
        if service == "neutron":
            return [BIN / "neutron-server", *pyargv]
        application = ["--wsgi-file", BIN / WSGI_SCRIPTS[service]]
    # Under eventlet, a uWSGI process can have only one thread.
    green = {"nova": uses_eventlet(), "neutron": release < 34, "glance": release < 34}.get(service)
    if green and service == "nova":
        processes += 1
    return [
        BIN / "uwsgi",
        "--http11-socket",
        f"127.0.0.1:{PORT[service]}",
        *application,
        "--master",
        "--lazy-apps",
        "--processes",
        str(processes),
        "--threads",
        "1" if green else "8",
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


def expand(command, cell=None):
    is_service = command[0] in ("{bin}/portctl", "{bin}/port-conductor")
    values = {"bin": SERVICE_BIN if is_service else BIN, "root": ROOT, "nova_conf": nova_conf(cell)}
    return [word.format(**values) for word in command]


def profile_services():
    """The profile's command and cell for each name. Each cell gets a copy of every service."""
    services = {}
    for cell in (None, *CELLS):
        for name, command in profile().get("services", {}).items():
            if cell:
                name = cell if name == "conductor" else f"{name}-{cell}"
            services[name] = expand(command, cell), cell
    return services


def python(words, directory=BIN):
    """The command line for one of the sandbox's commands."""
    first, *rest = words
    return [directory / "python", *words] if first == "-m" else script([directory / first, *rest])


def script(command):
    """The sandbox's fork server does this for every program of Nova's."""
    if not SYSTEM and "nova-" in os.path.basename(command[0]):
        return [sys.executable, HERE / "on_sqlite.py", *command]
    return command


def compute(host):
    files = [nova_conf(host), LAYOUT.conf("nova", host)]
    chosen, main = profile(), programs.STOCK_COMPUTE
    if host not in chosen.get("stock_hosts", ()):
        main = chosen.get("compute_main", main)
    if not OVN:
        return python(programs.compute([*files, LAYOUT.conf("nova", "pci")], main), COMPUTE_BIN)
    driver = "dataplane.drivers:" + ("GuestDriver" if LIBVIRT else "PluggingDriver")
    words = python(programs.compute(files, main, driver), COMPUTE_BIN)
    return on(host, "env", f"PYTHONPATH={HERE}", *words)


def system_commands():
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
            *([f"--ssl-cert={SERVER_PEM}", "--require-secure-transport"] if TLS else []),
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
        "nova": wsgi("nova", "nova.wsgi.osapi_compute"),
        "neutron-ovn": [BIN / "neutron-ovn-maintenance-worker", *neutron],
    }


def commands():
    return {
        **{name: python(words) for name, words in programs.stock(LAYOUT).items()},
        **(system_commands() if SYSTEM else {}),
        **(dataplane_commands() if OVN else {}),
        **{host: compute(host) for host in RACKS},
        **{cell: [BIN / "nova-conductor", "--config-file", nova_conf(cell)] for cell in CELLS},
        **{
            relay: [sys.executable, HERE / "relay.py", PORT[relay], PORT[target]]
            for relay, target in (("cell2-db", "mysql"), ("cell2-bus", "rabbit"))
            if CELLS
        },
        **{name: script(command) for name, (command, _cell) in profile_services().items()},
    }


def conductors():
    """The names of each nova-conductor and of every service that the profile runs beside it."""
    return list({"conductor": None, **CELLS, **profile_services()})


def environment():
    return {
        **os.environ,
        **programs.environment(LAYOUT),
        "CLOUD_DIR": str(ROOT),
        "CLOUD_PORT": str(BASE),
        "OS_NOVA_DISABLE_EVENTLET_PATCHING": "false" if uses_eventlet() else "true",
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
    if not SYSTEM or name not in ("conductor", "scheduler", *CELLS, *RACKS):
        return {}
    return {
        "OS_OSLO_MESSAGING_RABBIT__USE_QUEUE_MANAGER": "true",
        "OS_OSLO_MESSAGING_RABBIT__HOSTNAME": QUEUE_PREFIX,
        "OS_OSLO_MESSAGING_RABBIT__PROCESSNAME": f"{name}-{time.time_ns()}",
    }


def own_environment(name):
    _command, cell = profile_services().get(name, (None, None))
    bus = {"OS_DEFAULT__TRANSPORT_URL": BUSES[cell]} if cell else {}
    return {**environment(), **lossless_shutdown(name), **bus}
