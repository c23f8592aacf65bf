"""Where the cloud's files and ports are, and which options it was started with."""

import json
import os
import re
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import pymysql
from orchestrator.sandbox import layout
from orchestrator.sandbox.spool import Spool
from orchestrator.sandbox.switches import Switches
from orchestrator.sandbox.topology import HOSTS

HERE = Path(__file__).resolve().parent
PROFILE = str(HERE / "profile.json")  # The product's.
BIN = Path(sys.prefix) / "bin"
ROOT = Path(os.environ.get("CLOUD_DIR", Path(tempfile.gettempdir(), "stock-cloud"))).resolve()
_SAVED = ROOT / "options.json"
_OPTION_VALUES = {
    "CLOUD_BACKEND": "system|sandbox",
    "CLOUD_CELLS": "[12]",
    "CLOUD_SECOND_CELL": "b1,b2|b2",
    "CLOUD_QUEUES": "classic|quorum",
    "CLOUD_DATABASE": "plain|tls",
    "CLOUD_CONDUCTORS": "[1-9][0-9]?",
    "CLOUD_CONCURRENCY": "eventlet|threading",
    "CLOUD_DATAPLANE": "simulated|ovn|libvirt",
    "CLOUD_SERVICE_BIN": "/.+",
    "CLOUD_COMPUTE_BIN": "/.+",
}


def _options():
    """`up` takes them from the environment. They then hold for as long as the cloud exists."""
    if (ROOT / "pid").exists():
        return json.loads(_SAVED.read_text()) if _SAVED.exists() else {}
    given = {name: os.environ[name] for name in _OPTION_VALUES if os.environ.get(name)}
    for name, value in given.items():
        if not re.fullmatch(_OPTION_VALUES[name], value):
            sys.exit(f"{name} cannot be {value!r}: see {HERE}/README.md")
    if given.get("CLOUD_BACKEND") == "sandbox" and (
        others := given.keys() - {"CLOUD_BACKEND", "CLOUD_CONDUCTORS"}
    ):
        sys.exit(f"CLOUD_BACKEND=sandbox cannot go with {', '.join(sorted(others))}.")
    return given


OPTIONS = _options()
SYSTEM = OPTIONS.get("CLOUD_BACKEND") != "sandbox"
SWITCHES, SPOOL = Switches(ROOT), Spool(ROOT / "bus")
SERVICE_BIN = Path(OPTIONS.get("CLOUD_SERVICE_BIN", BIN))
COMPUTE_BIN = Path(OPTIONS.get("CLOUD_COMPUTE_BIN", BIN))
RACKS = HOSTS
CELLS = {}
if OPTIONS.get("CLOUD_CELLS") == "2":
    _second = OPTIONS.get("CLOUD_SECOND_CELL", "b1,b2").split(",")
    CELLS = {"cell1": [host for host in RACKS if host not in _second], "cell2": _second}
TLS = OPTIONS.get("CLOUD_DATABASE") == "tls"
CA_FILE, SERVER_PEM = ROOT / "etc/database-ca.pem", ROOT / "etc/database.pem"
LIBVIRT = OPTIONS.get("CLOUD_DATAPLANE") == "libvirt"
OVN = LIBVIRT or OPTIONS.get("CLOUD_DATAPLANE") == "ovn"
BASE = int(os.environ.get("CLOUD_PORT", "21000"))
NAMES = "keystone placement neutron nova glance proxy mysql rabbit erlang epmd memcached"
if CELLS:
    NAMES += " cell2-db cell2-bus"  # Relays. Kill one for an outage of cell2 alone.
PORT = {name: BASE + i for i, name in enumerate(NAMES.split())}
URL = {name: f"http://127.0.0.1:{port}" for name, port in PORT.items()}
PASSWORD, REGION = "secret", layout.REGION
TRANSPORT = f"rabbit://guest:guest@127.0.0.1:{PORT['rabbit']}/" if SYSTEM else SPOOL.url
BUSES = {
    cell: f"rabbit://guest:guest@127.0.0.1:{PORT.get(f'{cell}-bus', PORT['rabbit'])}/{cell}"
    for cell in CELLS
}
DATABASES = [*layout.DATABASES, "extra", *(["nova_cell2"] if CELLS else [])]
QUEUE_PREFIX = f"test-cloud-{BASE}"


def db(name):
    if not SYSTEM:  # The services run in ROOT, but portctl does not.
        return f"sqlite:///{ROOT}/extra.db" if name == "extra" else layout.sqlite_url(name)
    port = PORT["cell2-db" if name == "nova_cell2" else "mysql"]
    # The ledger gets its certificate authority as the manual says, from `connection_parameters`.
    query = f"?ssl_ca={CA_FILE}" if TLS and name != "extra" else ""
    return f"mysql+pymysql://root@127.0.0.1:{port}/{name}{query}"


LAYOUT = layout.Layout(ROOT, PORT, dict.fromkeys(layout.ACCOUNTS, PASSWORD), TRANSPORT, db)


def connect(database):
    # Without TLS, loading the system's certificates would cost far more than a query.
    tls = {"ssl_ca": str(CA_FILE)} if TLS else {"ssl_disabled": True}
    address = {"host": "127.0.0.1", "port": PORT["mysql"], "user": "root"}
    return pymysql.connect(**address, **tls, database=database, autocommit=True)


def conf(service):
    return str(LAYOUT.conf(service))


def nova_conf(name):
    """The configuration file of this cell's conductor, or of this compute."""
    cell = next((cell for cell, hosts in CELLS.items() if name in (cell, *hosts)), None)
    return str(LAYOUT.conf("nova", cell))


def nova_release():
    """The major version of the installed Nova. The other services are of the same release."""
    return int(metadata.version("nova").partition(".")[0])


def uses_eventlet():
    usual = "eventlet" if nova_release() < 34 else "threading"
    return OPTIONS.get("CLOUD_CONCURRENCY", usual) == "eventlet"


def save_options():
    if OPTIONS:
        _SAVED.write_text(json.dumps(OPTIONS))
