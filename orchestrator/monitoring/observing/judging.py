"""Say what we would have done with a boot. This only reads Neutron and Placement."""

from dataclasses import dataclass, replace

from flows import allocate
from flows.checks import validation
from flows.model import NOVA, Request, callers
from flows.model.errors import Code, PortError
from flows.model.record import Record
from flows.operation import perform
from flows.runtime.context import Run
from flows.runtime.gateways import Site
from flows.runtime.scratch_ledger import ScratchLedger, SiteWithoutLedger
from flows.scheduling.shortlist import Shortlist
from orchestrator.clients.cloud import Cloud
from orchestrator.clients.neutron.inventory import NeutronInventory
from orchestrator.conductor import previews
from orchestrator.conductor.calls import Context
from orchestrator.conductor.runner import Runner
from orchestrator.monitoring.observing.messages import Cause, Moment, Observation, Prediction, Seen
from orchestrator.store.observations import Observations

MAX_SERVERS = 1000
READ_SECONDS = 20.0
LATE_SECONDS = 10.0


@dataclass(frozen=True)
class _Upgraded(SiteWithoutLedger):
    """The site as it will be when nothing holds the stage back."""

    site: Site

    def project_exists(self, project_id: str) -> bool:
        return self.site.project_exists(project_id)


def validated(seen: Seen) -> Seen:
    if not 0 < len(seen.servers) <= MAX_SERVERS:
        raise PortError(Code.INVALID_REQUEST, f"Name from 1 to {MAX_SERVERS} servers.")
    return replace(
        seen,
        servers=tuple(map(validation.server, seen.servers)),
        host=seen.host and validation.text("host", seen.host),
        request=seen.request and validation.request(seen.request),
    )


class Judge:
    def __init__(self, runner: Runner, cloud: Cloud, context: Context, store: Observations) -> None:
        self._runner, self._cloud, self._context, self._store = runner, cloud, context, store

    def observe(self, seen: Seen) -> None:
        servers, host, now = seen.servers, seen.host, self._runner.system.now()
        prediction = cause = None
        if seen.moment is Moment.REQUESTED and seen.request:
            prediction = self._predict(seen.request, servers, seen.at or now)
        elif seen.moment is Moment.FAILED:
            earlier = self._store.of(servers[0], Observation)
            claims = [each.host for each in earlier if each.moment is Moment.CLAIMED]
            host = host or (claims[-1] if claims else "")
            if predicted := next((each.prediction for each in earlier if each.prediction), None):
                cause = self._cause_of_failure(predicted, host)
        for server in servers:
            observation = Observation(
                server=server,
                moment=seen.moment,
                at=now,
                host=host,
                prediction=prediction,
                cause=cause,
            )
            self._store.add(server, f"{seen.moment} {host}".strip(), now, observation)

    def _run(self, server: str, record: Record | None) -> Run:
        ledger = ScratchLedger(record)
        run = previews.new_run(self._runner, self._context, ledger, server, NOVA, READ_SECONDS)
        return replace(run, site=_Upgraded(run.site))

    def _predict(self, request: Request, servers: tuple[str, ...], at: float) -> Prediction:
        run = self._run(request.server, None)
        try:
            groups = perform(run, allocate.predict, request=request).constraints.groups
        except PortError as error:
            ports = run.record.ports if run.unit.current else ()
            if callers.own_boot_may_succeed(error):
                return Prediction(request=request, ports=ports, left_to_nova=True)
            if run.system.now() > at + LATE_SECONDS or any(map(run.network.ports_of, servers)):
                return Prediction(request=request, too_late=True)
            return Prediction(request=request, ports=ports, refusal=error.fault)
        ports = run.record.ports
        brought = sum(len(each.port.resource_request.groups) for each in ports if each.seen)
        return Prediction(request=request, ports=ports, adds_guarantee=len(groups) > brought)

    def _cause_of_failure(self, prediction: Prediction, host: str) -> Cause | None:
        if prediction.left_to_nova or not host:
            return None
        if prediction.refusal and prediction.refusal.code == Code.NO_FREE_ADDRESS:
            return Cause.FULL_RACK
        record = Record(request=prediction.request, caller=NOVA, ports=prediction.ports)
        run = self._run(record.server, record)
        if unfit := Shortlist(run, record.port_keys, lambda _: ()).unfit(host):
            return Cause.FULL_RACK if unfit.code is Code.SEGMENT_EXHAUSTED else Cause.WRONG_RACK
        neutron = NeutronInventory(self._cloud.network(self._context.request_id).transport)
        if (agents := neutron.agents(host).get(host)) and any(
            agents.dead_for(each.port) if each.seen else agents.switch_dead for each in record.ports
        ):
            return Cause.DEAD_AGENT
        return None
