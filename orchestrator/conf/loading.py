"""The one way in which portctl and port-conductor read their configuration.

Whatever is wrong with it is a `PortError` that names the cause, and never a secret.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from oslo_config import cfg

from flows.errors import Code, PortError
from orchestrator import conf as options
from orchestrator.conf import checks, ini

if TYPE_CHECKING:
    import oslo_messaging

PROJECT = "port-orchestrator"


class Configuration(cfg.ConfigOpts):
    """`warnings` names each option and section of the files that does not exist."""

    def __init__(
        self,
        program: str,
        argv: Sequence[str],
        register_more: Callable[[cfg.ConfigOpts], None] | None = None,
    ) -> None:
        super().__init__()
        self._made_from = program, argv, register_more
        options.register(self)
        if register_more:
            register_more(self)
        with _reading() as self._settings:
            self(argv, project=PROJECT, prog=program)
        self.warnings = checks.check(self, self._settings)

    def reload(self) -> None:
        """Take the mutable options from the files again. If these are broken, nothing changes."""
        self.warnings = Configuration(*self._made_from).warnings
        with _reading():
            self.mutate_config_files()

    @property
    def has_credentials(self) -> bool:
        return bool(self.neutron.auth_type or self.neutron.auth_section)

    @property
    def has_transport(self) -> bool:
        """oslo.messaging cannot say: it is slow to import, and has a broker by default."""
        written = {(each.section, each.name): each.value for each in self._settings}
        in_files = written.get(("DEFAULT", "transport_url"))
        return bool(os.environ.get("OS_DEFAULT__TRANSPORT_URL", in_files))

    def rpc_transport(self) -> "oslo_messaging.Transport":
        """Makes no connection."""
        if not self.has_transport:
            raise PortError(
                Code.MISCONFIGURED,
                "[DEFAULT] transport_url is not set, so there is no message bus to serve on. "
                "With none, use portctl alone: it runs the conductor in its own process.",
            )
        import oslo_messaging

        try:
            return oslo_messaging.get_rpc_transport(self)
        except (oslo_messaging.MessagingException, cfg.Error, ValueError) as error:
            # Their text quotes the URL.
            raise PortError(
                Code.MISCONFIGURED,
                "[DEFAULT] transport_url cannot be used. Write it as "
                "rabbit://USER:PASSWORD@HOST:PORT/, with each $ doubled.",
                type(error).__name__,
            ) from None


@contextlib.contextmanager
def _reading() -> Iterator[list[ini.Setting]]:
    try:
        with ini.lenient() as settings:
            yield settings
    except cfg.Error as error:
        raise PortError(Code.MISCONFIGURED, f"{str(error).rstrip('.')}.") from None
