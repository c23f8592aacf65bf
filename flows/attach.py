"""The graphs that add a NIC to a server, or remove one. The server stays on its host."""

from taskflow.patterns.linear_flow import Flow

from flows.tasks.attachments import (
    AddNic,
    BindNic,
    CheckHost,
    ConstrainNic,
    DropNic,
    FinishCleanup,
    RemoveNic,
    TakeClaim,
)
from flows.tasks.ports import CreatePorts


def attach() -> Flow:
    return Flow("attach").add(AddNic(), CreatePorts(), BindNic())


def detach() -> Flow:
    return Flow("detach").add(RemoveNic(sighting=None))


# Nova makes its own claims, between the two halves of an attach. Its record has only the new NIC.


def prepare_nic() -> Flow:
    return Flow("attach").add(AddNic(), CheckHost(), CreatePorts(), ConstrainNic())


def bind_nic() -> Flow:
    return Flow("attach").add(TakeClaim(), BindNic())


def drop_nic() -> Flow:
    """Undo both halves."""
    return Flow("attach").add(DropNic(), FinishCleanup())


def detach_nic() -> Flow:
    return Flow("detach").add(RemoveNic(), FinishCleanup())
