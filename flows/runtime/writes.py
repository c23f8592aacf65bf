"""The one way in which a run writes to Neutron, Placement or nova-network."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from flows.model.errors import Code, PortError
from flows.model.resources import FixedIp
from flows.runtime.gateways import Ledger

P = ParamSpec("P")
T = TypeVar("T")


class Writes:
    def __init__(self, ledger: Ledger, *, unattended: bool) -> None:
        self._ledger = ledger
        self.unattended = unattended  # No caller waits for this run, so it needs a plan.
        self.planned = False  # Only the reconciler's `apply` sets it.
        self.may_arrive_late = False  # A write got no answer, or the operation was taken over.
        self.addresses: set[FixedIp] = set()  # Those that this run's own writes have returned.
        # If it is set, a port that is ACTIVE on another host than these is not written to.
        self.known_active: set[tuple[str, str]] | None = None

    @property
    def allowed(self) -> bool:
        return self.planned or not self.unattended

    def send(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Send one write while the lease lasts, and remember if it gets no answer."""
        self._ledger.check()
        self.require_plan()
        try:
            return call(*args, **kwargs)
        except PortError as error:
            self.may_arrive_late |= error.code is Code.UNAVAILABLE
            raise

    def require_plan(self) -> None:
        if not self.allowed:
            raise RuntimeError("Background work tried to write without the reconciler.")
