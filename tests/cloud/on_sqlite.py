"""on_sqlite.py SCRIPT ARGUMENT...: run a program of Nova's so that it can share SQLite."""

import runpy
import sys

import nova.cmd.conductor  # noqa: F401 - It picks the concurrency backend, so it comes first.
from orchestrator.sandbox import sqlite

sqlite.share()
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
