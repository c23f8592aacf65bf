"""Make the cloud from nothing, and take it down."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from configs import write_configs
from dataplane import hosts, namespaces
from processes import answering, kill, listening, on_the_bus, run, start
from rollout import configure
from settings import (
    BIN,
    BUSES,
    CELLS,
    COMPUTE_BIN,
    DATABASES,
    OVN,
    PASSWORD,
    QUEUE_PREFIX,
    RACKS,
    ROOT,
    URL,
    conf,
    db,
    nova_conf,
    nova_release,
    save_options,
    uses_eventlet,
)

RABBITMQCTL = "/usr/lib/rabbitmq/bin/rabbitmqctl"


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
    if not CELLS:
        run(*manage, "cell_v2", "create_cell", "--name", "cell1")
    run(*manage, "db", "sync")
    for cell in CELLS:
        run(BIN / "nova-manage", "--config-file", nova_conf(cell), "db", "sync", "--local_cell")
        addresses = ["--transport-url", BUSES[cell], "--database_connection", db(f"nova_{cell}")]
        run(*manage, "cell_v2", "create_cell", "--name", cell, *addresses)


def up():
    import seed

    if ROOT.exists():
        sys.exit(f"{ROOT} exists: run 'down' first")
    if nova_release() < 33 and not uses_eventlet():
        sys.exit("Before Nova 33, the conductor and the computes need eventlet.")
    for folder in ("log/guests", "pid", "lock", "faults", "state/wiring"):
        (ROOT / folder).mkdir(parents=True)
    save_options()
    write_configs()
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
    for cell in CELLS:
        run(RABBITMQCTL, "add_vhost", cell)
        run(RABBITMQCTL, "set_permissions", "-p", cell, "guest", ".*", ".*", ".*")
    start("placement", "glance", "neutron", "proxy", "nova", "conductor", *CELLS)
    for name in ("placement", "glance", "neutron", "nova"):
        answering(name)
    for name in ("conductor", *CELLS):
        on_the_bus(name)  # A compute whose first call is lost waits 10 s to repeat it.
    start("scheduler", "neutron-ovn" if OVN else "neutron-rpc", *RACKS)
    seed.wait_for_computes()
    start("agents")
    run(BIN / "nova-manage", "--config-file", conf("nova"), "cell_v2", "discover_hosts")
    seed.resources()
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
