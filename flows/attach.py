"""The graphs that add a NIC to a server, or remove one. The server stays on its host."""

from taskflow.patterns.linear_flow import Flow

from flows.tasks.attachments import AddNic, BindNic, RemoveNic
from flows.tasks.ports import CreatePorts


def attach() -> Flow:
    return Flow("attach").add(AddNic(), CreatePorts(), BindNic())


def detach() -> Flow:
    return Flow("detach").add(RemoveNic())
