"""One disagreement between the services."""

import hashlib
from dataclasses import dataclass

from flows.model.enums import StrEnum

ID_LENGTH = 10


class Kind(StrEnum):
    """The findings of one server are repaired in this order."""

    MISSING_PORT = "MISSING_PORT"
    STALE_BINDING = "STALE_BINDING"
    WRONG_SEGMENT = "WRONG_SEGMENT"
    WRONG_HOST = "WRONG_HOST"
    BINDING_FAILED = "BINDING_FAILED"
    DUPLICATE_PORT = "DUPLICATE_PORT"
    ORPHAN_PORT = "ORPHAN_PORT"
    LEAKED_ALLOCATION = "LEAKED_ALLOCATION"
    MISSING_ALLOCATION = "MISSING_ALLOCATION"
    WRONG_ALLOCATION_KEY = "WRONG_ALLOCATION_KEY"


@dataclass(frozen=True, kw_only=True)
class Finding:
    kind: Kind
    server: str  # The id of the server, or of a Placement consumer that Nova may not know.
    server_name: str = ""
    port: str | None = None
    port_name: str = ""
    subject: str = ""  # Distinguishes two findings of one kind on the same port or server.
    expected: str
    actual: str
    action: str  # What `repair` does.
    manual: str = ""  # If set, `repair` does nothing, and this is what the operator can do.

    @property
    def id(self) -> str:
        """An id that is the same in every run, for as long as the same thing is wrong."""
        name = "\n".join((self.kind, self.server, self.port or "", self.subject))
        return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:ID_LENGTH]

    @property
    def repair(self) -> str:
        return f"manual: {self.manual}" if self.manual else self.action
