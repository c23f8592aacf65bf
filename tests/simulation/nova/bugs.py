"""Bugs to plant in the drop-in. Run this module to see that the simulation catches each."""

import contextlib
import sys
from dataclasses import replace

import pytest
from nova import exception

from flows.actions import port_writes
from flows.model.errors import Code, PortError
from flows.reconcile import witnesses
from flows.runtime import engine
from orchestrator.nova import build_failure, vifs
from orchestrator.nova.sweep import cleaning
from tests.simulation import shortcut
from tests.simulation.bugs import an_added_address_is_taken_for_ours
from tests.simulation.nova.episode import NovaEpisode
from tests.simulation.oracle import Violation


def the_info_cache_is_emptied_while_a_hand_back_is_owed(patch):
    def forget(ports, context, instance):
        with contextlib.suppress(exception.InstanceNotFound):
            vifs.keep_only(context, instance, ())

    patch.setattr(build_failure, "forget_released", forget)


def a_refused_write_is_sent_again_without_a_new_decision(patch):
    put = port_writes.put

    def stubborn(run, entry, port, change, **options):
        try:
            return put(run, entry, port, change, **options)
        except PortError as error:
            now = run.network.ports([port.id]).get(port.id)
            if not (run.writes.unattended and error.code is Code.CONCURRENT_UPDATE and now):
                raise
            return put(run, entry, replace(now, device_id=port.device_id), change, **options)

    patch.setattr(port_writes, "put", stubborn)
    patch.setattr(cleaning, "_require_unchanged", lambda *_: None)


def novas_row_alone_says_where_the_guest_is(patch):
    patch.setattr(witnesses, "_whereabouts", lambda *_, **__: witnesses.SURE)


GUESTS_RULE = "no running guest loses a port, an address, a binding or its allocation"
BUGS = {
    the_info_cache_is_emptied_while_a_hand_back_is_owed: "a user's port is never deleted",
    a_refused_write_is_sent_again_without_a_new_decision: GUESTS_RULE,
    novas_row_alone_says_where_the_guest_is: GUESTS_RULE,
    an_added_address_is_taken_for_ours: "a chosen address stays",
}
"""Each bug, and the rule by which it must be caught."""


def broken_rule(seed):
    try:
        NovaEpisode(seed).run()
    except Violation as violation:
        return violation.rule
    return None


def main():
    engine.execute = shortcut.execute
    for bug, rule in BUGS.items():
        with pytest.MonkeyPatch.context() as patch:
            bug(patch)
            seed = next((seed for seed in range(1, 3000, 2) if broken_rule(seed) == rule), None)
        if seed is None or broken_rule(seed):
            sys.exit(f"{bug.__name__} is not caught, or seed {seed} fails without it too.")
        print(f"{bug.__name__} is caught in seed {seed}.", flush=True)


if __name__ == "__main__":
    main()
