"""Options of the conductor itself."""

from oslo_config import cfg
from oslo_db import options as db_options

CONDUCTOR: list[cfg.Opt] = [
    cfg.StrOpt(
        "backend",
        default="neutron",
        choices=[
            ("neutron", "Neutron ports."),
            ("nova-network", "Deprecated. Addresses from nova-network, with no ports."),
        ],
        help="The network service of this cloud.",
    ),
    cfg.IntOpt(
        "max_operations",
        default=32,
        min=1,
        help="The number of operations that one worker runs at the same time. Further calls are "
        "refused with the error OVERLOADED.",
    ),
    cfg.IntOpt(
        "max_parallel_ports",
        default=4,
        min=1,
        help="The number of one server's ports that are written to Neutron at the same time.",
    ),
    cfg.IntOpt(
        "max_attempts",
        default=10,
        min=1,
        help="The number of hosts that one operation tries to claim and bind before it gives up. "
        "This applies only when the caller names no hosts.",
    ),
    cfg.IntOpt(
        "hold_seconds",
        default=30,
        min=5,
        help="The number of seconds for which ports that are not yet bound are kept after their "
        "caller last renewed the hold.",
    ),
    cfg.IntOpt(
        "watch_seconds",
        default=3600,
        min=0,
        help="A write can reach Neutron or Placement late, after its worker died or its reply was "
        "lost. The conductor looks for such a write, and corrects it, for this many seconds.",
    ),
    cfg.IntOpt(
        "cache_seconds",
        default=20,
        min=0,
        help="The number of seconds for which a network's subnets and segments, and a host's "
        "physical networks, are cached. The cache only saves calls: what a guest is given, and "
        "each reason for a refusal, is checked against Neutron first.",
    ),
]

SCHEDULER: list[cfg.Opt] = [
    cfg.BoolOpt(
        "query_placement_for_routed_network_aggregates",
        default=False,
        help="When the conductor picks the host, ask Placement only for hosts in the aggregates "
        "of usable segments. With either value, each host is checked before ports are bound there.",
    ),
]

UPGRADE: list[cfg.Opt] = [
    cfg.StrOpt(
        "rpc_pin",
        mutable=True,
        regex=r"^[0-2]$",
        help="The highest hand-off version to send to the computes of the service's callers: "
        "0, 1 or 2. It does not apply to Nova. A worker reads this option again on SIGHUP.",
    ),
    cfg.BoolOpt(
        "require_credentials",
        default=False,
        help="Refuse to start without Neutron credentials. Otherwise the conductor warns once "
        "and leaves all work to the computes.",
    ),
]

MONITORING: list[cfg.Opt] = [
    cfg.PortOpt(
        "port",
        help="Serve /metrics and /healthz on this port. If it is not set, they are not served.",
    ),
    cfg.HostAddressOpt(
        "address",
        default="127.0.0.1",
        help="The address on which /metrics and /healthz are served.",
    ),
    cfg.StrOpt(
        "nova_exchange",
        default="nova",
        help="Set this to the value of Nova's `control_exchange`. `portctl status` and the "
        "metrics use it to ask Nova's conductors for their stage.",
    ),
]


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [
        ("conductor", CONDUCTOR),
        ("scheduler", SCHEDULER),
        ("upgrade", UPGRADE),
        ("monitoring", MONITORING),
    ]


def register(conf: cfg.ConfigOpts) -> None:
    for group, options in list_opts():
        conf.register_opts(options, group)
    conf.register_opts(db_options.database_opts, "database")
