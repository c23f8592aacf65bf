"""Options of port-nova-conductor and port-nova-compute. They go in nova.conf."""

from oslo_config import cfg

GROUP = "port_orchestrator"

OPTIONS: list[cfg.Opt] = [
    cfg.IntOpt(
        "prepare_timeout",
        default=30,
        min=1,
        help="Seconds to wait for the port service before scheduling. After that the boot or "
        "move takes stock Nova's path.",
    ),
    cfg.IntOpt(
        "bind_timeout",
        default=60,
        min=1,
        help="Seconds to wait for a bind or a commit. After that the boot fails.",
    ),
    cfg.IntOpt(
        "max_concurrent_boots",
        default=2,
        min=0,
        help="Boot requests that one conductor process prepares, schedules and binds at once. "
        "Up to 24 others wait in order, for 40 seconds at most, and one that takes over 8 "
        "seconds no longer counts. 0 is no limit.",
    ),
    cfg.IntOpt(
        "max_scheduling_rounds",
        default=5,
        min=1,
        help="How often the scheduler is asked for one server's hosts, when the ports could be "
        "bound on none of those that it gave.",
    ),
    cfg.IntOpt(
        "build_start_timeout",
        default=300,
        min=5,
        help="Seconds that a compute may take to begin a build whose ports are committed. After "
        "that the server is put in ERROR and its ports are released. Keep it above the "
        "longest wait for one of a compute's max_concurrent_builds.",
    ),
    cfg.IntOpt(
        "report_interval",
        default=20,
        min=1,
        help="Seconds between reports to the upgrade gate. A report lasts three intervals.",
    ),
    cfg.BoolOpt(
        "require_credentials",
        default=False,
        help="Refuse to start port-nova-conductor without [neutron] credentials. Otherwise it "
        "warns once and leaves all ports to the computes.",
    ),
]


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, OPTIONS)]
