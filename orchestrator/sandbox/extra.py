"""Find what the ``[sandbox]`` extra installs."""

import importlib.metadata
from pathlib import Path

from orchestrator.sandbox.errors import SandboxError

PACKAGES = ("keystone", "glance", "openstack-placement", "neutron", "nova", "eventlet")
ADVICE = 'Install the extra with: pip install "port-orchestrator[sandbox]"'


def require() -> None:
    """If the services are not installed, raise an error that says what to install."""
    missing = [name for name in PACKAGES if not any(importlib.metadata.distributions(name=name))]
    if missing:
        raise SandboxError(f"The sandbox needs {', '.join(missing)}. {ADVICE}")


def installed_file(service: str, name: str) -> Path:
    """The service's file ``etc/SERVICE/NAME``, whose place depends on how pip was run."""
    for file in importlib.metadata.files(service) or ():
        if file.parts[-3:] == ("etc", service, name):
            return Path(str(file.locate())).resolve()
    raise SandboxError(f"{service} is installed without its {name}. {ADVICE}")
