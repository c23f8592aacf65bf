"""Fit Nova's tests to an installed Nova, and save CPU time. Stock Nova gets the same changes."""

import functools
import gc
import sys
import time
import warnings
from pathlib import Path

import sqlalchemy
from nova import test
from nova.tests.functional.api.client import TestOpenStackClient
from sqlalchemy.exc import SADeprecationWarning
from sqlalchemy.sql import ClauseElement
from sqlalchemy.util import LRUCache

# These classes do not wait for a delete. They count on the time that their next requests take.
NEED_SLOW_REQUESTS = {"TestDBArchiveDeletedRowsMultiCell"}


def install():
    set_up = test.TestCase.setUp

    def set_up_here(case):
        set_up(case)
        paste = Path(sys.prefix, "etc/nova/api-paste.ini")
        test.CONF.set_default("api_paste_config", str(paste), group="wsgi")
        warnings.simplefilter("ignore", SADeprecationWarning)  # Ours may be later than Nova's.
        if type(case).__name__ in NEED_SLOW_REQUESTS:
            case.patch(TestOpenStackClient, "request", _slow_request)

    test.TestCase.setUp = set_up_here
    _share_compiled_sql()
    _share_aliases()
    gc.set_threshold(100_000, 5, 5)


def _slow_request(*args, request=TestOpenStackClient.request, **kwargs):
    time.sleep(0.2)
    return request(*args, **kwargs)


def _share_compiled_sql():
    """Each test has new databases, so SQLAlchemy would compile every statement again."""
    compile_cached, cache, dialects = ClauseElement._compile_w_cache, LRUCache(3000), {}

    def compile_once(statement, dialect, *, compiled_cache, **options):
        first = dialects.setdefault(type(dialect), dialect)
        shared = None if compiled_cache is None else cache
        return compile_cached(statement, first, compiled_cache=shared, **options)

    ClauseElement._compile_w_cache = compile_once


def _share_aliases():
    """Placement makes the same aliases of its tables for each query."""
    alias, shared = sqlalchemy.alias, functools.lru_cache(sqlalchemy.alias)
    sqlalchemy.alias = lambda table, name=None: shared(table, name) if name else alias(table)
