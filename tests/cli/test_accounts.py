"""portctl finds its account and region as the `openstack` command does."""

import json
import os

import pytest

from orchestrator.cli import base
from orchestrator.cli.servers import Show

URL = "http://127.0.0.1/v3"  # Nothing is sent.
AUTH = {"auth_url": URL, "username": "me", "password": "hunter2", "project_name": "mine"}
OPENRC = {f"OS_{name.upper()}": value for name, value in AUTH.items()}


@pytest.fixture
def account(portctl, tmp_path, monkeypatch):
    """Runs a command that only builds its clients. Gives the result and Neutron's adapter."""
    assert portctl("db", "sync").code == 0
    adapters = []

    def open_cloud(command: base.Command, _args):
        adapters.append(command.cloud().network().transport.endpoint.adapter)
        return command.columns, [None] * len(command.columns)

    monkeypatch.setattr(Show, "take_action", open_cloud)

    def run(*words, clouds=None, **variables):
        path = tmp_path / "clouds.yaml"
        path.write_text(json.dumps({"clouds": clouds or {}}))
        with monkeypatch.context() as patch:
            for name, value in (variables | {"OS_CLIENT_CONFIG_FILE": str(path)}).items():
                patch.setenv(name, value)
            result = portctl("show", "web", *words)
        assert "hunter2" not in result.err
        return result, adapters.pop() if result.code == 0 else None

    return run


def login(adapter):
    return adapter.session.auth.get_cache_id_elements()


def test_f40_the_variable_or_the_option_chooses_one_of_the_regions(account):
    lab = {"name": "lab", "values": {"interface": "internal"}}
    clouds = {"mine": {"auth": AUTH, "regions": ["first", lab]}, "other": {}}

    def region(*words, **variables):
        _, adapter = account("--os-cloud", "mine", *words, clouds=clouds, **variables)
        return adapter.region_name, adapter.interface

    assert region() == region(OS_REGION_NAME="") == ("first", "public")
    assert region(OS_REGION_NAME="lab") == ("lab", "internal")
    assert region("--os-region-name", "lab", OS_REGION_NAME="first") == ("lab", "internal")
    assert region(OS_INTERFACE="admin") == ("first", "admin")
    assert region(OS_REGION_NAME="lab", OS_INTERFACE="admin") == ("lab", "admin")
    assert "OS_REGION_NAME" not in os.environ
    result, _ = account(clouds=clouds, OS_CLOUD="mine", OS_REGION_NAME="Lab")
    result.refused(1, "MISCONFIGURED", "Lab", "first,lab")


def test_f40_a_missing_password_comes_from_the_variable_or_is_named(account):
    clouds = {"mine": {"auth": {key: AUTH[key] for key in AUTH if key != "password"}}}
    result, adapter = account(clouds=clouds, OS_CLOUD="mine", OS_PASSWORD="{a} $b")
    assert (result.err, login(adapter)["password"]) == ("", "{a} $b")
    account(clouds=clouds, OS_CLOUD="mine")[0].refused(1, "lacks password", "OS_PASSWORD")


def test_no_variable_replaces_or_adds_to_a_complete_login(account):
    clouds = {"mine": {"auth": AUTH, "region_name": "one"}}
    _, alone = account(clouds=clouds, OS_CLOUD="mine")
    other = {"OS_USERNAME": "admin", "OS_PASSWORD": "new", "OS_PROJECT_ID": "production"}
    result, adapter = account(clouds=clouds, OS_CLOUD="mine", **other)
    assert (result.err, login(adapter), adapter.region_name) == ("", login(alone), "one")
    account("--os-region-name", "two", clouds=clouds, OS_CLOUD="mine")[0].refused(1, "two")
    account(clouds=clouds, OS_CLOUD="mine", OS_REGION_NAME="two")[0].refused(1, "two")


def test_the_password_of_another_keystone_is_not_sent(account):
    clouds = {"mine": {"auth": {key: AUTH[key] for key in AUTH if key != "password"}}}
    elsewhere = {"OS_AUTH_URL": "http://127.0.0.1:9/other/v3", "OS_PASSWORD": "new"}
    account(clouds=clouds, OS_CLOUD="mine", **elsewhere)[0].refused(1, "lacks password")


def test_an_openrc_is_enough(account):
    more = {"OS_REGION_NAME": "lab", "OS_ENDPOINT_TYPE": "internal", "OS_CACERT": __file__}
    more |= {"OS_PASSWORD": "{a}", "OS_USER_DOMAIN_NAME": "ldap", "OS_PROJECT_ID": ""}
    result, adapter = account(clouds={"only": {"auth": AUTH}}, **OPENRC | more)
    assert (result.err, adapter.region_name, adapter.interface) == ("", "lab", "internal")
    assert adapter.session.verify == __file__
    assert {name: value for name, value in login(adapter).items() if value} == AUTH | {
        "password": "{a}",
        "user_domain_name": "ldap",
        "project_domain_id": "default",
    }


def test_an_openrc_with_an_application_credential(account):
    _, adapter = account(
        OS_AUTH_TYPE="v3applicationcredential",
        OS_AUTH_URL=URL,
        OS_APPLICATION_CREDENTIAL_ID="id",
        OS_APPLICATION_CREDENTIAL_SECRET="{secret}",
    )
    assert adapter.session.auth.auth_methods[0].application_credential_secret == "{secret}"


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ({"OS_PASSWORD": ""}, "The environment lacks password. Set OS_PASSWORD"),
        ({"OS_AUTH_URL": ""}, "lacks auth_url"),
        ({"OS_PASSWORD": "hunter2\r"}, "OS_PASSWORD ends with a carriage return"),
        ({"OS_INTERFACE": "internal."}, "interface 'internal.'"),
        ({"OS_AUTH_TYPE": "pasword"}, "OS_AUTH_TYPE, is not known"),
    ],
)
def test_a_broken_openrc_is_named(account, changed, said):
    account(**OPENRC | changed)[0].refused(1, "MISCONFIGURED", said)


def test_the_only_cloud_needs_no_name(account):
    assert login(account(clouds={"only": {"auth": AUTH}})[1])["username"] == "me"
    for clouds in ({}, {"one": {"auth": AUTH}, "two": {"auth": AUTH}}):
        account(clouds=clouds)[0].refused(1, "no credentials", "openrc")


def configure(portctl, more=""):
    options = "".join(f"{name} = {value}\n" for name, value in AUTH.items())
    portctl.configure(f"[neutron]\nauth_type = password\nregion_name = one\n{options}{more}")


def test_a_named_cloud_is_used_before_the_configurations_account(portctl, account):
    configure(portctl)
    assert login(account()[1])["username"] == "me"
    _, adapter = account(**OPENRC | {"OS_USERNAME": "you", "OS_REGION_NAME": "one"})
    assert (login(adapter)["username"], adapter.region_name) == ("you", "one")


def test_a_region_that_the_configuration_does_not_have_is_refused(portctl, account):
    configure(portctl)
    account("--os-region-name", "two")[0].refused(1, "--os-region-name", "two", "[neutron]", "one")
    account(OS_REGION_NAME="two")[0].refused(1, "OS_REGION_NAME", "two", "[neutron]", "one")
    configure(portctl, "[placement]\nregion_name = two\n")
    account(OS_REGION_NAME="one")[0].refused(1, "OS_REGION_NAME", "[placement]", "two")
