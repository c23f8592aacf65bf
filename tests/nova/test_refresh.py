"""A refresh of the info cache reads each kind of resource once."""

from unittest import mock

import pytest

from orchestrator.nova.compute.refresh import OneRefresh


def neutron(dhcp):
    def ports(device_id=None, **_):
        if not device_id:
            return {"ports": [{"network_id": "n1", "device_owner": "network:dhcp"}]}
        return {"ports": [{"id": f"p{n}", "fixed_ips": [{"subnet_id": f"s{n}"}]} for n in (1, 2)]}

    client = mock.Mock(**{"list_ports.side_effect": ports})
    client.list_networks.return_value = {"networks": [{"id": "n1", "segments": []}]}
    subnets = [{"id": f"s{n}", "network_id": f"n{n}", "enable_dhcp": dhcp} for n in (1, 2)]
    client.list_subnets.return_value = {"subnets": subnets}
    floating = [{"port_id": "p2", "fixed_ip_address": "10.0.0.2"}]
    client.list_floatingips.return_value = {"floatingips": floating}
    return client


def refresh(client):
    """Make Nova's calls. For each NIC, return its subnets, floating IPs and DHCP ports."""
    once = OneRefresh(client)
    once.list_ports(device_id="server")
    once.list_networks(id=["n1", "n2"])
    assert once.show_network("n1", fields="segments")["network"]["segments"] == []
    return [
        (
            [each["id"] for each in once.list_subnets(id=[f"s{n}"])["subnets"]],
            len(
                once.list_floatingips(port_id=f"p{n}", fixed_ip_address=f"10.0.0.{n}")[
                    "floatingips"
                ]
            ),
            len(once.list_ports(network_id=f"n{n}", device_owner="network:dhcp")["ports"]),
        )
        for n in (1, 2)
    ]


def test_two_nics_cost_five_calls_and_each_gets_its_own_facts():
    assert refresh(client := neutron(dhcp=True)) == [(["s1"], 0, 1), (["s2"], 1, 0)]
    assert len(client.method_calls) == 5


def test_dhcp_ports_are_not_listed_for_subnets_without_dhcp():
    assert refresh(client := neutron(dhcp=False)) == [(["s1"], 0, 0), (["s2"], 1, 0)]
    assert len(client.method_calls) == 4


class Vif(dict):
    def fixed_ips(self):
        return self["ips"]


def confirm(floating=(), **changes):
    """Returns the verdict, the cached VIF afterwards, and the number of calls."""
    ips = [{"address": "10.0.0.2", "floating_ips": []}]
    vif = Vif(id="p", address="mac", ips=ips, vnic_type="normal", type="ovs", details={})
    port = {
        "id": "p",
        "mac_address": "mac",
        "fixed_ips": [{"ip_address": "10.0.0.2"}],
        "binding:vif_type": "ovs",
        "binding:profile": {"migrating_to": "a2"},
        "status": "ACTIVE",
    }
    client = mock.Mock(**{"list_ports.return_value": {"ports": [port | changes]}})
    client.list_floatingips.return_value = {"floatingips": floating}
    (once := OneRefresh(client)).list_ports(device_id="server")
    verdict = once.confirm([vif], floating_ips=True)
    return verdict, vif, len(client.method_calls)


def test_an_unchanged_port_costs_two_calls_and_brings_its_profile():
    same, vif, calls = confirm()
    assert (same, vif["profile"], vif["active"], calls) == (True, {"migrating_to": "a2"}, True, 2)


@pytest.mark.parametrize(
    "change",
    [
        {"id": "other"},
        {"mac_address": "other"},
        {"fixed_ips": [{"ip_address": "10.0.0.3"}]},
        {"binding:vif_type": "unbound"},
        {"binding:vif_details": {"bridge_name": "other"}},
        {"binding:vnic_type": "direct"},
        {
            "floating": [
                {"port_id": "p", "fixed_ip_address": "10.0.0.2", "floating_ip_address": "ip"}
            ]
        },
    ],
)
def test_any_other_change_is_left_to_nova(change):
    same, vif, _ = confirm(**change)
    assert not same and "profile" not in vif
