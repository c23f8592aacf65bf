"""Put the cloud on stock Nova or on the product, and play cases there."""

import traceback
from contextlib import closing

import tools
from harness import cloud

from .play import Play
from .quick_lab import QuickLab, wait_for
from .topology import Topology


def on_stock(cases):
    """Yield (seed, result) for these {seed: case}."""
    if cases and cloud.profile().get("services"):
        cloud.use("stock")
    yield from _play(cases, {})


def on_ours(cases, stock, stock_hosts=()):
    """The profile is always started anew, so that it runs the present code."""
    cloud.use(cloud.PROFILE, *stock_hosts)
    yield from _play(cases, stock)


def _play(cases, stock):
    with closing(QuickLab()) as site, closing(Topology()) as topology:
        records = cloud.ROOT / "faults/record_guests"
        records.touch()
        site.undo.callback(records.unlink)
        hosts, in_doubt = None, True
        for seed, case in cases.items():
            if stock and in_doubt:
                wait_for(_boots_take_our_path)
            if hosts != case["hosts"]:
                site.prefer(*(hosts := case["hosts"]))
            try:
                result = Play(site, topology, case, stock.get(seed)).run()
            except Exception:
                result = {"case": case, "broken": traceback.format_exc()}
                topology.changed = True
            in_doubt = "outage" in case or "broken" in result
            yield seed, result


def _boots_take_our_path():
    """Until the gate is open, the conductor runs stock's code, which proves nothing."""
    with closing(QuickLab()) as lab:
        lab.boot(lab.shared("overlay0"))
        return not tools.made_by_nova(lab)
