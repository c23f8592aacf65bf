"""Make our manager as nova-conductor does, fork, and bind ports on its threads in the child.

It prints what happened as JSON. Every wait needs another thread of the same process. So under
eventlet, a lock or a socket that blocks the whole process makes this hang or fail.
"""

from orchestrator.nova import main  # noqa: I001 - the command imports this before Nova
from nova.cmd import conductor as command

import json
import os
import pkgutil
import signal
import sys
import threading
import traceback
from unittest import mock

from nova import config, context, objects, service

PATIENCE = 120  # Only so that a hang ends.
SERVERS = [f"server-{number}" for number in range(4)]


def work(manager, neutron):
    from flows.model import Candidate, Nic, Request
    from flows.runtime import patience
    from orchestrator.nova.conductor.rpc_clients import CURRENT
    from orchestrator.nova.ports import Ports
    from tests.doubles import World

    world, found, threads = World(), {}, manager.compute_task_mgr.threads
    project = world.add_project()
    net = world.add_network(project, "10.0.0.0/24")
    together = threading.Barrier(len(SERVERS), timeout=PATIENCE)

    def list_ports(_seen):
        together.wait()
        return 200, {"ports": []}

    neutron.routes["/ports"] = list_ports
    threading.Thread(target=neutron.serve_forever, daemon=True).start()

    def boot(server):
        services = mock.Mock()
        services.cloud.network, services.cloud.placement = (
            lambda *_: world.network(),
            lambda *_: world.placement(),
        )
        ports = Ports(services, context.get_admin_context(), server)
        with CURRENT.running(server), threads.waiting():
            with patience.applied(mine := patience.Patience(lambda: PATIENCE, lambda: True)):
                manager.compute_task_mgr.services.cloud.network().ports_of(server)
                kept = patience.current() is mine
            nics = (Nic(network_id=net.id),) * 2
            ports.prepare(Request(server=server, project_id=project, nics=nics))
            bound = ports.bind([Candidate(host="a1")]).ports
            hosts = [world.port(each.port.id).host for each in bound]
            found[server] = [CURRENT.operation, kept, hosts]

    for server in SERVERS:
        threads.start(lambda server=server: boot(server))
    threads.drain(PATIENCE)
    return found


def run():
    from tests.clients.mock import Mock

    neutron = Mock()
    os.environ |= {
        "OS_DEFAULT__TRANSPORT_URL": "fake:/",
        "OS_DEFAULT__EXECUTOR_THREAD_POOL_SIZE": "2",
        "no_proxy": "127.0.0.1",
    }
    for group in ("NEUTRON", "PLACEMENT"):
        os.environ[f"OS_{group}__AUTH_TYPE"] = "none"
        os.environ[f"OS_{group}__ENDPOINT_OVERRIDE"] = f"{neutron.url}/{group.lower()}"
    config.parse_args(["nova-conductor"], default_config_files=[], configure_db=False)
    objects.register_all()
    with mock.patch.object(command, "main"):
        main.conductor()
    with mock.patch("nova.scheduler.client.report.report_client_singleton"):
        manager = pkgutil.resolve_name(service.SERVICE_MANAGERS["nova-conductor"])(host="h")
    before = threading.active_count()
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        signal.alarm(2 * PATIENCE)
        green = "eventlet" in sys.modules and sys.modules["eventlet"].patcher.already_patched
        if green:
            sys.modules["eventlet"].hubs.use_hub()  # As oslo.service does after its fork.
        from oslo_messaging import server

        service.CONF.register_opts(server._pool_opts)  # As the RPC server does.
        found = {"eventlet": bool(green), "threads before the fork": before}
        print(json.dumps(found | work(manager, neutron)), flush=True)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


if __name__ == "__main__":
    sys.exit(run())
