"""What all tasks share.

TaskFlow keeps nothing for us across a crash. The ledger does: an operation that is taken over
runs its graph again from the start, and each task finds in the record how far it had got. So every
task can run twice, and the first task's revert undoes the whole operation.
"""

import logging
import re
from collections.abc import Iterable
from typing import Any, ClassVar, TypeVar

from taskflow import task

from flows.errors import Action, Fault, LeaseLost, PortError
from flows.job import Job

LOG = logging.getLogger(__name__)
T = TypeVar("T")


class PortTask(task.Task):
    """Subclasses write `run`, which takes the values in `takes`, and `undo` if they write."""

    takes: ClassVar[tuple[str, ...]] = ()
    default_provides: ClassVar[str | None] = None
    cancellable: ClassVar[bool] = True

    def __init__(self, job: Job) -> None:
        name = re.sub(r"(?<!^)(?=[A-Z])", "-", type(self).__name__).lower()
        super().__init__(name=name, requires=self.takes, auto_extract=False)
        self.job = job

    def run(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def undo(self, failure: Fault) -> None:
        """Called for the task that failed too, so it must cope with work half done."""

    def execute(self, **values: Any) -> Any:
        job, began, error = self.job, self.job.pace.now(), None
        try:
            if self.cancellable:
                job.check()
            return self.run(**values)
        except LeaseLost:
            raise
        except Exception as raised:
            raise (error := failed(job, raised)) from raised
        finally:
            job.note(
                self.name,
                seconds=job.pace.now() - began,
                host=values["choice"].candidate.host if "choice" in values else None,
                result=error.code.value if error else "ok",
                detail=(error.detail or error.message) if error else "",
            )

    def revert(self, **_values: Any) -> None:
        self.job.ledger.check()
        if self.job.error:
            self.undo(self.job.error.fault)


def failed(job: Job, raised: Exception) -> PortError:
    """Keep the error on the job, where reverts and the runner find it whole."""
    if isinstance(raised, PortError):
        job.error = PortError(raised.code, raised.message, raised.detail)
    else:
        LOG.error("Operation %s hit a defect.", job.id, exc_info=raised)
        job.error = PortError.from_defect(raised)
    return job.error


def raise_worst(outcomes: Iterable[object]) -> None:
    """Raise the error among these that leaves least hope, if there is one."""
    errors = [outcome for outcome in outcomes if isinstance(outcome, PortError)]
    order = [Action.GIVE_UP, Action.RETRY, Action.NEXT_HOST]
    if errors:
        raise min(errors, key=lambda error: order.index(error.code.action))
