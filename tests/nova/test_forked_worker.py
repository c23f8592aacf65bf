"""Our threads in a forked worker of nova-conductor, under eventlet and with native threads."""

import json
import os
import subprocess
import sys
from importlib import metadata, util
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not util.find_spec("nova"), reason="Nova is not installed.")


@pytest.mark.parametrize("eventlet", [True, False])
def test_boots_wait_together_and_each_keeps_its_own_state(eventlet):
    if not eventlet and int(metadata.version("nova").partition(".")[0]) < 33:
        pytest.skip("This nova-conductor always uses eventlet.")
    done = subprocess.run(
        [sys.executable, "-m", "tests.nova.forked_worker"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "OS_NOVA_DISABLE_EVENTLET_PATCHING": str(not eventlet)},
        capture_output=True,
        text=True,
    )
    assert json.loads(done.stdout or "null") == {
        "eventlet": eventlet,
        "threads before the fork": 1,
        **{f"server-{each}": [f"server-{each}", True, ["a1", "a1"]] for each in range(4)},
    }, done.stderr
