"""How to reach nova-network, when that deprecated backend is chosen."""

from oslo_config import cfg

GROUP = "nova_network"

OPTIONS: list[cfg.Opt] = [
    cfg.StrOpt(
        "transport_url",
        secret=True,
        help="The transport URL of the message bus for hosts that match no `cell` line.",
    ),
    cfg.MultiStrOpt(
        "cell",
        default=[],
        secret=True,
        help="The hosts and the message bus of another cell. Write the host names, as shell "
        "patterns joined by commas, then a space and the cell's transport URL. Repeat the option "
        "for each cell. A host belongs to the first cell that matches it.",
    ),
    cfg.StrOpt(
        "exchange", default="nova", help="Set this to the value of Nova's `control_exchange`."
    ),
    cfg.BoolOpt(
        "multi_host",
        default=False,
        help="Set this to the value of Nova's `multi_host`. If true, each compute host runs its "
        "own nova-network, which allocates the addresses for that host.",
    ),
    cfg.FloatOpt(
        "timeout",
        default=20,
        min=0.1,
        help="Seconds to wait for an allocation or a deallocation.",
    ),
    cfg.FloatOpt(
        "read_timeout",
        default=4,
        min=0.1,
        help="Seconds to wait for a read. A host is skipped if its nova-network takes longer.",
    ),
]


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, OPTIONS)]


def register(conf: cfg.ConfigOpts) -> None:
    conf.register_opts(OPTIONS, GROUP)
