"""How to reach nova-network, when that deprecated backend is chosen."""

from oslo_config import cfg

GROUP = "nova_network"

OPTIONS: list[cfg.Opt] = [
    cfg.StrOpt(
        "transport_url",
        secret=True,
        help="The message bus of the hosts that no `cell` names.",
    ),
    cfg.MultiStrOpt(
        "cell",
        default=[],
        secret=True,
        help="One line for each further cell: its hosts, as shell patterns joined by commas, then "
        "a space and its transport URL. A host is in the first cell that matches.",
    ),
    cfg.StrOpt("exchange", default="nova", help="Nova's `control_exchange`."),
    cfg.BoolOpt(
        "multi_host",
        default=False,
        help="Nova's `multi_host`: each compute host runs the nova-network that allocates for it.",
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
        help="Seconds to wait for a read. A host whose nova-network takes longer is passed over.",
    ),
]


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, OPTIONS)]


def register(conf: cfg.ConfigOpts) -> None:
    conf.register_opts(OPTIONS, GROUP)
