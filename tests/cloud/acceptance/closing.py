"""The `lab` fixture, and the check that ends every scenario."""

import pytest

pytest.register_assert_rewrite("harness")

from harness import Lab, cloud  # noqa: E402


@pytest.fixture
def lab():
    if not (cloud.ROOT / "pid/nova").exists():
        pytest.exit(f"no cloud in {cloud.ROOT}: start one, or set CLOUD_DIR and CLOUD_PORT", 2)
    lab = Lab()
    yield lab
    lab.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """End each scenario with the invariant: as it stands, and again with its servers deleted."""
    yield
    lab = item.funcargs["lab"]
    lab.heal()
    lab.check()
    lab.delete_servers()
    lab.check()
