"""upgrade check."""

import json

import pytest

from tests.doubles.world import Nova


@pytest.fixture
def computes(portctl, cloud, monkeypatch):
    """Nova's compute hosts."""
    hosts = set()
    monkeypatch.setenv("OS_CLOUD", "doubles")
    monkeypatch.setattr(Nova, "compute_hosts", lambda _self: hosts)
    return hosts


def check(portctl):
    result = portctl("upgrade", "check", "-f", "json")
    found = json.loads(result.out)
    names = [each["name"] for each in found["holdbacks"]]
    return result.code, found["stage"], found["resource_request_stage"], names


def test_nothing_holds_the_stage_back(portctl, computes):
    assert check(portctl) == (0, "bind", "bind", [])
    table = portctl("upgrade", "check")
    assert (table.code, table.out.count("Result: Success")) == (0, 2)


def test_each_host_and_setting_is_named(portctl, computes):
    computes.update({"old", "stock"})
    portctl.configure("[upgrade]\nstage = create\n")
    with portctl.client("nova") as client:
        client.report("old", version=1)
    assert check(portctl) == (1, "create", "compute", ["[upgrade] stage", "old", "stock"])
    table = portctl("upgrade", "check")
    assert (table.code, table.out.count("Result: Warning")) == (1, 2)
    assert "The stage is create" in table.out


def test_missing_credentials_are_a_holdback(portctl):
    assert check(portctl) == (1, "compute", "compute", ["[neutron] auth_type"])


def test_a_check_that_is_refused_is_a_failure_not_a_warning(portctl):
    portctl.configure("[upgrade]\nstage = last\n")
    portctl("upgrade", "check").refused(2, "'last'")
