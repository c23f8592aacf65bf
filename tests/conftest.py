"""One sandbox for the whole run, and the `world` fixtures."""

import os
import signal
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from orchestrator.sandbox.cloud import Sandbox

pytest.register_assert_rewrite("tests.doubles", "tests.lifecycle.rig", "tests.worlds")

from tests.worlds import doubles, real, world  # noqa: E402, F401

# A run in the background inherits an ignored SIGINT, and would pass that on to portctl.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def gentle_memory_bus() -> Iterator[None]:
    """oslo.messaging polls the memory bus without a pause, which starves every other thread.

    A client's polling thread can outlive its test, so the pause is added for the whole run.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kombu.transport.virtual.base.sleep", lambda _: time.sleep(0.005))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_account() -> Iterator[None]:
    """portctl must not find the openrc or the clouds.yaml of whoever runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("OS_")]:
            patch.delenv(name)
        patch.setenv("OS_CLIENT_CONFIG_FILE", os.devnull)
        yield


@pytest.fixture(scope="session")
def sandbox() -> Iterator["Sandbox"]:
    from orchestrator.sandbox.cloud import Sandbox

    with Sandbox() as cloud:
        yield cloud


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if "sandbox" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.sandbox)
