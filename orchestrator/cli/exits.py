"""portctl's exit codes, and the text that it prints for an error."""

from enum import IntEnum

from flows.model.errors import Code, PortError


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    UNREACHABLE = 3
    INTERRUPTED = 130  # These two are what a shell reports for SIGINT and SIGPIPE.
    PIPE_CLOSED = 141


class UsageError(Exception):
    """The command line is not valid."""


NO_ANSWER = (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED, Code.IN_PROGRESS, Code.OVERLOADED)
# Any other code's detail may name hosts and segments, and messages get passed on to tenants.
WITH_DETAIL = (Code.UNAVAILABLE, Code.MISCONFIGURED, Code.CREDENTIALS_REFUSED, Code.REJECTED)


def status(error: PortError) -> Exit:
    return Exit.UNREACHABLE if error.code in NO_ANSWER else Exit.FAILED


def describe(error: PortError) -> str:
    detail = f" ({error.detail})" if error.detail and error.code in WITH_DETAIL else ""
    return f"{error.code.value}: {error.message}{detail}"
