"""Choose the one thing that an operator has named."""

from collections.abc import Mapping

from flows.model.errors import Code, PortError

MAX_MATCHES_SHOWN = 10
MAX_NAME_SHOWN = 80


class Ambiguous(PortError):
    """Several things have the name. `matches` has a few words about each of them, by id."""

    def __init__(
        self, what: str, name: str, matches: Mapping[str, str], code: Code = Code.INVALID_REQUEST
    ) -> None:
        listed = [f"{key} ({words})" for key, words in sorted(matches.items())]
        if (more := len(listed) - MAX_MATCHES_SHOWN) > 0:
            listed[MAX_MATCHES_SHOWN:] = [f"and {more} more"]
        super().__init__(
            code,
            f"{len(matches)} {what}s are named {shown(name)}. "
            f"Give one of these ids: {'; '.join(listed)}.",
        )


def shown(name: str) -> str:
    """The name for a message: short, and with no character that cannot be sent as UTF-8."""
    short = name if len(name) <= MAX_NAME_SHOWN else name[: MAX_NAME_SHOWN - 3] + "..."
    return short.encode(errors="backslashreplace").decode()


def only(
    what: str, name: str, matches: Mapping[str, str], code: Code = Code.INVALID_REQUEST
) -> str | None:
    """Return the id of the only match, or None if there is none. Raise if there are several."""
    if len(matches) > 1:
        raise Ambiguous(what, name, matches, code)
    return next(iter(matches), None)
