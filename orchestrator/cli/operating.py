"""The base of the commands that run one operation on a server and then show it."""

import abc
import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from flows.model import HandOff
from flows.model.errors import NO_HOST_CODES, Action, Code, PortError
from orchestrator.cli import base, names, views


def _add_note(error: BaseException, note: str) -> None:
    """As `error.add_note`, which Python 3.10 lacks."""
    vars(error).setdefault("__notes__", []).append(note)


def _may_be_novas(error: PortError, server: str) -> bool:
    """Nova allows more names than we do."""
    refused = error.code in (Code.SERVER_NOT_FOUND, Code.WRONG_CALLER)
    return refused or not names.could_be_in_ledger(server)


class Operating(base.ShowOne):
    columns: Sequence[str] = views.SERVER_FIELDS

    @abc.abstractmethod
    def operate(self, args: argparse.Namespace) -> HandOff:
        """Call the conductor, and return its reply."""

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        server = parsed_args.server
        try:
            hand_off = self.operate(parsed_args)
        except PortError as error:
            if error.code in NO_HOST_CODES or error.code.action is Action.NEXT_HOST:
                _add_note(error, f"{self.quote('explain', server)} gives the cause for each host.")
            elif error.code in (Code.IN_PROGRESS, Code.DEADLINE_EXCEEDED):
                _add_note(
                    error, f"{self.quote('history', '--server', server)} shows how far it got."
                )
            elif _may_be_novas(error, server) and (key := names.of_novas(self, server)):
                raise PortError(
                    error.code,
                    f"Server {key} is Nova's, and this command is only for the servers of other "
                    f"callers. Use `openstack server`. {self.quote('explain', key)} checks it.",
                ) from error
            elif error.code is Code.PROJECT_NOT_FOUND:
                _add_note(error, "--project takes an id, or a name that your account may list.")
            raise
        except KeyboardInterrupt as interrupt:
            listing = self.quote("operation", "list", "--server", server)
            _add_note(interrupt, f"If the operation had begun, {listing} shows it.")
            raise
        for owed in hand_off.debts:
            self.warn(f"Clean-up has not finished: {views.debt(owed)}")
        if hand_off.debts:
            self.warn(
                f"A running port-conductor will retry it. "
                f"To retry now, run {self.quote('recover')}."
            )
        return self.one(views.server(hand_off))
