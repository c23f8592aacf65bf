"""Let the threads and processes of a service share a SQLite file.

This replaces a private method of oslo.db, so the extra ``sandbox`` pins that library.
"""

import functools
import os
import weakref
from typing import Any

import sqlalchemy as sa
from oslo_db.sqlalchemy import enginefacade

_POOLS: weakref.WeakSet[sa.QueuePool] = weakref.WeakSet()


class _Pool(sa.QueuePool):
    """It has no limit, because a writer may need a second connection while other writers wait."""

    def __init__(self, creator: Any, **options: Any) -> None:
        options.update(pool_size=20, max_overflow=-1)
        super().__init__(creator, **options)
        _POOLS.add(self)


def _begin(connection: sa.Connection) -> None:
    """After oslo.db's plain BEGIN, a write that follows a read fails instead of waiting."""
    if connection.get_execution_options().get("writer") and "in_transaction" not in connection.info:
        connection.info["in_transaction"] = True  # This is oslo.db's mark.
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        except BaseException:
            connection.info.pop("in_transaction", None)
            raise


def _close_all() -> None:
    """A SQLite connection must not cross a fork, and nova-conductor forks after it has read."""
    for pool in _POOLS:
        pool.dispose()


@functools.cache
def share() -> None:
    create_session = enginefacade._TransactionFactory._create_session

    def create_marked_session(factory: Any, mode: Any, bind: Any = None) -> Any:
        session = create_session(factory, mode, bind)
        if mode is enginefacade._WRITER and bind is None:
            session.bind = session.bind.execution_options(writer=True)
        return session

    enginefacade._TransactionFactory._create_session = create_marked_session
    sa.event.listen(sa.Engine, "begin", _begin)
    # oslo.db would open the file anew for every transaction, which doubles the time of a call.
    vars(sa.pool)["NullPool"] = _Pool
    os.register_at_fork(before=_close_all)
