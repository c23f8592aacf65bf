"""From a configuration to a `Cloud`."""

import json

import pytest
from keystoneauth1 import loading
from oslo_config import cfg

from flows.model.clouds import CloudName
from flows.model.errors import Code, PortError
from orchestrator.clients.cloud import Cloud
from orchestrator.conf import services
from tests.clients.mock import PASSWORD
from tests.contract.helpers import refusal


def test_with_no_credentials_a_cloud_is_made_and_says_so(configured):
    cloud = Cloud.from_conf(configured(""))
    assert not cloud.has_credentials
    assert not cloud.nova().present()
    assert refusal(cloud.network().ports_of, "vm") is Code.MISCONFIGURED


def test_a_wrong_password_is_no_outage_when_two_clouds_are_compared(mock, configured, account):
    mock.login_status, cloud = 401, Cloud.from_conf(configured("[neutron]\n" + account))
    assert refusal(cloud.is_named, CloudName(url="other.invalid")) is Code.CREDENTIALS_REFUSED


def test_a_group_with_an_auth_type_has_its_own_account(mock, configured, account):
    cloud = Cloud.from_conf(
        configured(
            f"[neutron]\nauth_section = shared\n[shared]\n{account}"
            f"[placement]\nauth_type = admin_token\ntoken = own\nendpoint = {mock.url}/elsewhere\n"
        )
    )
    assert (cloud.has_credentials, mock.logins) == (True, 0)
    mock.routes |= {"/traits": (200, {"traits": []}), "/ports": (200, {"ports": []})}
    cloud.placement().physnet_traits()
    cloud.network().ports_of("vm")
    assert [(seen.path, seen.headers["X-Auth-Token"]) for seen in mock.seen] == [
        ("/elsewhere/traits", "own"),
        ("/network/v2.0/ports", "service-token-1"),
    ]


@pytest.mark.parametrize(
    ("placement", "interfaces"),
    [
        ("", ["admin"]),
        ("valid_interfaces = internal,public", ["internal", "public"]),
        ("auth_section = neutron", ["internal", "public"]),
    ],
)
def test_a_group_that_uses_neutrons_account_uses_its_interfaces_unless_it_has_its_own(
    configured, account, placement, interfaces
):
    conf = configured(f"[neutron]\n{account}valid_interfaces = admin\n[placement]\n{placement}")
    assert Cloud.from_conf(conf).placement().transport.endpoint.adapter.interface == interfaces


def test_options_that_nova_has_registered_are_used_and_given_a_timeout(configured, account):
    conf = configured("[neutron]\n" + account)
    for group in ("neutron", "placement"):
        loading.register_auth_conf_options(conf, group)
        loading.register_session_conf_options(conf, group)
        options = loading.get_adapter_conf_options(include_deprecated=False)
        cfg.set_defaults(options, service_type=services.SERVICE_TYPES[group])
        conf.register_opts(options, group)
    cloud = Cloud.from_conf(conf)
    assert cloud.nova().present()
    assert cloud.network().transport.endpoint.adapter.session.timeout == services.TIMEOUT


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("v3password", "nonsense", "[neutron] auth_type"),
        ("auth_url = http", "other = http", "[neutron] auth_url"),
        ("auth_url = http", "auth_url = ftp", "[neutron] auth_url"),
        ("password = ", "other = ", "[neutron] password"),
        ("password = ", "password = $", "[neutron] password"),
        ("user_id = ", "timeout = soon\nuser_id = ", "[neutron] timeout"),
        ("user_id = ", "timeout = -1\nuser_id = ", "[neutron] timeout"),
        ("user_id = ", "cafile = /no/such/file\nuser_id = ", "[neutron] cafile"),
        ("project_id = service", "[nova]\nvalid_interfaces = side", "[nova] valid_interfaces"),
        (
            "project_id = service",
            "[placement]\nendpoint_override = x",
            "[placement] endpoint_override",
        ),
    ],
)
def test_a_broken_option_is_named_and_no_secret_is(configured, account, old, new, named):
    with pytest.raises(PortError) as caught:
        Cloud.from_conf(configured("[neutron]\n" + account.replace(old, new)))
    assert caught.value.code is Code.MISCONFIGURED
    assert named in caught.value.message
    assert "hunter2" not in repr(caught.value.fault)


def test_a_cloud_of_clouds_yaml_serves_every_service(mock, configured, tmp_path, monkeypatch):
    auth = {
        "auth_url": f"{mock.url}/identity/v3",
        "user_id": "me",
        "password": PASSWORD,
        "project_id": "mine",
    }
    path = tmp_path / "clouds.yaml"
    path.write_text(json.dumps({"clouds": {"mine": {"auth_type": "v3password", "auth": auth}}}))
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(path))
    cloud = Cloud.from_conf(configured(""), "mine")
    assert (cloud.has_credentials, mock.logins) == (True, 0)
    mock.routes["/traits"] = 200, {"traits": ["CUSTOM_GPU", "CUSTOM_NETWORK_TUNNEL_PROVIDER"]}
    assert cloud.placement().physnet_traits() == {"CUSTOM_NETWORK_TUNNEL_PROVIDER"}
    with pytest.raises(PortError, match="a cloud named 'other'"):
        Cloud.from_conf(configured(""), "other")

    path.write_text(f"clouds: [password: {PASSWORD}\n  x: '")
    with pytest.raises(PortError, match="is not valid YAML") as caught:
        Cloud.from_conf(configured(""), "mine")
    assert PASSWORD not in repr(caught.value.fault)


def test_the_sample_lists_an_account_and_a_timeout_for_each_service():
    listed = {
        group: {option.dest: option.default for option in options}
        for group, options in services.list_opts()
    }
    assert list(listed) == ["neutron", "placement", "nova", "identity"]
    assert all("password" in each and each["timeout"] == 20 for each in listed.values())
