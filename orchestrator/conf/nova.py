"""Options of port-nova-conductor and port-nova-compute. They go in nova.conf."""

from oslo_config import cfg

GROUP = "port_orchestrator"

OPTIONS: list[cfg.Opt] = [
    cfg.IntOpt(
        "prepare_timeout",
        default=600,
        min=1,
        help="The most seconds to wait for a slow Neutron to prepare the ports before scheduling. "
        "After that, the boot or move takes stock Nova's path. A port service that does not "
        "answer is always given up after 10 seconds.",
    ),
    cfg.IntOpt(
        "bind_timeout",
        default=600,
        min=1,
        help="The most seconds that one attempt to bind a server's ports waits for a slow Neutron.",
    ),
    cfg.IntOpt(
        "max_concurrent_boots",
        min=0,
        help="How many boot requests one conductor process prepares, schedules and binds at the "
        "same time. Further requests wait in a queue, each for at most 40 seconds. A request that "
        "runs for more than 8 seconds no longer counts against the limit. If it is 0, there is no "
        "limit. If it is not set, the limit follows what Neutron can take.",
    ),
    cfg.IntOpt(
        "max_scheduling_rounds",
        default=5,
        min=1,
        help="The most times that the scheduler is asked for hosts for one server. It is asked "
        "again when the ports cannot be bound on any host that it returned.",
    ),
    cfg.IntOpt(
        "build_start_timeout",
        default=300,
        min=5,
        help="Seconds that a compute may take to begin a build whose ports are committed. After "
        "that, the server is put in ERROR and its ports are released, but only if the compute is "
        "down or works on no other server. A build in the queue of a busy compute keeps waiting.",
    ),
    cfg.IntOpt(
        "report_interval",
        default=20,
        min=1,
        help="Seconds between the reports in which this process tells the port service which "
        "stage it supports. A report expires after three intervals. In a large cloud a compute "
        "reports more rarely, and the conductors extend its report while they get its heartbeats.",
    ),
    cfg.BoolOpt(
        "require_credentials",
        default=False,
        help="Refuse to start port-nova-conductor without [neutron] credentials. If this is "
        "off, it logs one warning, and the computes create and bind all ports.",
    ),
]


def register(conf: cfg.ConfigOpts) -> None:
    conf.register_opts(OPTIONS, GROUP)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, OPTIONS)]
