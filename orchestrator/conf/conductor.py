"""Options of the conductor itself."""

from oslo_config import cfg, types
from oslo_db import options as db_options

from flows.model import Stage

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
        help="The number of seconds for which uncommitted ports are kept after their caller last "
        "renewed the hold. For Nova it is never less than 20 seconds.",
    ),
    cfg.IntOpt(
        "cleanup_limit",
        default=20,
        min=0,
        help="Clean-up pauses itself when, within 10 minutes, it would take the ports of more "
        "than this many servers that nobody deleted, and these are also more than 1% of all "
        "servers. 0 means that it never pauses itself.",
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
    cfg.BoolOpt(
        "check_ovn_controllers",
        default=True,
        help="With OVN, make Neutron check its controllers, so that it binds no port to one that "
        "has crashed. Neutron then also refuses to bind while OVN itself answers later than "
        "Neutron's agent_down_time. Observe mode makes no regular checks.",
    ),
    cfg.StrOpt(
        "neutron_policy_file",
        help="The path of a copy of Neutron's policy file, which is read at start. We write "
        "ports with our own account, so set this if Neutron's rules for ports or security "
        "groups are not its defaults.",
    ),
    cfg.StrOpt(
        "base_mac",
        default="fa:16:3e:00:00:00",
        regex=r"^[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){2,5}$",
        help="Set this to the same value as base_mac in neutron.conf. The MAC address of a new "
        "port keeps the first three octets, and also the fourth unless that is 00.",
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
        "stage",
        default="auto",
        mutable=True,
        choices=[
            ("auto", "Use the highest stage that the computes and the RPC pins allow."),
            (Stage.COMPUTE.value, "Computes create and bind ports."),
            (Stage.CREATE.value, "The conductor may create ports, and computes bind them."),
            (Stage.BIND.value, "The conductor may create and bind ports."),
        ],
        help="The highest upgrade stage to use. A worker reads this option again on SIGHUP.",
    ),
    cfg.StrOpt(
        "rpc_pin",
        mutable=True,
        regex=r"^[0-2]$",
        help="The highest hand-off version to send to computes: 0, 1 or 2.",
    ),
    cfg.BoolOpt(
        "require_credentials",
        default=False,
        help="Refuse to start without Neutron credentials. Otherwise the conductor warns once "
        "and leaves all work to the computes.",
    ),
]

ROLLOUT: list[cfg.Opt] = [
    cfg.BoolOpt(
        "observe",
        default=False,
        mutable=True,
        help="Leave every boot and move to stock Nova, and only record what the service would "
        "have done with the chosen boots. `portctl report` shows the result. A worker reads all "
        "options of this section again on SIGHUP.",
    ),
    cfg.ListOpt(
        "projects",
        default=[],
        item_type=types.String(regex=r"^[A-Za-z0-9_-]{1,64}$"),
        mutable=True,
        help="Choose the servers of the projects that have these ids. If projects, networks and "
        "percent are all unset, every server is chosen. Nova alone handles the other servers.",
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
]


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [
        ("conductor", CONDUCTOR),
        ("scheduler", SCHEDULER),
        ("upgrade", UPGRADE),
        ("rollout", ROLLOUT),
        ("monitoring", MONITORING),
    ]


def register(conf: cfg.ConfigOpts) -> None:
    for group, options in list_opts():
        conf.register_opts(options, group)
    conf.register_opts(db_options.database_opts, "database")
