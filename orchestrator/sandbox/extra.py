"""Find what the ``[sandbox]`` extra installs."""

import importlib.metadata
import importlib.util
from pathlib import Path

from orchestrator.sandbox.errors import SandboxError

MODULES = ("keystone", "neutron", "placement", "eventlet")
ADVICE = 'Install the extra with: pip install "port-orchestrator[sandbox]"'


def require() -> None:
    """If the services cannot be imported, raise an error that says what to install."""
    missing = [name for name in MODULES if importlib.util.find_spec(name) is None]
    if missing:
        raise SandboxError(f"The sandbox needs {', '.join(missing)}. {ADVICE}")


def neutron_paste_config() -> Path:
    """Neutron's api-paste.ini, whose place depends on how pip was run."""
    for file in importlib.metadata.files("neutron") or ():
        if file.parts[-3:] == ("etc", "neutron", "api-paste.ini"):
            return Path(str(file.locate())).resolve()
    raise SandboxError(f"Neutron is installed without its api-paste.ini. {ADVICE}")
