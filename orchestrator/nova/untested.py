"""Stock Nova's managers, which say why they are stock."""

from importlib import metadata
from typing import Any

from nova.compute import manager as compute
from nova.conductor import manager as conductor
from oslo_log import log

from orchestrator.nova.main import TESTED_RELEASES

LOG = log.getLogger(__name__)


def _say_why() -> None:
    LOG.warning(
        "port-orchestrator was tested with Nova %s, and this is Nova %s, so every request "
        "takes stock Nova's path.",
        " and ".join(TESTED_RELEASES),
        metadata.version("nova"),
    )


class ConductorManager(conductor.ConductorManager):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _say_why()


class ComputeManager(compute.ComputeManager):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _say_why()
