"""The `lab` fixture, and the check that ends every scenario."""

import pytest

pytest.register_assert_rewrite("harness")

from harness import Lab, cloud  # noqa: E402
from tracebacks import Watch  # noqa: E402


@pytest.fixture
def lab():
    if not (cloud.ROOT / "pid/nova").exists():
        pytest.exit(f"no cloud in {cloud.ROOT}: start one, or set CLOUD_DIR and CLOUD_PORT", 2)
    lab = Lab()
    lab.tracebacks = Watch(cloud.ROOT / "log")
    yield lab
    lab.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Check the invariant as it stands and with the servers deleted, and then the logs."""
    yield
    lab = item.funcargs["lab"]
    lab.heal()
    lab.check()
    lab.delete_servers()
    lab.check()
    if found := list(lab.tracebacks.unexpected()):
        pytest.fail("\n\n".join(["Unexpected tracebacks were logged.", *found]), pytrace=False)
