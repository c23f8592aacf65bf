"""Run the graphs of an attach or a detach. Nova still makes the claims, and plugs the NIC."""

import contextlib
from dataclasses import replace
from typing import Any

from nova import exception, objects
from nova.compute import utils as compute_utils
from nova.policies import servers as policies
from oslo_log import log

from flows import attach
from flows.checks import nics
from flows.model import (
    NOVA,
    Candidate,
    Constraints,
    HandOff,
    Nic,
    Request,
    Rights,
    Sighting,
    State,
    callers,
)
from flows.model.errors import Code, PortError
from flows.model.record import Record
from flows.model.resources import Port
from flows.operation import perform
from orchestrator.nova import internals, marks, translate, vifs
from orchestrator.nova.compute import runs
from orchestrator.nova.services import Services

LOG = log.getLogger(__name__)

# Nova's API answers 4xx only for these classes, and for PortNotUsable.
_REFUSALS = {
    Code.ADDRESS_IN_USE: exception.FixedIpAlreadyInUse,
    Code.NETWORK_AMBIGUOUS: exception.NetworkAmbiguous,
    Code.NETWORK_NOT_FOUND: exception.NetworkNotFound,
    Code.NO_FREE_ADDRESS: exception.NoMoreFixedIps,
    Code.OVER_QUOTA: exception.PortLimitExceeded,
    Code.PORT_IN_USE: exception.PortInUse,
    Code.PORT_NOT_FOUND: exception.PortNotFound,
    Code.SECURITY_GROUP_NOT_APPLICABLE: exception.SecurityGroupCannotBeApplied,
}


class Attachment(contextlib.ExitStack):
    """One attach, whose steps Nova calls. Leaving it before the port is bound undoes them."""

    def __init__(self, manager: Any, context: Any, instance: Any, nic: Nic, host: str) -> None:
        super().__init__()
        self._manager, self._context, self._instance, self._nic = manager, context, instance, nic
        self._target = Candidate(host=host, zone=instance.availability_zone, claimed=True)
        self._undo = contextlib.ExitStack()
        self._resources, self._pci_ids = None, set[str]()
        self.prepared: HandOff | None = None

    def __exit__(self, *raised: Any) -> None:
        try:
            if isinstance(raised[1], exception.InterfaceAttachPciClaimFailed):
                self._resources = None  # Nova has freed them.
            self._undo.close()
            if raised[1] and self._pci_ids:  # Nova keeps them, and would use them for a repeat.
                pci = self._instance.pci_requests
                pci.requests = [r for r in pci.requests if r.request_id not in self._pci_ids]
                self._instance.save()
        finally:
            super().__exit__(*raised)

    def prepare(self) -> HandOff | None:
        """Check the NIC, and create its port. None if stock Nova's path may do better."""
        context, instance, services = self._context, self._instance, self._manager.services
        external = context.can(policies.NETWORK_ATTACH_EXTERNAL, fatal=False)
        request = Request(
            server=instance.uuid,
            project_id=instance.project_id,
            user_id=instance.user_id,
            hostname=instance.hostname,
            rights=Rights(external_network=external, roles=tuple(context.roles)),
        )
        record = Record(request=request, caller=NOVA, state=State.COMMITTED, placed=self._target)
        self._run = runs.start(services, context, instance, "attach", record)
        try:
            self._free_port_of_failed_attach()
            nic = self._nic
            if not (nic.port_id or nic.network_id):
                if not (only := nics.of_request(self._run, request, dry_run=False)):
                    return None  # Nova has its own refusal for a project with no network.
                nic = replace(nic, network_id=only[0].network_id)
            self.prepared = perform(self._run, attach.prepare_nic, nic=nic, security_groups=())
        except PortError as error:
            if not callers.own_path_may_succeed(error):
                raise _refusal(error, instance) from error
            _log_fallback(error, instance)
            return None
        self._undo.callback(self._drop_port)
        # If nothing can be undone, only this mark keeps Nova from deleting the user's port.
        marks.set_users_port(context, instance, self._nic.port_id, True)
        return self.prepared

    def _free_port_of_failed_attach(self) -> None:
        context, instance, port_id = self._context, self._instance, self._nic.port_id or ""
        marked = port_id in marks.users_ports(instance.system_metadata)
        if marked and not objects.VirtualInterface.get_by_uuid(context, port_id):
            port = self._run.retry.until_deadline(self._run.network.ports, [port_id]).get(port_id)
            if port and port.status != "ACTIVE":  # A hard reboot may have given it to the guest.
                _remove(self._manager.services, context, instance, port_id)

    def claimed(self, pci_requests: Any, mapping: Any, resources: Any) -> None:
        """Nova has claimed the port's resources, and claims its PCI device next."""
        assert self.prepared
        self._resources, self._pci_ids = resources, {r.request_id for r in pci_requests.requests}
        self._undo.callback(self._drop_claims)
        self._target = replace(self._target, mappings=translate.first_providers(mapping))
        compute_utils.update_pci_request_with_placement_allocations(
            self._context,
            self._manager.reportclient,
            pci_requests.requests,
            vifs.pci_providers(self.prepared, self._target.mappings),
        )

    def bind(self) -> Any:
        """Returns the network info of the new NIC."""
        assert self.prepared
        context, instance, ports = self._context, self._instance, self._manager.ports
        target = replace(self._target, profiles=ports.pci_profiles(instance, self.prepared))
        # Until the attach has ended, an event would list a NIC that the guest may never get.
        remember = self.enter_context(ports.postponing_events(context, self.prepared))
        try:
            done = perform(self._run, attach.bind_nic, target=target)
        except PortError as error:
            raise _refusal(error, instance) from error
        info = vifs.network_info(context, done)
        vifs.replace_nic(context, instance, done.ports[0].port.id, info)
        vifs.create_virtual_interfaces(context, instance, done)
        remember(done)
        self._undo.pop_all()
        return info

    def _drop_claims(self) -> None:
        context, instance, manager = self._context, self._instance, self._manager
        for request_id in self._pci_ids:
            for device in instance.get_pci_devices(request_id=request_id):
                manager.rt.unclaim_pci_devices(context, device, instance)
        if self._resources:
            client = manager.reportclient
            client.remove_resources_from_instance_allocation(
                context, instance.uuid, self._resources
            )

    def _drop_port(self) -> None:
        instance, ids = self._instance, [each.port.id for each in self._run.record.ports]
        try:
            perform(self._run, attach.drop_nic)
        except PortError as error:
            LOG.warning("The failed attach has left its port. %s", error.message, instance=instance)
            return
        for port_id in ids:
            vifs.replace_nic(self._context, instance, port_id, ())
        marks.set_users_port(self._context, instance, self._nic.port_id, False)


def request_groups(constraints: Constraints) -> tuple[list[Any], Any]:
    """What Nova must claim. Unlike Neutron's, these groups name the right physical network."""
    spec = translate.constrained(objects.RequestSpec(), constraints)
    groups = spec.requested_resources if spec.maps_requested_resources else []
    return groups, spec.request_level_params


def detach(
    services: Services, network_api: Any, context: Any, instance: Any, port_id: str
) -> dict[str, Any] | None:
    """Returns the resources that Nova must free, or None if stock Nova's path may do better.

    After an error, Nova still lists the NIC, so the detach can be repeated.
    """
    row = objects.VirtualInterface.get_by_uuid(context, port_id)
    profiles = {vif["id"]: vif["profile"] for vif in instance.get_network_info()}
    providers, port = (profiles.get(port_id) or {}).get("allocation"), None
    try:
        if row and providers:  # A failed attach makes no row, and has freed its resources.
            run = runs.start(services, context, instance, "detach")
            port = run.retry.until_deadline(run.network.ports, [port_id]).get(port_id)
        _remove(services, context, instance, port_id)
    except PortError as error:
        if error.retryable or not callers.own_path_may_succeed(error):
            raise exception.InterfaceDetachFailed(message=error.message) from error
        _log_fallback(error, instance)
        return None
    if row:
        internals.delete_nic_metadata(network_api, instance, row)
        row.destroy()
    return _share(port, port.profile.get("allocation") or providers) if port else {}


def _remove(services: Services, context: Any, instance: Any, port_id: str) -> None:
    users = dict.fromkeys(marks.users_ports(instance.system_metadata), False)
    ports = translate.sighting(instance).ports | users
    sighting = Sighting(host=instance.host, project_id=instance.project_id, ports=ports)
    try:
        run = runs.start(services, context, instance, "detach")
        perform(run, attach.detach_nic, port_id=port_id, sighting=sighting)
    except PortError as error:
        if error.code is not Code.SERVER_NOT_FOUND:  # Such a server has no ports.
            raise
    vifs.replace_nic(context, instance, port_id, ())


def _share(port: Port, providers: Any) -> dict[str, Any]:
    """The port's part of the server's allocation. An older Neutron names a single provider."""
    share: dict[str, Any] = {}
    for group in port.resource_request.groups:
        if provider := providers.get(group.id) if isinstance(providers, dict) else providers:
            share.setdefault(provider, {"resources": {}})["resources"].update(group.resources)
    return share


def _refusal(error: PortError, instance: Any) -> Any:
    LOG.warning("The attach has failed. %s %s", error.message, error.detail, instance=instance)
    if error.code.status >= 500 or error.retryable:
        return exception.InterfaceAttachFailed(message=error.message)
    cause = error.message.removeprefix("No valid host was found: ")
    if cause != error.message or not cause.endswith("."):
        cause = f"The NIC cannot be attached on the server's host: {cause.rstrip('.')}."
    return _REFUSALS.get(error.code, exception.PortNotUsable)(message=cause)


def _log_fallback(error: PortError, instance: Any) -> None:
    LOG.warning("Taking stock Nova's path for this NIC: %s", error.message, instance=instance)
