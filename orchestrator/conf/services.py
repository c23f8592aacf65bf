"""How to reach Neutron, Placement, Nova and Keystone: keystoneauth's options, a group for each."""

import contextlib

from oslo_config import cfg, types

TIMEOUT = 20
SERVICE_TYPES = {
    "neutron": "network",
    "placement": "placement",
    "nova": "compute",
    "identity": "identity",
}
# keystoneauth's other adapter options set API versions and retries, which we must control.
ADAPTER_OPTIONS = (
    "service_type",
    "service_name",
    "valid_interfaces",
    "region_name",
    "endpoint_override",
)


def _options(group: str) -> list[cfg.Opt]:
    from keystoneauth1 import loading  # It is slow to import, and not always needed.

    adapter = loading.get_adapter_conf_options(include_deprecated=False)
    options = [
        *loading.get_auth_common_conf_options(),
        *loading.get_session_conf_options(),
        *(option for option in adapter if option.dest in ADAPTER_OPTIONS),
    ]
    cfg.set_defaults(
        options,
        timeout=TIMEOUT,
        service_type=SERVICE_TYPES[group],
        valid_interfaces=["internal", "public"],
    )
    timeout = next(option for option in options if option.dest == "timeout")
    timeout.type = types.Float()  # Older releases of keystoneauth take only whole seconds.
    timeout.help = (
        "Seconds to wait for a connection or an answer. If you set this option, it limits every "
        "request, and a request that takes longer is sent again. If you do not set it, an "
        "operation waits for a slow answer until its own deadline."
    )
    if group != "neutron":
        options[0].help = (
            "Authentication type to load. If it is not set, the credentials and "
            "session options of [neutron] are used."
        )
    return options


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    from keystoneauth1 import loading

    return [
        (group, [*_options(group), *loading.get_auth_plugin_conf_options("password")])
        for group in SERVICE_TYPES
    ]


def register(conf: cfg.ConfigOpts) -> None:
    """Options that are registered already, as Nova's are, keep their definition."""
    for group in SERVICE_TYPES:
        for option in _options(group):
            with contextlib.suppress(cfg.DuplicateOptError):
                conf.register_opt(option, group)
