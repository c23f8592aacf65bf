"""Options of the conductor itself."""

from oslo_config import cfg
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
        help="Operations that one worker runs at once. Further calls get OVERLOADED.",
    ),
    cfg.IntOpt(
        "max_parallel_ports", default=4, min=1, help="Ports of one server that are written at once."
    ),
    cfg.IntOpt(
        "max_attempts",
        default=10,
        min=1,
        help="Hosts on which one operation may fail to claim or bind before it gives up, when "
        "the caller has named none.",
    ),
    cfg.IntOpt(
        "hold_seconds",
        default=30,
        min=5,
        help="How long uncommitted work is kept after its caller last renewed the hold. For "
        "Nova it is never less than 20 seconds.",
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
        help="After a take-over or a lost reply, how long to keep looking for a late write.",
    ),
    cfg.IntOpt(
        "cache_seconds",
        default=20,
        min=0,
        help="How long a network's subnets and segments, and a host's physical networks, are "
        "reused. Free addresses and sharing are never cached.",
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
        help="As in neutron.conf: the MACs that we choose keep its first three octets, and the "
        "fourth unless that is 00.",
    ),
]

SCHEDULER: list[cfg.Opt] = [
    cfg.BoolOpt(
        "query_placement_for_routed_network_aggregates",
        default=False,
        help="When we pick the host, ask Placement only for hosts in the aggregates of usable "
        "segments. Either way each candidate is checked before its bind.",
    ),
]

UPGRADE: list[cfg.Opt] = [
    cfg.StrOpt(
        "stage",
        default="auto",
        mutable=True,
        choices=[
            ("auto", "The highest that the computes and the RPC pins allow."),
            (Stage.COMPUTE.value, "Computes create and bind ports."),
            (Stage.CREATE.value, "At most: the conductor creates, computes bind."),
            (Stage.BIND.value, "At most: the conductor creates and binds."),
        ],
        help="A cap on the upgrade stage. SIGHUP reads it again.",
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

MONITORING: list[cfg.Opt] = [
    cfg.PortOpt("port", help="Serve /metrics and /healthz on this port. Off if not set."),
    cfg.HostAddressOpt("address", default="127.0.0.1", help="The address to serve them on."),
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
