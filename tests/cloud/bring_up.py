"""Make the cloud from nothing, and take it down."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from orchestrator.sandbox import bring_up
from orchestrator.sandbox.deployment import Deployment

import processes
import seed
from configs import write_configs
from dataplane import hosts, namespaces
from processes import answering, kill, listening, on_the_bus, run, running, start
from programs import python
from rollout import configure
from settings import (
    BIN,
    BUSES,
    CELLS,
    COMPUTE_BIN,
    DATABASES,
    LAYOUT,
    OVN,
    PASSWORD,
    QUEUE_PREFIX,
    RACKS,
    REGION,
    ROOT,
    SPOOL,
    SYSTEM,
    TRANSPORT,
    URL,
    conf,
    nova_conf,
    nova_release,
    save_options,
    uses_eventlet,
)

RABBITMQCTL = "/usr/lib/rabbitmq/bin/rabbitmqctl"


class Detached(Deployment):
    """Unlike the sandbox's, these processes outlive the command that starts them."""

    def __init__(self):
        self.connect(LAYOUT)

    def start(self, *names):
        processes.start(*names)

    def run(self, words):
        processes.run(*python(words))

    def wait_on_bus(self, name):
        on_the_bus(name)

    def ended(self):
        return [file.name for file in ROOT.glob("pid/*") if not running(file.name)]


def set_up_keystone(cloud):
    manage = [BIN / "keystone-manage", "--config-file", conf("keystone")]
    run(*manage, "db_sync")
    run(
        *manage,
        "bootstrap",
        f"--bootstrap-password={PASSWORD}",
        f"--bootstrap-region-id={REGION}",
        *(f"--bootstrap-{kind}-url={URL['keystone']}/v3" for kind in ("public", "internal")),
    )
    start("keystone")
    bring_up.add_accounts_and_catalog(cloud)


def sync_nova(cloud):
    for cell in CELLS:
        run(BIN / "nova-manage", "--config-file", nova_conf(cell), "db", "sync", "--local_cell")
    bring_up.create_nova_databases(cloud, BUSES or {"cell1": TRANSPORT})


def on_system_servers(cloud):
    """MariaDB, RabbitMQ, memcached and uWSGI, as in a real cloud."""
    run(
        "mariadb-install-db",
        "--no-defaults",
        f"--datadir={ROOT}/mysql",
        "--user=root",
        "--auth-root-authentication-method=normal",
    )
    start("mysql", "epmd", "memcached", "rabbit", *(["cell2-db", "cell2-bus"] if CELLS else []))
    if OVN:
        hosts.up()
    listening("mysql")
    run(
        "mariadb",
        f"--socket={ROOT}/mysql.sock",
        "-e",
        ";".join(f"create database {name}" for name in DATABASES),
    )

    def manage(command, file, *words):
        return pool.submit(run, BIN / command, "--config-file", file, *words)

    with ThreadPoolExecutor(3) as pool:
        jobs = [
            manage("neutron-db-manage", conf("neutron"), "upgrade", "heads"),
            pool.submit(sync_nova, cloud),
            pool.submit(set_up_keystone, cloud),
            manage("placement-manage", conf("placement"), "db", "sync"),
            manage("glance-manage", LAYOUT.conf("glance", "glance-api"), "db_sync"),
        ]
        for job in jobs:
            job.result()
    listening("rabbit")
    for cell in CELLS:
        run(RABBITMQCTL, "add_vhost", cell)
        run(RABBITMQCTL, "set_permissions", "-p", cell, "guest", ".*", ".*", ".*")
    start("placement", "glance", "neutron", "proxy", "nova", "conductor", *CELLS)
    for name in ("placement", "glance", "neutron", "nova"):
        answering(name)
    for cell in CELLS:
        on_the_bus(cell)
    start("scheduler", "neutron-ovn" if OVN else "neutron-rpc")
    bring_up.add_computes(cloud)
    if OVN:
        start("agents")
        bandwidth = {"resources": "NET_BW_EGR_KILOBIT_PER_SEC:1"}
        cloud.until("OVN's providers", lambda: len(cloud.providers(**bandwidth)) == len(RACKS))
    else:
        bring_up.add_agents(cloud)


def up():
    if ROOT.exists():
        sys.exit(f"{ROOT} exists: run 'down' first")
    if nova_release() < 33 and not uses_eventlet():
        sys.exit("Before Nova 33, the conductor and the computes need eventlet.")
    (ROOT / "pid").mkdir(parents=True)
    save_options()
    write_configs()
    cloud = Detached()
    if SYSTEM:
        on_system_servers(cloud)
    else:
        SPOOL.create()
        bring_up.on_sqlite(cloud)
    seed.resources(cloud)
    if COMPUTE_BIN != BIN:  # Nova reads the computes' oldest version when it starts.
        kill(*RACKS)  # A compute of Nova 33 needs minutes to stop gracefully.
        configure("upgrade_levels.compute=auto")
    print(f"up: export OS_CLIENT_CONFIG_FILE={ROOT}/clouds.yaml OS_CLOUD=demo")


def down():
    kill(*(pidfile.name for pidfile in ROOT.glob("pid/*")))
    if OVN:
        namespaces.remove_all()
    if ROOT.exists():
        for counter in Path("/dev/shm").glob(f"{QUEUE_PREFIX}_*_qmanager"):
            counter.unlink()
    shutil.rmtree(ROOT, ignore_errors=True)
