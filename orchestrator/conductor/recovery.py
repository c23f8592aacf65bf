"""Finish the operations of dead workers, release expired holds, and retry clean-up debts."""

import logging
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial

from flows.model.errors import PortError
from flows.model.record import Standing
from orchestrator.conductor.calls import Recovered
from orchestrator.conductor.runner import Runner
from orchestrator.store.lease import LEASE_SECONDS, Lease

LOG = logging.getLogger(__name__)

TAKE_OVER_THREADS = 32
SETTLE_THREADS = 4  # Few, so that paying debts to a struggling Neutron does not add to its load.

Claims = Iterable[Callable[[], Lease | None]]


class Recovery:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._taking = threading.Semaphore(TAKE_OVER_THREADS)
        self._settling = threading.Semaphore(SETTLE_THREADS)

    def _take_overs(self, standing: Standing | None, limit: int | None = 100) -> Claims:
        runner = self._runner
        return [
            partial(runner.take_over, operation)
            for operation in runner.journal.lapsing(runner.system.now(), limit, standing=standing)
        ]

    def _settlements(self, *, everything: bool, limit: int | None = 100) -> Claims:
        runner = self._runner
        due = runner.ledger.due(runner.system.now(), every_debt=everything, limit=limit)
        return [
            partial(runner.begin_settling, server, caller, everything=everything)
            for server, caller in due.items()
        ]

    def run(self, *, everything: bool = False) -> Recovered:
        """Run one pass of recovery in this thread. `everything` ignores the back-off of debts."""
        standing = self._runner.heartbeat.standing()
        if standing.paused:
            return Recovered(owed=self._runner.ledger.debts())
        if everything:
            self._wait_for_silent_workers()
        taken = self._run_all(self._take_overs(None if everything else standing, None))
        settled = self._run_all(self._settlements(everything=everything, limit=None))
        return Recovered(taken_over=taken, settled=settled, owed=self._runner.ledger.debts())

    def _run_all(self, claims: Claims) -> int:
        return sum(self._runner.run(lease) is not None for claim in claims if (lease := claim()))

    def _wait_for_silent_workers(self) -> None:
        """Wait until each lease is renewed or has expired.

        A worker that has just died still holds its leases.
        """
        journal, system = self._runner.journal, self._runner.system
        horizon = system.now() + LEASE_SECONDS
        while any((each.lease_until or 0.0) >= system.now() for each in journal.lapsing(horizon)):
            system.sleep(0.2)

    def start_due(self, executor: Executor) -> None:
        """Give the work that is due to free threads, so that one slow operation delays no other."""
        standing = self._runner.heartbeat.standing()
        if standing.paused:
            return
        for threads, find in (
            (self._taking, partial(self._take_overs, standing)),
            (self._settling, partial(self._settlements, everything=False)),
        ):
            claims = list(find())
            for _ in range(len(claims)):
                if not threads.acquire(blocking=False):
                    break
                executor.submit(self._run_claims, claims, threads)

    def _run_claims(
        self, claims: list[Callable[[], Lease | None]], threads: threading.Semaphore
    ) -> None:
        try:
            while claims and not self._runner.draining:
                self._run_all([claims.pop(0)])
        except (IndexError, PortError):
            # Another thread took the last claim, or the database is down. The next pass tries
            # again.
            pass
        except Exception:
            LOG.exception("Recovery hit a defect. Please report this traceback.")
        finally:
            threads.release()
