"""Convert between Nova's objects and those of the graphs."""

import datetime
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import os_traits
from nova import exception, objects
from nova.compute import vm_states
from nova.network import model
from nova.objects import network_request
from nova.policies import servers as policies
from oslo_serialization import jsonutils

from flows.model import Candidate, Constraints, HandOff, Nic, Request, Rights, Sighting, Stage
from flows.model.errors import NO_HOST_CODES, PortError
from orchestrator.nova import internals, marks

SUBNET_HINT = "port_subnet"


def is_ours(obj: Any) -> bool:
    """Whether the object is an instance with our key. This never loads from the database."""
    return (
        isinstance(obj, objects.Instance)
        and "system_metadata" in obj
        and marks.KEY in obj.system_metadata
    )


def request(
    context: Any, instance: Any, spec: Any, networks: Any, *, count: int, stage: Stage = Stage.BIND
) -> Request:
    auto = bool(networks) and networks.auto_allocate
    listed = [] if not networks or auto or networks.no_allocate else networks
    named = [each for each in listed if each.port_id or each.network_id]
    groups = spec.security_groups if "security_groups" in spec else None
    return Request(
        server=instance.uuid,
        project_id=instance.project_id,
        user_id=instance.user_id,
        nics=tuple(_nic(each) for each in named),
        mode="auto" if auto else "none" if networks and networks.no_allocate else None,
        security_groups=tuple(group.identifier for group in groups or ()),
        hostname=instance.hostname,
        batch_size=count,
        max_stage=stage,
        subnets=hinted_subnets(spec),
        rights=Rights(
            any_network=True,  # nova-api has just looked them up with the user's token.
            external_network=context.can(policies.NETWORK_ATTACH_EXTERNAL, fatal=False),
            roles=tuple(context.roles),
        ),
    )


def hinted_subnets(spec: Any) -> tuple[str, ...]:
    return tuple((spec.scheduler_hints or {}).get(SUBNET_HINT, ()))


def _nic(asked: Any) -> Nic:
    tag = asked.tag if "tag" in asked else None
    if asked.port_id:
        return Nic(port_id=asked.port_id, tag=tag)
    return Nic(
        network_id=asked.network_id,
        tag=tag,
        fixed_ips=(str(asked.address),) if asked.address else (),
    )


def networks(asked: Request, instance: Any) -> Any:
    """The NICs as Nova's API has given them to the conductor. This undoes `request`."""
    if asked.mode == "auto":
        auto = objects.NetworkRequest(network_id=network_request.NETWORK_ID_AUTO)
        return objects.NetworkRequestList(objects=[auto])
    pci = instance.pci_requests.requests if instance.pci_requests else ()
    pci_ids = {each.requester_id: each.request_id for each in pci if each.requester_id}
    nics = [
        objects.NetworkRequest(
            network_id=nic.network_id,
            address=next(iter(nic.fixed_ips), None),
            port_id=nic.port_id,
            pci_request_id=pci_ids.get(nic.port_id),
            tag=nic.tag,
        )
        for nic in asked.nics
    ]
    return objects.NetworkRequestList(objects=nics) if nics else None


def has_device_profile(spec: Any, networks: Any) -> bool:
    return bool(spec.flavor.extra_specs.get(internals.DEVICE_PROFILE)) or any(
        "device_profile" in each and each.device_profile for each in networks or ()
    )


def no_networks(hand_off: HandOff) -> Any:
    """Tells the compute to create no port. With a tag, it still checks that it can tag devices."""
    tag = next((each.tag for each in hand_off.ports if each.tag), None)
    return objects.NetworkRequestList(
        objects=[objects.NetworkRequest(network_id=network_request.NETWORK_ID_NONE, tag=tag)]
    )


def constrained(spec: Any, constraints: Constraints, skip: Collection[str] = ()) -> Any:
    """A copy of the request spec with the constraints. Only the scheduler gets it."""
    spec = spec.obj_clone()
    # Nova's prefilter for routed networks repeats our reads, and fails on an IPv6-only segment.
    spec.requested_networks = objects.NetworkRequestList(objects=[])
    # That also turns off its prefilter for remote-managed ports.
    if model.VNIC_TYPE_REMOTE_MANAGED in constraints.vnic_types:
        spec.root_required.add(os_traits.COMPUTE_REMOTE_MANAGED_PORTS)
    for aggregates in constraints.member_of:
        if "requested_destination" not in spec or spec.requested_destination is None:
            spec.requested_destination = objects.Destination()
        spec.requested_destination.require_aggregates(list(aggregates))
    if ignored := {*constraints.excluded_hosts, *skip}:
        spec.ignore_hosts = sorted(
            ignored.union(spec.ignore_hosts or () if "ignore_hosts" in spec else ())
        )
    if constraints.groups:
        _add_groups(spec, constraints)
    return spec


def unconstrained(spec: Any, constraints: Constraints, skip: Collection[str]) -> Any:
    """A copy of the request spec for one server, without what its ports ask of a host."""
    spec = constrained(spec, Constraints(), skip)
    spec.num_instances = 1
    ours = {group.id for group in constraints.groups}
    if spec.maps_requested_resources:
        groups = spec.requested_resources
        spec.requested_resources = [each for each in groups if each.requester_id not in ours]
    params = spec.request_level_params
    params.same_subtree = [each for each in params.same_subtree if ours.isdisjoint(each)]
    return spec


def _add_groups(spec: Any, constraints: Constraints) -> None:
    ours = {group.id for group in constraints.groups}
    groups = [
        group
        for group in (spec.requested_resources if spec.maps_requested_resources else [])
        if group.requester_id not in ours
    ]
    for group in constraints.groups:
        groups.append(
            objects.RequestGroup(
                use_same_provider=True,
                requester_id=group.id,
                resources=dict(group.resources),
                required_traits=set(group.required),
                forbidden_traits=set(group.forbidden),
            )
        )
        groups[-1].obj_set_defaults()
    spec.requested_resources = groups
    subtrees = spec.request_level_params.same_subtree
    subtrees.extend(
        list(each) for each in constraints.same_subtree if set(each) not in map(set, subtrees)
    )


def with_renamed_groups(selection: Any, names: Mapping[str, str]) -> Any:
    """The selection for a server that was scheduled with the request groups of another."""
    if all(old == new for old, new in names.items()):
        return selection
    claim = jsonutils.loads(selection.allocation_request)
    claim["mappings"] = {names.get(key, key): value for key, value in claim["mappings"].items()}
    selection = selection.obj_clone()
    selection.allocation_request = jsonutils.dumps(claim)
    return selection


def candidate(selection: Any, *, claimed: bool = False) -> Candidate:
    claim = jsonutils.loads(selection.allocation_request or "{}")
    return Candidate(
        host=selection.service_host,
        claimed=claimed,
        zone=selection.availability_zone,
        allocations={key: held["resources"] for key, held in claim.get("allocations", {}).items()},
        mappings={
            key: found[0] for key, found in claim.get("mappings", {}).items() if key and found
        },
    )


def selections(encoded: Sequence[str]) -> list[Any]:
    return [objects.Selection.obj_from_primitive(jsonutils.loads(each)) for each in encoded]


def encode(selection: Any) -> str:
    return str(jsonutils.dumps(selection.obj_to_primitive()))


def first_providers(mapping: Mapping[str, list[str]] | None) -> dict[str, str]:
    return {group: providers[0] for group, providers in (mapping or {}).items() if providers}


def sighting(instance: Any) -> Sighting:
    # An offload saves the state before it clears the host.
    host = None if instance.vm_state == vm_states.SHELVED_OFFLOADED else instance.host
    ports = ports_in(instance.get_network_info(), instance.system_metadata)
    return Sighting(host=host, project_id=instance.project_id, ports=ports)


def launch(launched_at: datetime.datetime | None) -> str:
    """The same text for an instance's field and for its column."""
    return launched_at.strftime("%Y-%m-%dT%H:%M:%S") if launched_at else ""


def ports_in(info_cache: Any, metadata: Mapping[str, str]) -> dict[str, bool]:
    """For each port, whether it is deleted with the server."""
    users = marks.users_ports(metadata)
    return {
        vif["id"]: not (vif.get(internals.PRESERVE_ON_DELETE) or vif["id"] in users)
        for vif in info_cache
    }


def nova_error(error: PortError) -> Exception:
    """The exception whose message becomes the server's fault.

    Nova reports an error's class to the user, so this is no subclass.
    """
    fault: Any = (
        exception.NoValidHost(message=error.message)
        if error.code in NO_HOST_CODES
        else exception.NovaException(message=error.message, code=min(error.code.status, 500))
    )
    fault.kwargs["blames_ports"] = True
    return fault  # type: ignore[no-any-return]


def blames_ports(error: Exception) -> bool:
    """Whether `nova_error` has made this exception."""
    return "blames_ports" in getattr(error, "kwargs", ())
