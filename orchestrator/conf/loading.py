"""Load the configuration of portctl and port-conductor.

Every mistake in it raises a `PortError` that names the cause, and never quotes a secret.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from oslo_config import cfg

from flows.model.errors import Code, PortError
from orchestrator import conf as options
from orchestrator.conf import checks, ini
from orchestrator.conf.spelling import Setting

if TYPE_CHECKING:
    import oslo_messaging

PROJECT = "port-orchestrator"
NOVAS_SECTIONS = frozenset(
    {"api_database", "filter_scheduler", "glance", "libvirt", "port_orchestrator", "service_user"}
    | {"upgrade_levels", "vnc"}
)


class Configuration(cfg.ConfigOpts):
    """`warnings` has a message for each unknown name and each doubtful value in the files.

    `novas_file` is the path of a file that is Nova's, if one was read. Its options are Nova's to
    check, and its [database] is not the ledger.
    """

    def __init__(
        self,
        program: str,
        argv: Sequence[str],
        register_more: Callable[[cfg.ConfigOpts], None] | None = None,
    ) -> None:
        super().__init__()
        self._arguments = program, argv, register_more
        options.register(self)
        if register_more:
            register_more(self)
        with self._parsing() as self._settings:
            self(list(argv), project=PROJECT, prog=program)
        self.novas_file = next((each.file.path for each in self._settings if _is_novas(each)), None)
        self.warnings: list[str] = []
        if not self.novas_file:
            self.warnings = checks.check_settings(self._settings)
            checks.check_final_values(self)

    def refuse_novas_file(self) -> None:
        if self.novas_file:
            raise PortError(
                Code.MISCONFIGURED,
                f"{self.novas_file} is Nova's configuration, and its [database] is not a ledger. "
                "Only `portctl status` and `portctl upgrade check` take it. Give the "
                "configuration of port-conductor, or only --os-cloud.",
            )

    def reload(self) -> None:
        """Read the mutable options again. If a file has an error, raise and change nothing."""
        again = Configuration(*self._arguments)
        again.refuse_novas_file()
        self.warnings = again.warnings
        with self._parsing():
            self.mutate_config_files()

    @property
    def files(self) -> str:
        """The files that were read, for a message. The user may not have named them."""
        return " and ".join(dict.fromkeys(each.file.path for each in self._settings))

    @property
    def has_credentials(self) -> bool:
        return bool(self.neutron.auth_type or self.neutron.auth_section)

    @property
    def has_transport(self) -> bool:
        """Whether transport_url is set. oslo.messaging is slow to import, and has a default."""
        return bool(self._written("transport_url"))

    @property
    def nova_exchange(self) -> str:
        if self.novas_file:
            return self._written("control_exchange") or "nova"
        return str(self.monitoring.nova_exchange)

    def _written(self, name: str) -> str | None:
        """The value of an option of [DEFAULT], before oslo.messaging has registered it."""
        written = {(each.section, each.name): each.value for each in self._settings}
        return os.environ.get(f"OS_DEFAULT__{name.upper()}", written.get(("DEFAULT", name)))

    def rpc_transport(self) -> "oslo_messaging.Transport":
        """Build the transport. This does not connect to the message bus yet."""
        if not self.has_transport:
            raise PortError(
                Code.MISCONFIGURED,
                "[DEFAULT] transport_url is not set, so there is no message bus to serve on. "
                "Set it, or use portctl alone, which needs no bus and no port-conductor.",
            )
        import oslo_messaging
        from oslo_messaging._drivers.impl_rabbit import rabbit_opts
        from oslo_messaging._metrics.client import oslo_messaging_metrics

        # Up to 17.3, oslo.messaging registers these only on the global configuration.
        self.register_opts(oslo_messaging_metrics, "oslo_messaging_metrics")
        # The queue manager names reply queues after the host and the program. Two portctl commands
        # that run at once, or two workers on one host, would then take each other's replies.
        self.register_opts(rabbit_opts, "oslo_messaging_rabbit")
        self.set_override("use_queue_manager", False, "oslo_messaging_rabbit")
        try:
            return oslo_messaging.get_rpc_transport(self)
        except (oslo_messaging.MessagingException, cfg.Error, ValueError) as error:
            # The error's own text quotes the URL, with its password.
            raise PortError(
                Code.MISCONFIGURED,
                "[DEFAULT] transport_url cannot be used. Write it as "
                "rabbit://USER:PASSWORD@HOST:PORT/, and write each $ as $$.",
                type(error).__name__,
            ) from None

    @contextlib.contextmanager
    def _parsing(self) -> Iterator[list[Setting]]:
        try:
            with ini.in_use(self._is_bad_flag) as settings:
                yield settings
        except cfg.Error as error:
            message = f"{str(error).rstrip('.')}."
            paths = [each.rpartition("=")[2] for each in self._arguments[1] if "$" in each]
            if paths and isinstance(error, cfg.NoSuchOptError):
                message = (
                    f"The path {paths[0]} cannot be used, because oslo.config reads "
                    f"${error.opt_name} in it as an option. Use a path that has no $."
                )
            raise PortError(Code.MISCONFIGURED, message) from None

    def _is_bad_flag(self, setting: Setting) -> bool:
        """oslo.config would print such a value and exit, even if a later file replaces it."""
        flags = {option.dest: option for option, group in self._all_cli_opts() if group is None}
        if setting.section == "DEFAULT" and setting.name in flags and "$" not in setting.value:
            try:
                flags[setting.name].type(setting.value)
            except ValueError:
                return True
        return False


def _is_novas(setting: Setting) -> bool:
    return setting.section in NOVAS_SECTIONS or os.path.basename(setting.file.path) == "nova.conf"
