"""A client whose conductor runs in this process, for when there is no message bus."""

import contextlib
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from oslo_config import cfg

from orchestrator.conductor.queries import Queries
from orchestrator.rpc.client import Client
from orchestrator.rpc.endpoint import Endpoint
from orchestrator.store.database import Database
from orchestrator.system import RealSystem

if TYPE_CHECKING:
    from orchestrator.conductor.worker import Worker


@contextlib.contextmanager
def local_client(
    conf: cfg.ConfigOpts, caller: str, *, os_cloud: str | None = None, timeout: float = 60.0
) -> Iterator[Client]:
    """Run a conductor in this process.

    It takes over only the operations that its own calls meet. Call the client's `recover` for the
    others.
    """
    with contextlib.ExitStack() as stack:
        database = stack.enter_context(contextlib.closing(Database.from_conf(conf)))
        database.ensure_current()

        @functools.cache
        def worker() -> "Worker":
            from orchestrator.conductor.worker import Worker

            made = Worker.from_conf(conf, database, os_cloud, in_process=True)
            made.start(recover=False)
            stack.callback(made.stop)
            return made

        endpoint = Endpoint(Queries(database, RealSystem(), conf.conductor.hold_seconds), worker)
        yield Client(
            lambda method, context, arguments, _seconds: endpoint.handle(
                method, context, arguments
            ),
            caller,
            timeout,
        )
