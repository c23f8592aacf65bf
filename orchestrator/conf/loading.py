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


class Configuration(cfg.ConfigOpts):
    """`warnings` has a message for each unknown name and each doubtful value in the files."""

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
        with _parsing() as self._settings:
            self(list(argv), project=PROJECT, prog=program)
        self.warnings = checks.check_settings(self._settings)
        checks.check_final_values(self)

    def reload(self) -> None:
        """Read the mutable options again. If a file has an error, raise and change nothing."""
        self.warnings = Configuration(*self._arguments).warnings
        with _parsing():
            self.mutate_config_files()

    @property
    def has_credentials(self) -> bool:
        return bool(self.neutron.auth_type or self.neutron.auth_section)

    @property
    def has_transport(self) -> bool:
        """Whether transport_url is set. oslo.messaging is slow to import, and has a default."""
        written = {(each.section, each.name): each.value for each in self._settings}
        in_files = written.get(("DEFAULT", "transport_url"))
        return bool(os.environ.get("OS_DEFAULT__TRANSPORT_URL", in_files))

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


def _check_flags(settings: Sequence[Setting]) -> None:
    """For a bad value of an option that is also a flag, oslo.config would print it and exit."""
    checks.check_settings([each for each in settings if each.section == "DEFAULT"])


@contextlib.contextmanager
def _parsing() -> Iterator[list[Setting]]:
    try:
        with ini.in_use(_check_flags) as settings:
            yield settings
    except cfg.Error as error:
        raise PortError(Code.MISCONFIGURED, f"{str(error).rstrip('.')}.") from None
