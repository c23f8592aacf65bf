"""These use the acceptance suite's `lab` and closing check, and the tools of our own scenarios."""

import sys
from pathlib import Path

CLOUD = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(CLOUD / "acceptance"), str(CLOUD / "scenarios")]

from closing import lab, pytest_runtest_call  # noqa: E402, F401
