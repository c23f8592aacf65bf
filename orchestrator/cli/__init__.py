"""portctl. `commands` lists the commands, and `base` has what they share."""

from orchestrator import launch

launch.require_service_libraries("portctl")
