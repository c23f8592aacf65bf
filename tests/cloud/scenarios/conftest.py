"""Scenarios of our own, on the acceptance suite's `lab` and under its closing check."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "acceptance"))

from closing import lab, pytest_runtest_call  # noqa: E402, F401
