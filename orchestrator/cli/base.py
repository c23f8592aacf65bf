"""The commands' base classes. Import anything slow inside the method that needs it."""

import argparse
import contextlib
import functools
import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cliff import command, lister, show

from flows.model.errors import Code, PortError
from orchestrator.cli import ledger, tables, text
from orchestrator.cli.exits import Exit, UsageError

if TYPE_CHECKING:
    import oslo_messaging

    from flows.model.clouds import CloudName
    from orchestrator.clients.cloud import Cloud
    from orchestrator.conf.loading import Configuration
    from orchestrator.rpc.client import Client

CALLER = "portctl"
SIGNS_OF_AN_OPENRC = ("OS_AUTH_URL", "OS_AUTH_TYPE", "OS_USERNAME", "OS_USER_ID", "OS_TOKEN")


class Command(command.Command):
    """Declare options in `add_arguments`, and work in `take_action`.

    To fail, raise `PortError` or `UsageError`. To print a result and still not exit 0, set
    `exit_code`. What `client` and `cloud` open is closed when the command ends.
    """

    exit_code: int = Exit.DONE
    # If so, `client` needs no account, and calls `check_ledger`.
    ledger_only = False
    takes_nova_conf = False  # If so, it must open no ledger while `conf.novas_file` is set.

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        """Add the command's own arguments, if it has any."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        self.add_arguments(parser)
        return parser

    def get_epilog(self) -> str:
        # cliff's own epilog is slow: it reads the file list of every installed distribution.
        return "See `portctl --help` for the options that every command takes."

    def run(self, parsed_args: argparse.Namespace) -> int:
        with contextlib.ExitStack() as self._opened:
            if region := self.app.options.os_region_name:
                self._opened.enter_context(_variable("OS_REGION_NAME", region))
            return super().run(parsed_args) or self.exit_code

    def say(self, line: str = "") -> None:
        """Print a line of the result, for a command that has no `-f`."""
        print(text.printable(line), file=self.app.stdout, flush=True)

    def say_wrapped(self, head: str, prose: str) -> None:
        """Print a paragraph after its heading. A quoted command is never broken."""
        for line in tables.paragraph(head, text.printable(prose), tables.width(self.app.stdout)):
            self.say(line)

    def warn(self, line: str) -> None:
        """Print a remark on standard error."""
        print(f"portctl: {text.printable(line)}", file=self.app.stderr, flush=True)

    @property
    def cloud_options(self) -> list[str]:
        """The options that give the same cloud to `openstack`, or to another portctl command."""
        options = self.app.options
        given = {"--os-cloud": options.os_cloud, "--os-region-name": options.os_region_name}
        return [word for pair in given.items() if pair[1] for word in pair]

    def portctl(self, *words: str) -> str:
        """Spell out another portctl command, with the options for the same ledger and cloud."""
        options = self.app.options
        same = [word for each in options.config_file for word in ("--config-file", each)]
        same += [word for each in options.config_dir for word in ("--config-dir", each)]
        return shlex.join(["portctl", *words, *same, *self.cloud_options])

    def openstack(self, *words: str) -> str:
        """Spell out an `openstack` command for the same cloud."""
        return shlex.join(["openstack", *self.cloud_options, *words])

    def quote(self, *words: str) -> str:
        """The same command, for use inside a message."""
        return f"`{self.portctl(*words)}`"

    @functools.cached_property
    def conf(self) -> "Configuration":
        from orchestrator.conf.loading import Configuration
        from orchestrator.conf.services import SERVICE_TYPES

        argv = [f"--config-file={each}" for each in self.app.options.config_file]
        argv += [f"--config-dir={each}" for each in self.app.options.config_dir]
        conf = Configuration("portctl", argv)
        if not self.takes_nova_conf:
            conf.refuse_novas_file()
        for warning in conf.warnings:
            self.warn(warning)
        region = os.environ.get("OS_REGION_NAME", "").strip()
        if region and conf.has_credentials:
            for group in SERVICE_TYPES:
                # One Keystone often serves every region.
                if group != "identity" and conf[group].region_name not in (None, "", region):
                    raise _disagreement(
                        f"{self._region_source} names the region {region}",
                        f"[{group}] region_name in {conf.files} is {conf[group].region_name}",
                    )
                conf.set_override("region_name", conf[group].region_name or region, group)
        return conf

    @property
    def _region_source(self) -> str:
        return "--os-region-name" if self.app.options.os_region_name else "OS_REGION_NAME"

    @functools.cached_property
    def _named(self) -> tuple[str, str] | None:
        """The cloud that the user has named, and how. The precedence is that of `openstack`."""
        if (name := self.app.options.os_cloud) is not None:
            return name.strip(), f"--os-cloud {name.strip()}"
        if name := os.environ.get("OS_CLOUD", "").strip():
            return name, f"OS_CLOUD={name}"
        if self.conf.conductor.backend == "neutron" and any(
            map(os.environ.get, SIGNS_OF_AN_OPENRC)
        ):
            return os.environ.get("OS_CLOUD_NAME") or "envvars", "OS_AUTH_URL"
        return None

    @functools.cached_property
    def os_cloud(self) -> str | None:
        """The cloud that the user named. Without that or a configured account, the only one."""
        if self._named:
            return self._named[0]
        if self.conf.has_credentials or self.conf.conductor.backend != "neutron":
            return None
        from orchestrator.conf import clouds

        return clouds.only_cloud()

    def require_named_cloud(self, client: "Client") -> None:
        where = "The port service on the bus" if self.conf.has_transport else "The ledger"
        files = f" of {self.conf.files}" if self.conf.files else ""
        self.require_cloud(where + files, client.cloud_name)

    def require_cloud(self, subject: str, name_of: "Callable[[], CloudName | None]") -> None:
        """Refuse a service or a ledger that is not for the cloud or region that the user named."""
        region = os.environ.get("OS_REGION_NAME", "").strip()
        if not (self._named or region or self.conf.has_credentials) or not (name := name_of()):
            return
        if self._named or self.conf.has_credentials:
            if not self._cloud.is_named(name):
                source = self._named[1] if self._named else f"[neutron] in {self.conf.files}"
                raise _disagreement(
                    f"{source} is the cloud at {self._cloud.name}", f"{subject} is for {name}"
                )
        elif name.region not in ("", region):
            raise _disagreement(
                f"{self._region_source} names the region {region}", f"{subject} is for {name}"
            )

    @property
    def has_account(self) -> bool:
        return bool(self.conf.has_credentials or self.os_cloud)

    def client(self) -> "Client":
        """The conductor: over RPC if `transport_url` is set, or else in this process."""
        return self._client

    def check_ledger(self) -> None:
        """Never answer from a new, empty ledger without saying so."""
        if not self.conf.database.connection:
            ledger.require(self.conf)
        elif not self.conf.has_transport and (path := ledger.missing_file(self.conf)):
            self.warn(f"There was no ledger at {path}, so this answer is from a new, empty one.")

    def cloud(self) -> "Cloud":
        """Neutron, Placement, Nova and Keystone. This opens no ledger."""
        return self._cloud

    @functools.cached_property
    def transport(self) -> "oslo_messaging.Transport":
        transport = self.conf.rpc_transport()
        self._opened.callback(transport.cleanup)
        return transport

    def over_the_bus(self) -> "Client":
        """Call `require_named_cloud` before you trust its answers."""
        from orchestrator.rpc.client import Client

        timeout = self.app.options.timeout
        return Client.over(self.transport, CALLER, timeout=timeout, wait_if_overloaded=True)

    @functools.cached_property
    def _client(self) -> "Client":
        timeout = self.app.options.timeout
        if self.conf.has_transport:
            client = self.over_the_bus()
            self.require_named_cloud(client)
            return client
        from orchestrator.rpc.local import local_client

        if self.ledger_only:
            self.check_ledger()
        os_cloud = None if self.ledger_only else self.os_cloud
        client = self._opened.enter_context(
            local_client(self.conf, CALLER, os_cloud=os_cloud, timeout=timeout)
        )
        if self.ledger_only:
            ledger.require_use(self.conf, client)
        if self._named and self.conf.has_credentials:
            self.cloud()  # This checks that the two are for one cloud.
        self.require_named_cloud(client)
        return client

    @functools.cached_property
    def _cloud(self) -> "Cloud":
        from orchestrator.clients.cloud import Cloud

        cloud = Cloud.from_conf(
            self.conf, self.os_cloud, cache_seconds=self.conf.conductor.cache_seconds
        )
        self._opened.callback(cloud.close)
        if not cloud.has_credentials:
            raise PortError(
                Code.MISCONFIGURED,
                "There are no credentials: give --os-cloud, source an openrc, or set [neutron] "
                "auth_type and its options in a --config-file.",
            )
        if self._named and self.conf.has_credentials:
            with contextlib.closing(Cloud.from_conf(self.conf)) as configured:
                if not cloud.is_named(configured.name):
                    raise _disagreement(
                        f"{self._named[1]} is the cloud at {cloud.name}",
                        f"[neutron] in {self.conf.files} is for {configured.name}",
                    )
        return cloud


def _disagreement(one: str, other: str) -> PortError:
    return PortError(
        Code.MISCONFIGURED,
        f"{one}, but {other[0].lower()}{other[1:]}. Nothing was done. Name the same cloud in both, "
        "or give a --config-file that has the other cloud's own ledger or bus.",
    )


@contextlib.contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before, os.environ[name] = os.environ.get(name), value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before


class _Display(Command):
    """Every value goes through `text`. Use a `text.Cell` to show other text in a table."""

    columns: Sequence[str]  # The keys of `-f json`, and so part of the public surface.
    formatter: Any

    def run(self, parsed_args: argparse.Namespace) -> int:
        # Check `-c` first: cliff would refuse a bad one only after the work is done.
        self._generate_columns_and_selector(parsed_args, self.columns)
        return super().run(parsed_args)

    def fit_tables(self, parsed_args: argparse.Namespace) -> None:
        if parsed_args.formatter == "table":
            self.formatter = tables.Fitted()

    def _generate_columns_and_selector(
        self, parsed_args: argparse.Namespace, column_names: Sequence[str]
    ) -> tuple[list[str], list[bool] | None]:
        try:
            return super()._generate_columns_and_selector(parsed_args, column_names)  # type: ignore[misc,no-any-return]
        except ValueError as error:
            raise UsageError(str(error)) from None


class Lister(_Display, lister.Lister):
    """`take_action` returns `columns` and the rows. The method `rows` builds that pair."""

    table_columns: Sequence[str] = ()  # The default columns of a table. `-c` can pick any.
    when_empty = ""  # A remark that takes the place of a table with no rows.

    def run(self, parsed_args: argparse.Namespace) -> int:
        if parsed_args.formatter == "table" and not parsed_args.columns:
            parsed_args.columns = list(self.table_columns)
        return super().run(parsed_args)

    def rows(self, rows: Iterable[Mapping[str, Any]]) -> tuple[Sequence[str], Iterable[Any]]:
        return self.columns, [[row[name] for name in self.columns] for row in rows]

    @property
    def need_sort_by_cliff(self) -> bool:
        """cliff sorts by the displayed text, and does not sort numbers mixed with blanks."""
        return False

    def produce_output(
        self,
        parsed_args: argparse.Namespace,
        column_names: Sequence[str],
        data: Iterable[Sequence[Any]],
    ) -> int:
        for name in reversed(parsed_args.sort_columns):
            if (name := name.strip().lower().replace(" ", "_")) in column_names:
                key = functools.partial(_sort_key, column_names.index(name))
                data = sorted(data, key=key, reverse=parsed_args.sort_direction == "desc")
        rows = [[text.for_format(value, parsed_args.formatter) for value in row] for row in data]
        if not rows and parsed_args.formatter == "table" and not parsed_args.print_empty:
            if self.when_empty:
                self.warn(self.when_empty)
            return 0
        self.fit_tables(parsed_args)
        return super().produce_output(parsed_args, column_names, rows)


def _sort_key(index: int, row: Sequence[Any]) -> tuple[bool, float | str]:
    """Blanks go last, as they do in cliff."""
    value = text.plain(row[index])
    return value is None, value if isinstance(value, int | float) else str(value)


class ShowOne(_Display, show.ShowOne):
    """`take_action` returns `columns` and the values. The method `one` builds that pair."""

    def one(self, fields: Mapping[str, Any]) -> tuple[Sequence[str], Iterable[Any]]:
        return self.columns, [fields[name] for name in self.columns]

    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Sequence[str], data: Sequence[Any]
    ) -> int:
        values = [text.for_format(value, parsed_args.formatter) for value in data]
        self.fit_tables(parsed_args)
        return super().produce_output(parsed_args, column_names, values)
