"""The audit checks that a trunk's subports are routed to its parent's host."""

import pytest

from flows.model.resources import FixedIp


@pytest.mark.parametrize("scope", [(), ("--host", "a1"), ("--server", "web")])
def test_a_subport_in_another_rack_is_reported_and_never_changed(estate, portctl, reviewed, scope):
    server, estate.parent = estate.boot("a1", estate.plain(), name="web")
    network = estate.routed()
    near, far = (
        estate.add_port(estate.project, network, fixed_ips=(FixedIp(subnet_id=each.id),)).id
        for each in network.subnets
    )
    estate.subports.add(near)
    assert portctl("audit", *scope).rows == []
    estate.subports.add(far)
    row = portctl("audit", *scope).only(kind="WRONG_SEGMENT", server=server, port=far)
    assert f"subport of port {estate.parent}. Move the server to rack-b" in row["repair"]
    portctl("repair", *reviewed(), "--apply").only(result="manual")
    assert estate.writes == []
