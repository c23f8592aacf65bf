"""The steps that take a configured cloud to one that can boot a server."""

import contextlib
import sqlite3
from collections.abc import Mapping

from orchestrator.sandbox import programs
from orchestrator.sandbox.deployment import Account, Deployment
from orchestrator.sandbox.layout import ACCOUNTS, DATABASES, REGION
from orchestrator.sandbox.topology import HOSTS


def on_sqlite(cloud: Deployment) -> None:
    """Each service starts as early as it can, so that the machine's cores stay busy."""
    for name in DATABASES:
        with contextlib.closing(sqlite3.connect(cloud.layout.root / f"{name}.db")) as database:
            database.execute("PRAGMA journal_mode = WAL")
    cloud.start("neutron", "keystone", "placement", "glance")
    if "proxy" in cloud.layout.ports:
        cloud.start("proxy")
    create_nova_databases(cloud, {"cell1": cloud.layout.transport_url})
    cloud.start("nova")
    add_accounts_and_catalog(cloud)
    cloud.start("conductor", "scheduler")
    cloud.wait_for("placement")
    add_computes(cloud)
    add_agents(cloud)


def create_nova_databases(cloud: Deployment, cells: Mapping[str, str]) -> None:
    """`cells` has the transport URL of each cell."""

    def manage(*words: str) -> None:
        cloud.run(programs.nova_manage(cloud.layout, *words))

    def database(cell: str) -> str:
        return f"--database_connection={cloud.layout.database_url(f'nova_{cell}')}"

    manage("api_db", "sync")
    manage("cell_v2", "map_cell0", database("cell0"))
    for cell, bus in cells.items():
        manage("cell_v2", "create_cell", f"--name={cell}", f"--transport-url={bus}", database(cell))
    manage("db", "sync")


def add_accounts_and_catalog(cloud: Deployment) -> None:
    cloud.wait_for("keystone")
    layout, keystone = cloud.layout, Account(cloud.layout, "admin").keystone

    def add(kind: str, **fields: str) -> str:
        return str(keystone.post(f"/{kind}s", json={kind: fields}).json()[kind]["id"])

    roles = {role["name"]: role["id"] for role in keystone.get("/roles").json()["roles"]}
    for name in ACCOUNTS.keys() - {"admin"}:
        project = add("project", name=name, domain_id="default")
        user = add("user", name=name, password=layout.passwords[name], domain_id="default")
        for role in ACCOUNTS[name]:
            keystone.put(f"/projects/{project}/users/{user}/roles/{roles[role]}")
    endpoints = {
        "placement": layout.url("placement"),
        "network": layout.url("proxy" if "proxy" in layout.ports else "neutron"),
        "image": layout.url("glance"),
        "compute": layout.url("nova") + "/v2.1",
    }
    for kind, url in endpoints.items():
        service = add("service", type=kind, name=kind)
        for interface in ("public", "internal"):
            add("endpoint", service_id=service, interface=interface, region_id=REGION, url=url)


def add_computes(cloud: Deployment) -> None:
    cloud.wait_on_bus("conductor")  # A compute whose first call is lost waits 10 s to repeat it.
    cloud.start(*HOSTS)
    for host in HOSTS:
        cloud.wait_on_bus(host)
    cloud.until("the computes", lambda: len(cloud.providers(resources="VCPU:1")) == len(HOSTS))
    cloud.run(programs.nova_manage(cloud.layout, "cell_v2", "discover_hosts"))
    cloud.wait_for("nova")


def add_agents(cloud: Deployment) -> None:
    """The computes come first, because their providers are the parents of the agents' providers."""

    def synced(host: str) -> bool:
        agents = cloud.neutron.get("/agents", params={"host": host}).json()["agents"]
        return [agent["resources_synced"] for agent in agents] == [True, True]

    cloud.wait_for("neutron")
    cloud.start("agents")
    cloud.until("the agents' providers", lambda: all(map(synced, HOSTS)))
