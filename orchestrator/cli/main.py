"""portctl's entry point: the global options, help, and the one place where errors are printed."""

import argparse
import difflib
import importlib.metadata
import io
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from cliff import app, commandmanager

from flows.model.errors import PortError
from orchestrator.cli import exits
from orchestrator.cli.commands import COMMANDS, GROUPS
from orchestrator.cli.exits import Exit, UsageError
from orchestrator.cli.text import printable
from orchestrator.sandbox.errors import SandboxError
from orchestrator.tools.planning.names import Ambiguous

LONGEST_TIMEOUT = 3000.0
EXIT_CODES = "Exit codes: 0 done, 1 refused or failed, 2 usage, 3 a service cannot be reached."


def _seconds(value: str) -> float:
    try:
        if 0 < float(value) <= LONGEST_TIMEOUT:
            return float(value)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"{value!r} is not a number of seconds above 0 and up to {LONGEST_TIMEOUT:.0f}"
    )


def _raise_usage_error(message: str) -> NoReturn:
    """Replaces argparse's `error`, which would print control characters in the arguments."""
    raise UsageError(message)


def _notes(error: BaseException) -> Sequence[str]:
    return getattr(error, "__notes__", ())


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"portctl: {printable(record.getMessage())}"


class Portctl(app.App):
    NAME = "portctl"

    def __init__(self) -> None:
        # Older releases of cliff require a namespace. An empty one loads no plugins.
        manager = commandmanager.CommandManager("")
        for name, (target, _summary) in COMMANDS.items():
            manager.commands[name] = importlib.metadata.EntryPoint(
                name, f"orchestrator.cli.{target}", self.NAME
            )
        super().__init__(
            "Create and bind the Neutron ports of servers, and show their history.", None, manager
        )
        self.options = self.parser.parse_args([])
        self._usage_of = self.NAME

    def build_option_parser(
        self,
        description: str | None,
        version: str | None,
        argparse_kwargs: dict[str, Any] | None = None,
    ) -> argparse.ArgumentParser:
        # No abbreviations: a command's `--conf` or `--d` must not be taken for one of these.
        parser = argparse.ArgumentParser(
            self.NAME,
            usage="portctl [options] COMMAND [arguments]",
            description=description,
            add_help=False,
            allow_abbrev=False,
        )
        parser.error = _raise_usage_error  # type: ignore[method-assign]
        add = parser.add_argument_group("options, before or after the command").add_argument
        add(
            "--config-file",
            action="append",
            default=[],
            metavar="FILE",
            help="read this configuration file; may be repeated",
        )
        add(
            "--config-dir",
            action="append",
            default=[],
            metavar="DIR",
            help="read the *.conf files in this directory",
        )
        add("--os-cloud", metavar="NAME", help="an account in clouds.yaml (default: $OS_CLOUD)")
        add("--os-region-name", metavar="NAME", help="the region (default: $OS_REGION_NAME)")
        add(
            "--timeout",
            type=_seconds,
            default=60.0,
            metavar="SECONDS",
            help="the deadline of each call to the conductor (default: 60)",
        )
        add("--debug", action="store_true", help="show logs and tracebacks")
        add("--version", action="store_true", help="show the version")
        add("-h", "--help", action="store_true", help="show this help, or a command's")
        return parser

    def configure_logging(self) -> None:
        # Warnings about clouds.yaml are shown even without --debug.
        handler = logging.StreamHandler(self.stderr)
        handler.setFormatter(_PrintableFormatter())
        logging.getLogger("orchestrator.conf").handlers = [] if self.options.debug else [handler]
        if self.options.debug:
            logging.basicConfig(stream=self.stderr, level=logging.DEBUG)
            return
        # With a handler in place, neither logging nor a library installs one that prints.
        logging.basicConfig(handlers=[logging.NullHandler()])
        logging.captureWarnings(True)
        warnings.simplefilter("ignore")

    def run(self, argv: list[str]) -> int:
        try:
            status = self._dispatch(argv)
            self.stdout.flush()
        except BrokenPipeError:
            return Exit.PIPE_CLOSED
        except KeyboardInterrupt as interrupt:
            return self._fail(Exit.INTERRUPTED, "Interrupted.", *_notes(interrupt))
        except (UsageError, Ambiguous) as error:
            return self._fail(Exit.USAGE, str(error), f"See `{self._usage_of} --help`.")
        except PortError as error:
            return self._fail(exits.status(error), exits.describe(error), *_notes(error))
        except SandboxError as error:
            return self._fail(Exit.FAILED, *str(error).splitlines())
        except OSError as error:
            return self._fail(Exit.FAILED, str(error))
        except Exception as error:
            # Its text could hold anything, a password included.
            return self._fail(
                Exit.FAILED, f"INTERNAL: {type(error).__name__}. Run again with --debug."
            )
        return status

    def _fail(self, status: Exit, *lines: str) -> int:
        if self.options.debug:
            traceback.print_exc(file=self.stderr)
        for line in lines:
            print(f"{self.NAME}: {printable(line)}", file=self.stderr)
        return status

    def _dispatch(self, argv: list[str]) -> int:
        self.options, words = self.parser.parse_known_args(argv)
        self.configure_logging()
        if words[:1] == ["help"]:
            self.options.help, words = True, words[1:]
        if self.options.version:
            print(self.NAME, importlib.metadata.version("port-orchestrator"), file=self.stdout)
            return Exit.DONE
        if self.options.help and (
            not words or self._commands_in_group(words[0]) and len(words) == 1
        ):
            self._print_help()
            return Exit.DONE
        return self.run_subcommand(words)

    def run_subcommand(self, argv: list[str]) -> int:
        name = self._command_name(argv)
        self._usage_of = f"{self.NAME} {name}"
        command = self.command_manager.commands[name].load()(self, self.options)
        parser = command.get_parser(self._usage_of)
        parser.error = _raise_usage_error  # type: ignore[method-assign]
        if self.options.help:
            self.stdout.write(parser.format_help())
            return Exit.DONE
        return command.run(parser.parse_args(argv[len(name.split()) :]))

    def _command_name(self, words: list[str]) -> str:
        """Unlike cliff, accept no abbreviation: `rele` must not release anything."""
        if not words:
            raise UsageError("Name a command.")
        for name in (" ".join(words[:2]), words[0]):
            if name in self.command_manager.commands and name != "help":
                return name
        if group := self._commands_in_group(words[0]):
            raise UsageError(f"Name one of these commands: {', '.join(group)}.")
        if words[0].startswith("-"):
            raise UsageError(f"{words[0]!r} is not an option that can come before the command.")
        near = difflib.get_close_matches(words[0], COMMANDS, n=1)
        hint = f" Did you mean {near[0]}?" if near else ""
        raise UsageError(f"{words[0]!r} is not a command.{hint}")

    @staticmethod
    def _commands_in_group(word: str) -> list[str]:
        return [name for name in COMMANDS if name.startswith(f"{word} ")]

    def _print_help(self) -> None:
        usage, description, options = self.parser.format_help().split("\n\n", 2)
        groups = [
            "\n".join([f"{job}:", *(f"  {name:<18}{line}" for name, (_, line) in group.items())])
            for job, group in GROUPS.items()
        ]
        parts = usage, description, *groups, options.rstrip(), EXIT_CODES
        print(*parts, sep="\n\n", file=self.stdout)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may not fit the locale.
    status = Portctl().run(list(sys.argv[1:] if argv is None else argv))
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if status == Exit.INTERRUPTED:
        # Do not wait for running calls. Recovery finds them in the ledger, as after a crash.
        os._exit(status)
    return int(status)
