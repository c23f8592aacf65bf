"""Read the configuration of portctl and port-conductor."""

from collections.abc import Callable, Sequence
from typing import Any

from oslo_config import cfg

from flows.errors import Code, PortError
from orchestrator import conf as options

PROJECT = "port-orchestrator"


def for_portctl(
    files: Sequence[str], directories: Sequence[str], warn: Callable[[str], None]
) -> cfg.ConfigOpts:
    conf = cfg.ConfigOpts()
    options.register(conf)
    argv = [f"--config-file={each}" for each in files]
    argv += [f"--config-dir={each}" for each in directories]
    try:
        conf(argv, project=PROJECT, prog="portctl")
    except cfg.Error as error:
        raise PortError(Code.MISCONFIGURED, f"{error}.") from None
    return conf


def has_transport(conf: cfg.ConfigOpts) -> bool:
    return any(each.get("DEFAULT", {}).get("transport_url") for each in conf._namespace._parsed)


def rpc_transport(conf: cfg.ConfigOpts) -> Any:
    import oslo_messaging

    return oslo_messaging.get_rpc_transport(conf)
