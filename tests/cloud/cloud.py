"""Run an unmodified OpenStack control plane on loopback. See README.md.

Scenarios import this module, and not the modules behind it.
"""

import sys

from bring_up import down, up
from processes import (
    STOP_SECONDS,
    answering,
    kill,
    listening,
    on_the_bus,
    require,
    run,
    running,
    start,
    stop,
    until,
)
from programs import (
    commands,
    conductors,
    environment,
    expand,
    lossless_shutdown,
    profile,
    wsgi,
)
from rollout import (
    EXTRA_OPTIONS,
    configure,
    drained,
    install,
    read_profile,
    replace,
    restart,
    roll,
    use,
)
from settings import (
    BASE,
    BIN,
    BUSES,
    CELLS,
    DATABASES,
    HERE,
    LIBVIRT,
    NAMES,
    OVN,
    PASSWORD,
    PORT,
    PROFILE,
    QUEUE_PREFIX,
    RACKS,
    ROOT,
    SERVICE_BIN,
    TRANSPORT,
    URL,
    conf,
    connect,
    db,
    nova_conf,
    nova_release,
)

__all__ = [
    "BASE",
    "BIN",
    "BUSES",
    "CELLS",
    "DATABASES",
    "EXTRA_OPTIONS",
    "HERE",
    "LIBVIRT",
    "NAMES",
    "OVN",
    "PASSWORD",
    "PORT",
    "PROFILE",
    "QUEUE_PREFIX",
    "RACKS",
    "ROOT",
    "SERVICE_BIN",
    "STOP_SECONDS",
    "TRANSPORT",
    "URL",
    "answering",
    "commands",
    "conductors",
    "conf",
    "configure",
    "connect",
    "db",
    "down",
    "drained",
    "environment",
    "expand",
    "install",
    "kill",
    "listening",
    "lossless_shutdown",
    "nova_conf",
    "nova_release",
    "on_the_bus",
    "profile",
    "read_profile",
    "replace",
    "require",
    "restart",
    "roll",
    "run",
    "running",
    "start",
    "stop",
    "until",
    "up",
    "use",
    "wsgi",
]

if __name__ == "__main__":
    verbs = {
        verb.__name__: verb for verb in (up, down, start, stop, kill, restart, use, roll, configure)
    }
    if len(sys.argv) < 2 or sys.argv[1] not in verbs:
        sys.exit(f"usage: cloud.py {'|'.join(verbs)} [ARGUMENT...]")
    verbs[sys.argv[1]](*sys.argv[2:])
