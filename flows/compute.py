"""What is left for a compute at each stage of the upgrade."""

from dataclasses import replace

from taskflow.patterns.linear_flow import Flow

from flows.job import Job
from flows.model import Candidate, HandOff, Stage
from flows.tasks.arrival import BindHere, TakeHandOff
from flows.tasks.nics import ResolveNics
from flows.tasks.ports import CreatePorts


def finish(job: Job, given: HandOff, target: Candidate) -> Flow:
    if given.move_target and given.move_target.host == target.host:
        target = replace(given.move_target, profiles=target.profiles, claimed=True)
    flow = Flow("finish").add(TakeHandOff(job, given))
    if given.stage is Stage.COMPUTE and not given.ports:
        flow.add(ResolveNics(job), CreatePorts(job))
    return flow.add(BindHere(job, target))
