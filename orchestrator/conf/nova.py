"""Options of port-nova-conductor and port-nova-compute. They go in nova.conf."""

from oslo_config import cfg, types

from flows.model import Stage

GROUP = "port_orchestrator"

CHOICES = ("stage", "observe", "projects", "networks", "percent")
"""The options that say which requests the conductor serves, and how far."""

OPTIONS: list[cfg.Opt] = [
    cfg.StrOpt(
        "stage",
        default="auto",
        mutable=True,
        choices=[
            ("auto", "Use the highest stage that the conductors and computes allow."),
            (Stage.COMPUTE.value, "Computes create and bind ports."),
            (Stage.CREATE.value, "The conductor may create ports, and computes bind them."),
            (Stage.BIND.value, "The conductor may create and bind ports."),
        ],
        help="The highest upgrade stage to use.",
    ),
    cfg.BoolOpt(
        "observe",
        default=False,
        mutable=True,
        help="Leave every boot and move to stock Nova, and only tell port-conductor of the chosen "
        "boots. `portctl report` shows what would have been done with them.",
    ),
    cfg.ListOpt(
        "projects",
        default=[],
        item_type=types.String(regex=r"^[A-Za-z0-9_-]{1,64}$"),
        mutable=True,
        help="Choose the servers of the projects that have these ids. If projects, networks and "
        "percent are all unset, every server is chosen. The others take stock Nova's path.",
    ),
    cfg.ListOpt(
        "networks",
        default=[],
        item_type=types.String(regex=r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"),
        mutable=True,
        help="Choose the servers that have a NIC on one of the networks that have these ids.",
    ),
    cfg.IntOpt(
        "percent",
        min=0,
        max=100,
        mutable=True,
        help="Choose this share of all requests. A server that is chosen stays chosen when the "
        "share grows. 0, with no projects or networks, chooses no server.",
    ),
    cfg.IntOpt(
        "prepare_timeout",
        default=600,
        min=1,
        help="The most seconds to wait for a slow Neutron to prepare the ports before scheduling. "
        "After that, the boot or move takes stock Nova's path.",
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
        "runs for more than 8 seconds no longer counts against the limit. If it is 0 or not set, "
        "there is no limit.",
    ),
    cfg.IntOpt(
        "max_scheduling_rounds",
        default=5,
        min=1,
        help="The most times that the scheduler is asked for hosts for one server. It is asked "
        "again when the ports cannot be bound on any host that it returned.",
    ),
    cfg.BoolOpt(
        "pause_cleanup",
        default=False,
        mutable=True,
        help="Make the sweep clean up only after deleted servers, and delete our ports that no "
        "boot or server uses. Set this before you restore one of Nova's databases.",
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
