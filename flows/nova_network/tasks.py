"""The tasks that talk to nova-network."""

from flows.actions import cleanup
from flows.checks import stages
from flows.model import Candidate, HandOff, Stage, State
from flows.model.errors import Code, PortError
from flows.model.record import PortKeys
from flows.model.states import Event, after
from flows.nova_network import addresses, allocation
from flows.runtime.context import Run
from flows.scheduling.shortlist import Choice
from flows.tasks.base import PortTask


class ChooseStage(PortTask):
    """Decide whether the conductor or the compute side will allocate. Writes nothing."""

    default_provides = "ports"  # The list is always empty, because nova-network has no ports.

    def apply(self, run: Run) -> PortKeys:
        if not run.record.placed:
            stages.choose(run)
        return run.record.port_keys


class AllocateAddresses(PortTask):
    """Allocate in the host's cell. Before stage `bind`, only remove what earlier attempts left.

    `ClaimHost` reverts this: giving up the host leaves a debt to deallocate there.
    """

    def apply(self, run: Run, choice: Choice) -> None:
        if run.record.request.mode != "none":
            try:
                allocation.ensure_on(run, choice.candidate.host)
            except PortError as error:
                if error.code is not Code.UNAVAILABLE:
                    raise
                raise PortError(
                    Code.BINDING_FAILED,
                    "the network service does not answer where this server can run",
                    error.detail or error.message,
                ) from error
        run.unit.store_later(after(Event.PORTS_BOUND, run.record))


class AllocateHere(PortTask):
    """On a compute: check the handed addresses, or else allocate them.

    Never reverted. Only the conductor deallocates, because only it can watch for a late call.
    """

    def apply(self, run: Run, hand_off: HandOff, target: Candidate) -> None:
        request, host = hand_off.request, target.host
        run.unit.store_later(after(Event.TRY_HOST, run.record, placed=target))
        if request.mode == "none":
            return
        found = run.retry.until_deadline(addresses.service(run).interfaces, request, host)
        if hand_off.stage is Stage.BIND:
            addresses.require_handed(hand_off, found)
        elif not addresses.satisfy(found, request):
            has = {each.port.network_id for each in found}
            if has and has >= {nic.network_id for nic in request.nics}:
                message = f"Server {run.server} has other addresses in nova-network. Reschedule it."
                raise PortError(Code.SERVER_CONFLICT, message)
            allocation.allocate(run, host, but_for=has)
            return
        allocation.remember(run, host, found)


class ReadAddresses(PortTask):
    """Read the addresses as they are now, for the reply. Writes nothing."""

    def apply(self, run: Run) -> None:
        if held := run.record.allotment:
            found = run.retry.until_deadline(
                addresses.service(run).interfaces, run.record.request, held.host
            )
            allocation.remember(run, held.host, found)


class ReleaseAddresses(PortTask):
    """Deallocate, and drop the claim that we made. Never reverted: what fails is a debt.

    A server that we never saw is left alone, since nothing says which cell it is in.
    """

    cancellable = False

    def apply(self, run: Run, uncommitted_only: bool) -> None:
        record = run.unit.found
        if record and not (uncommitted_only and record.state is State.COMMITTED):
            cleanup.release_on_request(run)
