"""A worker of the release. It runs in that release's tree, so its imports never change.

Arguments: the sandbox's configuration file, and the ledger's URL. Each line of input is an RPC
call with the time at which it is made, and each line of output is its reply.
"""

import json
import sys
from types import SimpleNamespace

from orchestrator.store import schema
from orchestrator.store.database import Database
from tests.lifecycle.rig import Killed, Rig, die
from tests.worlds import SandboxWorld


def main(config_file, ledger):
    world = SandboxWorld(SimpleNamespace(config_file=config_file, neutron=None))
    rig = Rig(world, Database(ledger), project="unused")
    rig.worker.runner.worker = "old"
    endpoint = rig.endpoint_of(rig.worker)
    print(json.dumps({"schema": schema.__file__, "revision": rig.database.revision()}), flush=True)
    for line in sys.stdin:
        now, die_after, *call = json.loads(line)
        rig.clock.sleep(max(0, now - rig.clock.now()))
        if die_after:
            world.after(die_after, die)
        try:
            print(json.dumps(endpoint.handle(*call)), flush=True)
        except Killed:
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
