"""The OpenStack releases that we support, as the test cloud's requirements pin them."""

import re
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
NEWEST = "2026.2"

NOVA = {
    path.stem.partition("-")[2] or NEWEST: re.search(r"^nova==(\S+)", path.read_text(), re.M)[1]
    for path in sorted((REPOSITORY / "tests/cloud").glob("requirements*.txt"))
}
"""The version of Nova in each release."""
