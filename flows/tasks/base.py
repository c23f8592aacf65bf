"""What all tasks share.

A task requires the parameters of its `apply`, and provides its result under `default_provides`.
`ports` is always the keys of the ports that the operation works on; the record has their details.

TaskFlow keeps nothing for us across a crash, but the ledger does. An operation that is taken over
runs its graph again from the start, and each task finds in the record how far it had got. So every
task can run twice, and the first task's revert undoes the whole operation.
"""

import contextlib
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from taskflow import task
from taskflow.types.failure import Failure

from flows.model.errors import LeaseLost, PortError
from flows.operation import as_port_error
from flows.runtime import engine
from flows.runtime.context import Run


class PortTask(task.Task):
    """Subclasses write `apply`, and `undo` if they have something to revert.

    Keyword arguments fix a parameter of `apply` for one graph.
    """

    apply: Callable[..., Any]
    default_provides: ClassVar[str | tuple[str, ...] | None] = None
    cancellable: ClassVar[bool] = True
    in_history: ClassVar[bool] = True
    step: ClassVar[str]  # Its name in a server's history, which never changes.
    _parameters: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        cls.step = re.sub(r"(?<!^)(?=[A-Z])", "-", cls.__name__).lower()
        cls._parameters = tuple(inspect.signature(cls.apply).parameters)[1:]

    def __init__(self, **fixed: Any) -> None:
        requires = [name for name in self._parameters if name not in fixed]
        super().__init__(
            name=self.step, requires=requires, auto_extract=False, revert_requires=["run"]
        )
        self._fixed = fixed

    def undo(self, run: Run, error: PortError) -> None:
        """This is called for the task that failed too, so it must cope with work half done."""

    def execute(self, run: Run, **values: Any) -> Any:
        began, error = run.system.now(), None
        try:
            if self.cancellable:
                run.retry.stop_if_unwanted()
            return self.apply(run, **values, **self._fixed)
        except LeaseLost:
            raise
        except Exception as raised:
            error = as_port_error(run, raised)
            raise error from None
        finally:
            if self.in_history:
                run.unit.note(
                    self.name,
                    seconds=run.system.now() - began,
                    host=values["choice"].candidate.host if "choice" in values else None,
                    result=error.code.value if error else "ok",
                    detail=(error.detail or error.message) if error else "",
                )

    def revert(self, run: Run, flow_failures: Mapping[str, Failure], **_values: Any) -> None:
        # TaskFlow would log a traceback. Every later check raises this again, `perform`'s too.
        with contextlib.suppress(LeaseLost):
            run.unit.ledger.check()
            if isinstance(error := engine.decisive(flow_failures.values()), PortError):
                self.undo(run, error)
