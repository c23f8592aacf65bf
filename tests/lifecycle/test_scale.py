"""Long lists are batched, and come back whole."""

import uuid

from tests.lifecycle.rig import both


@both
def test_f32_ports_are_found_among_more_ids_than_one_uri_can_hold(rig):
    made = [each.port.id for each in rig.boot(*[rig.plain()] * 3).ports]
    ids = [str(uuid.uuid4()) for _ in range(2000)]  # The sandbox takes a URI of up to 64 KB.
    ids[0], ids[599], ids[-1] = made
    assert rig.world.network().ports(ids).keys() == set(made)
    assert {use.port_id for use in rig.client.port_uses(ids[:600])} == set(made[:2])


def test_a_host_is_found_past_the_first_page_of_candidates(rig):
    for number in range(250):
        rig.world.add_host(f"near{number}", "rack-a")
    rig.world.add_host("far", "rack-z")
    net = rig.world.add_routed_network(rig.project, {"rack-z": ["10.9.0.0/24"]})
    assert rig.boot(net, resources={"VCPU": 1}).host == "far"
