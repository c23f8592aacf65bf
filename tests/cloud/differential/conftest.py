"""The cases use the acceptance suite's harness, and the tools of our own scenarios."""

import sys
from pathlib import Path

CLOUD = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(CLOUD / "acceptance"), str(CLOUD / "scenarios")]
