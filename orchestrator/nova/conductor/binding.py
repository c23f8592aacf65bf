"""The last step before Nova casts a build to a compute: bind, and update Nova's records."""

from dataclasses import replace
from typing import Any

from nova import exception, objects
from nova.compute import task_states
from nova.objects import fields
from nova.scheduler import utils as scheduler_utils
from oslo_log import log
from oslo_serialization import jsonutils

from flows.model import HandOff, Request, Stage
from flows.model.errors import Code, PortError
from orchestrator.monitoring.nova import KEY, Fallback
from orchestrator.nova import build_failure, internals, marks, translate, vifs
from orchestrator.nova.conductor import fallback, hosts, scheduling
from orchestrator.nova.conductor.boot import Build
from orchestrator.nova.services import CONF, OPTIONS
from orchestrator.rpc import wire
from orchestrator.store import documents

LOG = log.getLogger(__name__)


class PortBinder:
    """`cast` has the arguments of build_and_run_instance by name. This class changes them."""

    def __init__(self, tasks: Any, build: Build, cast: dict[str, Any]) -> None:
        self._tasks, self._build, self._ports, self._cast = tasks, build, build.ports, cast
        self._context, self._instance = cast["ctxt"], cast["instance"]
        self._spec, self._properties = cast["request_spec"], cast["filter_properties"]

    def prepare_cast(self) -> bool:
        """Returns whether to cast. If not, the server is in ERROR or deleted, and holds nothing."""
        tasks, context, instance, build = self._tasks, self._context, self._instance, self._build
        volumes = self._cast["block_device_mapping"]
        try:
            if isinstance(build.outcome, PortError):
                raise build.outcome
            if build.rescheduled and self._ports.record:
                self._bind_or_use_stock_path(self._ports.record.request)
            elif build.rescheduled:
                self._ports.recall(translate.sighting(instance))
                self._commit(self._bind())
            elif build.outcome:
                self._first_build(build.outcome)
            return True
        except (
            exception.InstanceNotFound,
            exception.InstanceInfoCacheNotFound,
            exception.UnexpectedDeletingTaskStateError,
        ):
            LOG.info("The server was deleted during its build.", instance=instance)
            build_failure.free_resources(tasks, self._ports, context, instance)
            build_failure.free_volumes(tasks, context, volumes, server_is_deleted=True)
        except Exception as error:
            LOG.warning(
                "The build fails, because the server's ports could not be bound. %s",
                error,
                instance=instance,
                exc_info=not isinstance(error, PortError | exception.NovaException),
            )
            build_failure.free_resources(tasks, self._ports, context, instance)
            build_failure.free_volumes(tasks, context, volumes)
            fault = translate.nova_error(error) if isinstance(error, PortError) else error
            build_failure.set_error_state(tasks, context, instance, self._spec, fault)
        return False

    def _first_build(self, prepared: HandOff) -> None:
        node = objects.ComputeNode.get_by_uuid(
            self._context.elevated(), self._selected().compute_node_uuid
        )
        if node.hypervisor_type == fields.HVType.IRONIC:
            if prepared.request.subnets:
                raise fallback.refusal_of_subnets(Fallback.BARE_METAL)
            # A bind now would open the tenant's network to the node too early.
            self._build.free_ports()
            self._use_stock_path(Fallback.BARE_METAL, "the node is an Ironic node")
            return
        if prepared.request.max_stage is Stage.CREATE and KEY in (node.stats or {}):
            self._leave_bind_to_compute(prepared)
            return
        if not all(each.owned for each in prepared.ports):
            # Nova deletes the user's ports with the server, unless the cache preserves them.
            info = vifs.network_info(self._context, prepared)
            vifs.save_info_cache(self._context, self._instance, info)
        self._bind_or_use_stock_path(prepared.request)

    def _leave_bind_to_compute(self, prepared: HandOff) -> None:
        selected = self._selected()
        placed = translate.candidate(selected, claimed=True)
        self._ports.leave_bind_to(placed)
        left = hosts.Bound(replace(prepared, placed=placed), selected, self._cast["host_list"], [])
        self._bind_or_use_stock_path(prepared.request, left)

    def _bind_or_use_stock_path(self, request: Request, result: hosts.Bound | None = None) -> None:
        try:
            self._commit(result or self._bind())
        except PortError as error:
            if not fallback.stock_may_succeed(error):
                raise
            if request.subnets:
                raise fallback.refusal_of_subnets(error) from error
            try:
                self._ports.release()
            except PortError:
                raise error from None
            build_failure.forget_released(self._ports, self._context, self._instance)
            self._build.claim_lost = True  # The bind may have moved the claim to another host.
            self._use_stock_path(error, error.message)
            if self._build.rescheduled:  # The last compute was told of no NICs.
                self._cast["requested_networks"] = translate.networks(request, self._instance)

    def _use_stock_path(self, cause: Fallback | PortError, reason: str) -> None:
        instance, placement = self._instance, self._tasks.report_client
        for key in (marks.KEY, marks.OWNER):
            instance.system_metadata.pop(key, None)
        for key in (marks.KEY, marks.RECORD, hosts.ALTERNATES):
            self._properties.pop(key, None)
        # A compute that restarts clears the task of each server that is on its way there.
        instance.save(expected_task_state=[task_states.SCHEDULING, None])
        if self._build.claim_lost:
            selected, admin = self._selected(), self._context.elevated()
            if not (
                self._ports.drop_claim()
                and scheduler_utils.claim_resources(
                    admin,
                    placement,
                    self._spec,
                    instance.uuid,
                    jsonutils.loads(selected.allocation_request),
                    selected.allocation_request_version,
                )
            ):
                raise PortError(Code.NO_VALID_HOST, "No valid host was found.")
        LOG.warning("Taking stock Nova's path: %s", reason, instance=instance)
        self._tasks.services.listener.count_fallback(cause)

    def _selected(self) -> Any:
        return next(
            each
            for each in self._build.selections
            if (each.service_host, each.nodename) == (self._cast["host"], self._cast["node"])
        )

    def _commit(self, result: hosts.Bound) -> None:
        context, instance, bound = self._context, self._instance, result.hand_off
        vifs.save_info_cache(context, instance, vifs.network_info(context, bound))
        if not self._build.rescheduled:
            vifs.create_virtual_interfaces(context, instance, bound)
        mappings = bound.placed.mappings if bound.placed else {}
        vifs.update_pci_requests(context, self._tasks.report_client, instance, bound, mappings)
        if not marks.replace_owner(context, instance.uuid, self._tasks.owner, None):
            raise PortError(
                Code.UNAVAILABLE, "The ports were freed while the conductor was stalled."
            )
        if result.selection is not self._selected():
            self._change_host(result)
        # The compute stores these with its first save.
        del instance.system_metadata[marks.OWNER]
        instance.system_metadata[internals.NETWORK_ALLOCATED] = "True"
        instance.system_metadata.update(
            {marks.USERS_PORT + each.port.id: "True" for each in bound.ports if not each.owned}
        )
        self._cast["requested_networks"] = translate.no_networks(bound)
        self._properties[marks.KEY] = wire.encode(bound)
        self._properties[marks.RECORD] = documents.dump(self._ports.commit())
        self._hide_alternates()

    def _hide_alternates(self) -> None:
        """If a stock conductor sent this build to a stock compute, the guest would have no NIC."""
        if hosts.ALTERNATES in self._properties or not (
            self._build.rescheduled or self._tasks.chooser.computes_are_upgraded()
        ):
            alternates, self._cast["host_list"] = self._cast["host_list"], []
            self._properties[hosts.ALTERNATES] = list(map(translate.encode, alternates))

    def _bind(self) -> hosts.Bound:
        return hosts.bind_in_rounds(
            [self._selected(), *(self._cast["host_list"] or ())],
            self._properties.get(hosts.SKIPPED, []),
            OPTIONS.max_scheduling_rounds,
            self._bind_on_one_of,
            self._schedule_without,
        )

    def _bind_on_one_of(self, selections: list[Any]) -> HandOff:
        claimed = None if self._build.claim_lost else selections[0]
        try:
            return self._ports.bind(
                [translate.candidate(each, claimed=each is claimed) for each in selections]
            )
        finally:
            self._tasks.failed_hosts.learn(self._ports.steps)

    def _schedule_without(self, skipped: list[str]) -> list[Any]:
        forced = hosts.is_forced(self._properties, CONF.scheduler.max_attempts)
        if forced or scheduling.names_host(self._spec):
            return []
        return scheduling.schedule_again(
            self._tasks,
            self._ports,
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
