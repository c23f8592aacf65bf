"""Find what the ``[sandbox]`` extra installs."""

import importlib.metadata
import importlib.util
from pathlib import Path

from orchestrator.sandbox.errors import SandboxError

MODULES = ("keystone", "glance", "placement", "neutron", "nova", "eventlet")
ADVICE = 'Install the extra with: pip install "port-orchestrator[sandbox]"'


def require() -> None:
    """If the services cannot be imported, raise an error that says what to install."""
    missing = [name for name in MODULES if importlib.util.find_spec(name) is None]
    if missing:
        raise SandboxError(f"The sandbox needs {', '.join(missing)}. {ADVICE}")


def installed_file(service: str, name: str) -> Path:
    """The service's file ``etc/SERVICE/NAME``, whose place depends on how pip was run."""
    for file in importlib.metadata.files(service) or ():
        if file.parts[-3:] == ("etc", service, name):
            return Path(str(file.locate())).resolve()
    raise SandboxError(f"{service} is installed without its {name}. {ADVICE}")
