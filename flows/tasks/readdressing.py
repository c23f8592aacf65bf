"""The tasks of a move that changes addresses. None has a revert: the reconciler ends each move."""

from dataclasses import replace

from flows.actions import port_writes, readdressing
from flows.model.errors import Code, PortError
from flows.model.keepers import Change
from flows.runtime.context import Run
from flows.tasks.base import PortTask

SWEEP_SECONDS = 45.0  # The sweep looks for keepers three times in this time.


class AcceptKeepers(PortTask):
    """Give the keepers that were made for a request to its move, so that the sweep leaves them."""

    def apply(self, run: Run, made_for: str, move_request: str, launch: str, source: str) -> None:
        def accept() -> None:
            found = readdressing.find(run.network, run.server)
            ours = [each for each in found if each.note.request in (made_for, move_request)]
            ours.sort(key=lambda each: each.note.made_at)  # A refused move can leave an older one.
            for keeper in {each.note.port_id: each for each in ours}.values():
                note = replace(keeper.note, request=move_request, launch=launch, source=source)
                readdressing.write(run, keeper, note)

        run.retry.until_deadline(accept)


class SwapAddresses(PortTask):
    """Give the ports the addresses for the host on which Nova is about to start their guest."""

    def apply(self, run: Run, move_request: str, migration: str, back: bool) -> None:
        def swap() -> None:
            for keeper in readdressing.find(run.network, run.server):
                note, port = keeper.note, keeper.port
                due = note.migration == migration if back else note.request == move_request
                if due and note.launch is not None and port and port.device_id == run.server:
                    readdressing.swap(run, keeper, back=back, migration=migration)

        run.retry.until_deadline(swap)


class AwaitSweep(PortTask):
    """Make a keeper that serves no port, and wait until the sweep has deleted it.

    A conductor that does not know keepers could send a server where its address is not routed.
    """

    def apply(self, run: Run, change: Change) -> None:
        probe = readdressing.create(run, replace(change, port_id=""), run.id)
        until = run.system.now() + SWEEP_SECONDS
        while left := run.retry.a_few_times(run.network.ports, [probe.id]):
            if run.system.now() > until:
                port_writes.delete_port(run, left[probe.id])
                raise PortError(
                    Code.UNSUPPORTED,
                    "The conductors cannot change addresses now. `portctl status` must show a "
                    "stage above `compute`, and clean-up that is not paused.",
                )
            run.system.sleep(0.5)
