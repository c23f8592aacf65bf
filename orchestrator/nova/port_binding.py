"""The last step before Nova casts a build to a compute: bind, update Nova's records, commit.

If the service fails, the conductor binds the same ports itself. The service adopts them later.
"""

from typing import Any

from nova import exception, objects
from nova.objects import fields
from nova.scheduler import utils as scheduler_utils
from oslo_log import log

from flows.model import HandOff
from flows.model.errors import Code, PortError
from orchestrator.conductor.fleet.messages import Fallback
from orchestrator.nova import (
    build_failure,
    faults,
    internals,
    scheduling,
    translate,
    vifs,
    without_service,
)
from orchestrator.nova.decisions import fallback, hosts
from orchestrator.nova.decisions.fallback import Build
from orchestrator.nova.holds import Holds
from orchestrator.nova.port_service import CONF, OPTIONS, PortService
from orchestrator.rpc import wire

LOG = log.getLogger(__name__)


class PortBinder:
    """`cast` has the arguments of build_and_run_instance by name. This class changes them."""

    def __init__(
        self, tasks: Any, service: PortService, holds: Holds, build: Build, cast: dict[str, Any]
    ) -> None:
        self._tasks, self._service, self._build, self._cast = tasks, service, build, cast
        self._context, self._instance = cast["ctxt"], cast["instance"]
        self._spec, self._properties = cast["request_spec"], cast["filter_properties"]
        self._holds = holds
        self._client = service.awaiting_client(self._context, OPTIONS.bind_timeout)

    @property
    def _direct(self) -> bool:
        return without_service.BOUND_DIRECTLY in self._instance.system_metadata

    def prepare_cast(self) -> bool:
        """Returns whether to cast. If not, the server is in ERROR or deleted, and holds nothing."""
        tasks, context, instance, build = self._tasks, self._context, self._instance, self._build
        self._properties.pop(translate.KEY, None)
        try:
            if build.error:
                raise build.error
            if build.rescheduled:
                vifs.mark_unbound(context, instance)
                self._bind_and_commit()
            elif build.prepared:
                self._first_build(build.prepared)
            if build.refusal:
                faults.note_refusal(instance, build.refusal)
            if build.leftovers:
                self._properties[without_service.LEFTOVERS] = True
                without_service.delete_leftovers(
                    self._service, context, instance.uuid, instance.project_id
                )
            return True
        except (exception.InstanceNotFound, exception.InstanceInfoCacheNotFound):
            LOG.info("The server was deleted during its build.", instance=instance)
            build_failure.free_resources(tasks, self._service, context, instance, build.prepared)
        except Exception as error:
            LOG.warning(
                "The build fails, because the server's ports could not be bound. %s",
                error,
                instance=instance,
                exc_info=not isinstance(error, PortError | exception.NovaException),
            )
            build_failure.free_resources(tasks, self._service, context, instance, build.prepared)
            fault = translate.nova_error(error) if isinstance(error, PortError) else error
            build_failure.set_error_state(tasks, context, instance, self._spec, fault)
        return False

    def _first_build(self, prepared: HandOff) -> None:
        if self._is_bare_metal():  # A bind now would open the tenant's network to it too early.
            LOG.info(
                "Taking stock Nova's path, because the node is an Ironic node.",
                instance=self._instance,
            )
            if self._build.claim_lost:
                raise PortError(Code.NO_VALID_HOST, "No valid host was found.")
            self._service.fallbacks.count(Fallback.BARE_METAL)
            self._build.leftovers = True
            return
        if not all(each.owned for each in prepared.ports):
            # Nova deletes the user's ports with the server, unless the cache preserves them.
            info = vifs.network_info(self._context, prepared)
            vifs.save_info_cache(self._context, self._instance, info)
        try:
            self._bind_and_commit()
        except PortError as error:
            if not (self._direct and error.code is Code.PORT_NOT_FOUND):
                raise
            LOG.warning("Taking stock Nova's path: %s", error.message, instance=self._instance)
            self._service.fallbacks.count(error)
            if self._service.direct(self._context).release(prepared).debts:
                raise
            vifs.delete_all(self._context, self._instance)
            del self._instance.system_metadata[without_service.BOUND_DIRECTLY]
            # The service may have begun a bind, so `abandon` would take the server's claim.
            self._holds.adopt_later(prepared.server)
            self._build.held = False

    def _selected(self) -> Any:
        return next(
            each
            for each in self._build.selections
            if (each.service_host, each.nodename) == (self._cast["host"], self._cast["node"])
        )

    def _is_bare_metal(self) -> bool:
        uuid = self._selected().compute_node_uuid
        node = objects.ComputeNode.get_by_uuid(self._context.elevated(), uuid)
        return bool(node.hypervisor_type == fields.HVType.IRONIC)

    def _bind_and_commit(self) -> None:
        context, instance = self._context, self._instance
        bound = self._bind()
        vifs.save_info_cache(context, instance, vifs.network_info(context, bound))
        if not self._build.rescheduled:
            vifs.create_virtual_interfaces(context, instance, bound)
        # The compute stores these with its first save.
        instance.system_metadata.update(
            {internals.NETWORK_ALLOCATED: "True", translate.KEY: bound.stage.value}
        )
        mappings = bound.placed.mappings if bound.placed else {}
        vifs.update_pci_requests(context, self._tasks.report_client, instance, bound, mappings)
        self._cast["requested_networks"] = translate.no_networks(bound)
        self._properties[translate.KEY] = wire.encode(bound)
        if self._direct or not self._commit():
            self._holds.adopt_later(instance.uuid)
        self._build.held = False

    def _commit(self) -> bool:
        """A commit writes only to the ledger, so a late one does no harm."""
        try:
            self._service.client(self._context).commit(self._instance.uuid)
        except PortError as error:
            if not fallback.stock_may_succeed(error):
                raise
            self._service.notice(error)
            LOG.warning(
                "The build goes on without a commit. %s", error.message, instance=self._instance
            )
            return False
        return True

    def _bind(self) -> HandOff:
        selected = self._selected()
        bound = hosts.bind_in_rounds(
            [selected, *(self._cast["host_list"] or ())],
            self._properties.get(hosts.SKIPPED, []),
            OPTIONS.max_scheduling_rounds,
            self._bind_on_one_of,
            self._schedule_without,
        )
        if bound.selection is not selected:
            self._change_host(bound)
        return bound.hand_off

    def _bind_on_one_of(self, selections: list[Any]) -> HandOff:
        instance = self._instance
        claimed = None if self._build.claim_lost else selections[0]
        candidates = [translate.candidate(each, claimed=each is claimed) for each in selections]
        if not self._direct:
            try:
                if not self._service.is_up():
                    raise PortError(Code.UNAVAILABLE, "The port service does not answer.")
                return self._client.bind(instance.uuid, candidates)
            except PortError as error:
                if not fallback.can_bind_without_service(error):
                    raise
                self._service.notice(error)
                self._service.fallbacks.count(error)
                LOG.warning(
                    "Binding the ports without the port service. %s",
                    error.message,
                    instance=instance,
                )
            instance.system_metadata[without_service.BOUND_DIRECTLY] = "True"
        given = self._build.prepared or without_service.ports_of(
            self._service, self._context, instance
        )
        return self._service.direct(self._context).bind(given, candidates)

    def _schedule_without(self, skipped: list[str]) -> list[Any]:
        """Without the service, a server gets only the hosts that it would get on stock Nova."""
        if self._direct or hosts.is_forced(self._properties, CONF.scheduler.max_attempts):
            return []
        return scheduling.schedule_again(
            self._tasks,
            self._client,
            self._context,
            self._instance,
            self._spec,
            [*skipped, *hosts.tried(self._properties)],
            use_stored_spec=self._build.rescheduled,
        )

    def _change_host(self, bound: hosts.Bound) -> None:
        properties, selection = self._properties, bound.selection
        if retry := properties.get(internals.RETRY):
            retry[internals.RETRY_HOSTS].pop()
        scheduler_utils.populate_filter_properties(properties, selection)
        scheduler_utils.fill_provider_mapping(self._spec, selection)
        properties[hosts.SKIPPED] = bound.skipped
        self._cast.update(
            host=selection.service_host,
            node=selection.nodename,
            limits=selection.limits,
            host_list=bound.alternates,
        )
        self._instance.availability_zone = selection.availability_zone
