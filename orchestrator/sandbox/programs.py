"""The command line and the environment of each of a cloud's Python programs.

A command is ``-m MODULE ARGUMENT...``, or the name of a console script and its arguments. It
runs in the cloud's directory.
"""

from orchestrator.sandbox.layout import APIS, Layout
from orchestrator.sandbox.topology import HOSTS

HYPERVISOR = "orchestrator.sandbox.hypervisor:LabDriver"
STOCK_COMPUTE = "nova.cmd.compute:main"


def _module(name: str, *arguments: object) -> list[str]:
    return ["-m", f"{__package__}.{name}", *map(str, arguments)]


def _reading(*files: object) -> list[str]:
    return [f"--config-file={file}" for file in files]


def compute(files: list[object], main: str = STOCK_COMPUTE, driver: str = HYPERVISOR) -> list[str]:
    return _module("compute", driver, main, *_reading(*files))


def _computes(layout: Layout, main: str) -> dict[str, list[str]]:
    return {
        host: compute([layout.conf("nova", name) for name in ("nova", host, "pci")], main)
        for host in HOSTS
    }


def nova_manage(layout: Layout, *words: str) -> list[str]:
    return ["nova-manage", *_reading(layout.conf("nova")), *words]


def stock(layout: Layout) -> dict[str, list[str]]:
    """A program that has a port in the layout takes its listening socket as standard input."""
    return {
        **{name: _module("services", name) for name in APIS},
        "proxy": _module("proxy", layout.ports["neutron"]),
        "agents": _module("agents", *_reading(layout.conf("neutron"))),
        "conductor": ["nova-conductor", *_reading(layout.conf("nova"))],
        "scheduler": ["nova-scheduler", *_reading(layout.conf("nova"))],
        **_computes(layout, STOCK_COMPUTE),
    }


def drop_ins(layout: Layout, config_file: object) -> dict[str, list[str]]:
    return {
        "ports": ["port-conductor", *_reading(config_file)],
        "conductor": ["port-nova-conductor", *_reading(layout.conf("nova"))],
        **_computes(layout, "orchestrator.nova.main:compute"),
    }


def environment(layout: Layout) -> dict[str, str]:
    """The libraries keep caches in the home directory, so the cloud's directory is their home."""
    return {
        "HOME": str(layout.root),
        "XDG_CACHE_HOME": str(layout.root / ".cache"),
        **{f"OS_{name.upper()}_CONFIG_DIR": str(layout.conf(name).parent) for name in APIS},
        "OS_NEUTRON_CONFIG_FILES": "neutron.conf",
        "OS_NOVA_DISABLE_EVENTLET_PATCHING": "true",
    }
