"""One NIC more, or one less, on a server that stays where it is."""

from taskflow.patterns.linear_flow import Flow

from flows.tasks.attachments import AddNic, BindNic, RemoveNic
from flows.tasks.ports import CreatePorts


def attach() -> Flow:
    return Flow("attach").add(AddNic(), CreatePorts(), BindNic())


def detach() -> Flow:
    return Flow("detach").add(RemoveNic())
