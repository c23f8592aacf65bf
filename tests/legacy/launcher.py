"""Start Nova 20's network service, whose own command returns before it starts anything.

This runs on Nova's Python 3.7, and takes that command's arguments.
"""

import importlib
import sys


def main() -> None:
    importlib.import_module("nova.cmd")  # Patches for eventlet, so it comes first.
    from nova import config, objects, service
    from nova.cmd.common import block_db_access
    from nova.conductor.rpcapi import ConductorAPI
    from nova.network.rpcapi import RPC_TOPIC
    from nova.objects.base import NovaObject
    from oslo_log import log

    config.parse_args(sys.argv)
    log.setup(config.CONF, "nova")
    objects.register_all()
    # As in a deployment, it reaches the database only through nova-conductor.
    block_db_access("nova-network")
    NovaObject.indirection_api = ConductorAPI()
    manager = config.CONF.network_manager
    service.serve(service.Service.create(binary="nova-network", topic=RPC_TOPIC, manager=manager))
    service.wait()


if __name__ == "__main__":
    main()
