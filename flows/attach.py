"""One NIC more, or one less, on a server that stays where it is."""

from taskflow.patterns.linear_flow import Flow

from flows.job import Job
from flows.model import Nic
from flows.release import settle
from flows.tasks.attachments import AddNic, BindNic, RemoveNic
from flows.tasks.ports import CreatePorts


def attach(job: Job, nic: Nic, security_groups: tuple[str, ...] = ()) -> Flow:
    return Flow("attach").add(AddNic(job, nic, security_groups), CreatePorts(job), BindNic(job))


def detach(job: Job, port_id: str) -> Flow:
    return settle(job) if job.continuing else Flow("detach").add(RemoveNic(job, port_id))
