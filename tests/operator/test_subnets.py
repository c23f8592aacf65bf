"""capacity --by-subnet and subnet holders. The test cloud's scenario has the emptied pools."""

import csv
import io

import pytest

from orchestrator.tools.planning import subnets
from tests.doubles import Sub


def test_a_row_per_subnet(estate, portctl):
    network = estate.routed(a=[Sub("10.1.0.0/24", size=1)], b=["10.10.0.0/29", "10.3.0.0/29"])
    estate.boot("a1", network)
    ran = portctl("capacity", "--by-subnet", "--min-free", "1")
    assert [(row["cidr"], row["used"], row["free"]) for row in ran.rows] == [
        ("10.1.0.0/24", 1, 0),
        ("10.3.0.0/29", 0, 5),
        ("10.10.0.0/29", 0, 5),
    ]
    assert ran.status == 1 and "10.1.0.0/24 has 0 free" in ran.err


@pytest.mark.parametrize("many", [0, subnets.MANY_SERVERS])
def test_each_kind_of_holder(estate, portctl, monkeypatch, many):
    monkeypatch.setattr(subnets, "MANY_SERVERS", many)
    network = estate.plain()
    web, running = estate.boot("a1", network, name="web")
    _, restorable = estate.boot("a1", network, state="soft-delete")
    gone, forgotten = estate.boot("a1", network)
    estate.delete(gone)
    free, dhcp, balancer, subport = (estate.add_port(estate.project, network).id for _ in range(4))
    estate.edit_port(dhcp, device_owner="network:dhcp")
    estate.edit_port(balancer, device_owner="Octavia", device_id="lb-1")
    estate.edit_port(subport, device_owner="compute:nova", device_id=gone)
    estate.subports.add(subport)
    address = estate.port(running).fixed_ips[0].ip_address
    estate.pool_ranges[network.subnets[0].id] = [{"start": address, "end": address}]
    ran = portctl("subnet", "holders", "10.0.0.0/16")
    assert {row["port"]: row["holder"] for row in ran.rows} == {
        running: "server",
        restorable: "server",
        forgotten: "forgotten",
        free: "unattached",
        dhcp: "neutron",
        balancer: "other",
        subport: "subport",
    }
    assert [row["server"] for row in ran.rows if row["in_pool"]] == [web]
    table = portctl("subnet", "holders", network.subnets[0].id, format="table").out
    assert all(text in table for text in (forgotten, "| web ", "network:dhcp"))


def test_with_a_cell_down_no_port_is_called_forgotten(estate, portctl):
    estate.boot("a1", estate.plain())
    estate.lost_cell.add("a1")
    ran = portctl("subnet", "holders", "10.0.0.0/16")
    assert (ran.status, ran.out) == (3, "")


@pytest.mark.parametrize(("name", "said"), [("10.0.0.0/16", "2 subnets"), ("", "no subnet")])
def test_a_subnet_must_be_named_exactly(estate, portctl, name, said):
    estate.plain(), estate.plain()
    ran = portctl("subnet", "holders", name)
    assert ran.status == 2 and said in ran.err


def test_a_users_text_is_no_formula_in_csv(estate, portctl):
    estate.edit_port(estate.add_port(estate.project, estate.plain()).id, device_id="=1;@A1")
    out = portctl("subnet", "holders", "10.0.0.0/16", format="csv").out
    assert [row["device_id"] for row in csv.DictReader(io.StringIO(out))] == ["'=1;'@A1"]
