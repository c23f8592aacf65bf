"""A boot at the moment that Nova casts it to a compute: bind, tell Nova's records, commit."""

from typing import Any

from nova import exception, objects
from nova.scheduler import utils as scheduler_utils
from oslo_log import log

from flows.model import HandOff, Stage
from flows.model.errors import Code, PortError
from orchestrator.nova import failing, scheduling, translate, vifs
from orchestrator.nova.boot import Boot, Build
from orchestrator.nova.link import CONF, OPTIONS, Link
from orchestrator.rpc import wire

LOG = log.getLogger(__name__)

SKIPPED = "port_orchestrator_skipped"
"""In filter_properties: the hosts on which the ports could not be bound."""


class HandOver:
    """`cast` holds the arguments of build_and_run_instance, which this rewrites."""

    def __init__(
        self, tasks: Any, link: Link, boot: Boot, context: Any, cast: dict[str, Any]
    ) -> None:
        self._tasks, self._link, self._boot, self._context = tasks, link, boot, context
        self._cast, self._instance = cast, cast["instance"]
        self._build: Build = boot.builds[self._instance.uuid]
        self._client = link.client(context, OPTIONS.bind_timeout)

    def ready(self) -> bool:
        """Whether to cast. If not, the server is in ERROR or gone, and holds nothing."""
        build = self._build
        self._cast["filter_properties"].pop(translate.MARK, None)
        try:
            if build.error:
                raise build.error
            if build.rescheduled:
                self._reschedule()
            elif build.prepared:
                self._first_build(build.prepared)
            return True
        except (exception.InstanceNotFound, exception.InstanceInfoCacheNotFound):
            LOG.info("Deleted during its build.", instance=self._instance)
            failing.give_up(self._tasks, self._link, self._context, self._instance)
        except Exception as error:
            LOG.warning(
                "Its ports could not be bound: %s",
                error,
                instance=self._instance,
                exc_info=not isinstance(error, PortError | exception.NovaException),
            )
            failing.give_up(self._tasks, self._link, self._context, self._instance)
            failing.fail(
                self._tasks,
                self._context,
                self._instance,
                self._cast["request_spec"],
                translate.nova_error(error) if isinstance(error, PortError) else error,
            )
        return False

    def _first_build(self, prepared: HandOff) -> None:
        if self._is_bare_metal():  # Binding it now would open the tenant's network to it too soon.
            LOG.info("Taking stock Nova's path, as the node is Ironic's.", instance=self._instance)
            self._client.abandon(prepared.server)
            self._build.unsettled = False
        elif prepared.stage is Stage.COMPUTE:
            self._cast["filter_properties"][translate.MARK] = wire.encode(prepared)
        else:
            if not all(each.owned for each in prepared.ports):
                # A delete takes every port of the server that the cache does not spare.
                vifs.cache(
                    self._context, self._instance, vifs.network_info(self._context, prepared)
                )
            self._bind_and_commit()

    def _reschedule(self) -> None:
        if self._link.answering():
            self._bind_and_commit()
            return
        LOG.warning(
            "The port service does not answer, so the compute will bind the ports.",
            instance=self._instance,
        )
        self._instance.system_metadata["network_allocated"] = "True"
        translate.name_providers(self._cast["request_spec"], self._winner())

    def _winner(self) -> Any:
        return next(
            each
            for each in self._build.selections
            if (each.service_host, each.nodename) == (self._cast["host"], self._cast["node"])
        )

    def _is_bare_metal(self) -> bool:
        node = self._winner().compute_node_uuid
        kind = objects.ComputeNode.get_by_uuid(self._context.elevated(), node).hypervisor_type
        return bool(kind == "ironic")

    def _bind_and_commit(self) -> None:
        context, instance, cast = self._context, self._instance, self._cast
        bound = self._bind()
        vifs.cache(context, instance, vifs.network_info(context, bound))
        if not self._build.rescheduled:
            vifs.add_rows(context, instance, bound)
        # The compute's first save stores these.
        instance.system_metadata.update(
            {"network_allocated": "True", translate.MARK: bound.stage.value}
        )
        vifs.steer_virtual_functions(
            context,
            self._tasks.report_client,
            instance,
            bound,
            bound.placed.mappings if bound.placed else {},
        )
        cast["requested_networks"] = translate.no_networks(bound)
        cast["filter_properties"][translate.MARK] = wire.encode(bound)
        self._client.commit(instance.uuid)
        self._build.unsettled = False

    def _bind(self) -> HandOff:
        cast, skipped = self._cast, self._cast["filter_properties"].get(SKIPPED, [])
        winner = self._winner()
        selections = [winner, *(cast["host_list"] or ())]
        for rounds_left in reversed(range(OPTIONS.max_scheduling_rounds)):
            try:
                bound = self._client.bind(
                    self._instance.uuid,
                    [
                        translate.candidate(each, claimed=each is selections[0])
                        for each in selections
                    ],
                )
                break
            except PortError as error:
                if error.code not in (Code.NO_VALID_HOST, Code.NO_FREE_ADDRESS) or not rounds_left:
                    raise
                skipped = [*skipped, *(each.service_host for each in selections)]
                if not (selections := self._other_hosts(skipped)):
                    raise
        index = [each.service_host for each in selections].index(bound.host)
        if selections[index] is not winner:
            self._divert(selections[index], selections[index + 1 :])
            cast["filter_properties"][SKIPPED] = [
                *skipped,
                *(each.service_host for each in selections[:index]),
            ]
        return bound

    def _other_hosts(self, skipped: list[str]) -> list[Any]:
        cast = self._cast
        retry = cast["filter_properties"].get("retry")
        if not retry and CONF.scheduler.max_attempts > 1:
            return []  # The host was forced.
        tried = [host for host, _node in retry["hosts"]] if retry else []
        return scheduling.more_hosts(
            self._tasks,
            self._client,
            self._context,
            self._instance,
            cast["request_spec"],
            [*skipped, *tried],
            stored_spec=self._build.rescheduled,
        )

    def _divert(self, selection: Any, alternates: list[Any]) -> None:
        cast, properties = self._cast, self._cast["filter_properties"]
        if properties.get("retry"):
            properties["retry"]["hosts"].pop()
        scheduler_utils.populate_filter_properties(properties, selection)
        scheduler_utils.fill_provider_mapping(cast["request_spec"], selection)
        cast.update(
            host=selection.service_host,
            node=selection.nodename,
            limits=selection.limits,
            host_list=alternates,
        )
        self._instance.availability_zone = selection.availability_zone
