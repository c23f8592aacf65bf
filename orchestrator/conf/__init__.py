"""Every option, for oslo.config and for its sample generator."""

from oslo_config import cfg

from orchestrator.conf import conductor, nova_network, services


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [*conductor.list_opts(), *services.list_opts(), *nova_network.list_opts()]


def register(conf: cfg.ConfigOpts) -> None:
    conductor.register(conf)
    services.register(conf)
    nova_network.register(conf)
