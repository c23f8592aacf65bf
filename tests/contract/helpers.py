from collections.abc import Callable
from dataclasses import replace

import pytest

from flows.model.errors import Code, PortError
from flows.model.resources import FixedIp, Net, NewPort, Port, PortChange
from tests.doubles import Builder

MISSING = "99999999-9999-4999-8999-999999999999"


def refusal(call: Callable, *args: object, **kwargs: object) -> Code:
    with pytest.raises(PortError) as caught:
        call(*args, **kwargs)
    return caught.value.code


def new_port(net: Net, **fields: object) -> NewPort:
    return NewPort(**{"network_id": net.id, "project_id": net.project_id} | fields)


def put(world: Builder, port: Port, **change: object) -> Port:
    """With the port's present revision."""
    return world.network().update_port(world.port(port.id), PortChange(**change))


def same(one: Port, other: Port) -> bool:
    """Not every reply to a PUT has `bound_drivers` among its `vif_details`."""
    return replace(one, vif_details={}) == replace(other, vif_details={})


def subnets_of(port: Port) -> set[str]:
    return {each.subnet_id for each in port.fixed_ips}


def any_in(subnet_id: str) -> tuple[FixedIp]:
    return (FixedIp(subnet_id=subnet_id),)
