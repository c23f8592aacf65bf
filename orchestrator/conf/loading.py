"""Load the configuration of portctl and port-conductor.

Every mistake in it raises a `PortError` that names the cause, and never quotes a secret.
"""

import argparse
import contextlib
import glob
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from oslo_config import cfg

from flows.model.errors import Code, PortError
from orchestrator import conf as options
from orchestrator.conf import checks, ini, textfile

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
        paths, other_arguments = _find_files(program, argv)
        self._files = [textfile.read(path) for path in paths]
        self._settings = [each for file in self._files for each in ini.settings(file)]
        self.warnings = checks.check_settings(self._settings)
        wants_help = {"-h", "--help"}.intersection(argv)  # The help would list the pipes.
        with _piped([] if wants_help else self._files) as pipes:
            self(
                other_arguments,
                project=PROJECT,
                prog=program,
                default_config_files=pipes,
                default_config_dirs=[],
            )
        checks.check_final_values(self)

    def reload(self) -> None:
        """Read the mutable options again. If a file has an error, raise and change nothing."""
        checked = Configuration(*self._arguments)
        self.warnings = checked.warnings
        with _piped(checked._files) as self.default_config_files:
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
        from oslo_messaging._metrics.client import oslo_messaging_metrics

        # Up to 17.3, oslo.messaging registers these only on the global configuration.
        self.register_opts(oslo_messaging_metrics, "oslo_messaging_metrics")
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


def _find_files(program: str, argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the files in the order in which oslo.config reads them, and the other arguments."""
    parser = argparse.ArgumentParser(program, add_help=False)
    parser.add_argument("--config-file", dest="named", action="append", type=lambda at: (at, False))
    parser.add_argument("--config-dir", dest="named", action="append", type=lambda at: (at, True))
    found, other_arguments = parser.parse_known_args(argv)
    named = found.named or []
    paths: list[str] = []
    if all(is_directory for _, is_directory in named):
        paths += cfg.find_config_files(PROJECT, program)
    if not any(is_directory for _, is_directory in named):
        for directory in cfg.find_config_dirs(PROJECT, program):
            paths += _files_in(directory)
    for name, is_directory in named:
        path = os.path.expanduser(name)
        if is_directory and not os.path.exists(path):
            raise PortError(Code.MISCONFIGURED, f"The directory {path} does not exist.")
        paths += _files_in(path) if is_directory else [path]
    return paths, other_arguments


def _files_in(directory: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(directory), "*.conf")))


@contextlib.contextmanager
def _piped(files: Sequence[textfile.TextFile]) -> Iterator[list[str]]:
    try:
        with contextlib.ExitStack() as pipes:
            yield [pipes.enter_context(file.piped()) for file in files]
    except cfg.Error as error:
        raise PortError(Code.MISCONFIGURED, f"{str(error).rstrip('.')}.") from None
