"""Configuration files and clouds.yaml, as people save them."""

import os

import pytest
from openstack.config.defaults import get_defaults
from oslo_config import cfg

from flows.errors import PortError
from orchestrator.clients import sessions
from orchestrator.conf import checks, nova
from orchestrator.conf.clouds import Clouds
from orchestrator.conf.loading import Configuration

SECRET = "hunter2"
PROJECT = "0123456789abcdef0123456789abcdef"
INI = f"""\
[DEFAULT]
transport_url = fake:/
[conductor]
max_attempts = 3
[neutron]
auth_type = password
# The service's account.
username = zoë
project_id = {PROJECT}
"""
YAML = f"""\
clouds:
  mine:
    region_name: one
    auth:
      username: zoë
      password: 0123
      project_id: {PROJECT}
"""

SAVED = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be-unmarked": lambda text: text.encode("utf-16-be"),
    "trailing": lambda text: text.replace("\n", " \t\u00a0\n").encode(),
    "no-break-spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "quoted": lambda text: text.replace("zoë", '"zoë"').encode(),
    "curly": lambda text: text.replace("zoë", "\u201czoë\u201d").encode(),
    "upper-case-id": lambda text: text.replace(PROJECT, PROJECT.upper()).encode(),
}
SAVED_INI = SAVED | {
    "indented": lambda text: text.replace("\n", "\n  ").encode(),
    "one-indented": lambda text: text.replace("username", "\tusername").encode(),
    "sections": lambda text: text.replace("[n", "[ N").replace("DEFAULT]", "default] #").encode(),
    "keyword-case": lambda text: text.replace("= password", "= Password").encode(),
    "names": lambda text: text.replace("max_attempts =", "MAX_ATTEMPTS:").encode(),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


@pytest.fixture
def load(path):
    def run(data):
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return Configuration("test", [f"--config-file={path}"])

    return run


@pytest.fixture
def clouds(path, monkeypatch):
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(path))
    return path


@pytest.mark.parametrize("save", SAVED_INI.values(), ids=SAVED_INI)
def test_a_configuration_reads_the_same_however_it_was_saved(load, save):
    from keystoneauth1 import loading

    conf = load(save(INI))
    conf.register_opts(loading.get_auth_plugin_conf_options("password"), "neutron")
    assert (conf.has_transport, conf.conductor.max_attempts, conf.warnings) == (True, 3, [])
    neutron = conf.neutron
    assert (neutron.auth_type, neutron.username, neutron.project_id) == ("password", "zoë", PROJECT)


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_clouds_yaml_reads_the_same_however_it_was_saved(clouds, save):
    clouds.write_bytes(save(YAML))
    assert Clouds().cloud_config["clouds"]["mine"] == {
        "region_name": "one",
        "auth": {"username": "zoë", "password": "0123", "project_id": PROJECT},
    }


def test_the_domain_id_default_and_keywords_may_have_capitals(clouds):
    auth = "{user_domain_id: Default, project_domain_name: Default, username: Default}"
    clouds.write_text(f"clouds:\n  mine:\n    interface: Public\n    auth: {auth}\n")
    assert Clouds().cloud_config["clouds"]["mine"] == {
        "interface": "public",
        "auth": {
            "user_domain_id": "default",
            "project_domain_name": "Default",
            "username": "Default",
        },
    }


def test_a_key_with_no_value_is_not_set(clouds):
    clouds.write_text(YAML.replace(" one", "") + "      auth_url: http://127.0.0.1/v3\n")
    assert sessions.from_clouds_yaml("mine")["neutron"].region_name is None


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("a#b;c", "a#b;c"),
        ("#a", "#a"),
        ('"a # b"', "a # b"),
        ("'a ; b'", "a ; b"),
        ("<None>", None),
    ],
)
def test_what_is_no_comment_is_the_value(load, written, read):
    assert load(f"[neutron]\nregion_name = {written}\n").neutron.region_name == read


def test_a_list_may_still_run_over_lines(load):
    conf = load("[DEFAULT]\ndefault_log_levels = a=WARN,\n  b=INFO\n")
    assert conf.warnings == []


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (f"[neutron]\npassword {SECRET}\n", "line 2: No ':' or '='"),
        (f"password = {SECRET}\n", "Section must be started"),
        ("[neutron\n", "line 1: Invalid section"),
        (f"[neutron]\n\npassword = {SECRET}é\n".encode("latin-1"), "line 3: this is not UTF-8"),
        (f"[neutron]\npassword = {SECRET}  # new\n", "line 2: a comment cannot follow password"),
        (f'[neutron]\npassword = "{SECRET}" ; new\n', "line 2: a comment cannot follow"),
        ("[neutron]\n\nregion_name = # none\n", "line 3: a comment cannot follow"),
        ("[database]\nconnection = sqlite://\t#mine\n", "a comment cannot follow connection"),
        ("[conductor]\nmax_attempts = many\n", "[conductor] max_attempts cannot be 'many'"),
        ("[conductor]\nmax_attempts = 0\n", "[conductor] max_attempts cannot be '0'"),
        (f"[conductor]\nmax_attempts = 1\n  {SECRET}\n", "[conductor] max_attempts"),
        ("[conductor]\nhold_seconds =\n", "give a value, or remove the line"),
        ("[nova_network]\ntimeout =\n", "give a value, or remove the line"),
        ("[neutron]\ntimeout = soon\n", "[neutron] timeout cannot be 'soon'"),
        ("[DEFAULT]\ndebug = maybe\n", "[DEFAULT] debug cannot be 'maybe'"),
        (f"[database]\nconnection = sqlite:///${SECRET}\n", "Write $ as $$"),
        (f"[database]\nconnection = {SECRET}\n", "[database] connection"),
        (f"[DEFAULT]\ntransport_url = {SECRET}\n", "[DEFAULT] transport_url"),
        (f"[DEFAULT]\ntransport_url = pigeon://me:{SECRET}@/\n", "[DEFAULT] transport_url"),
    ],
)
def test_a_broken_configuration_is_named_but_no_secret(portctl, path, data, said):
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    result = portctl("--config-file", path, "list")
    result.refused(1, "MISCONFIGURED", said)
    assert SECRET not in result.err and not portctl.ledger.exists()


def test_a_file_that_cannot_be_read_is_named(portctl, path):
    portctl("--config-file", path, "list").refused(1, f"{path} cannot be read: No such file")
    portctl("--config-file", path.parent, "list").refused(1, "Is a directory")
    portctl("--config-dir", path, "list").refused(1, str(path))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"clouds:\n  mine:\n\tpassword: {SECRET}\n", "line 3: YAML allows no tab"),
        (f"clouds:\n  mine:\n    password: {SECRET}: x\n", "line 3: this is not valid YAML"),
        ("clouds:\n  mine:\n  auth_type: none\n", "each cloud indented"),
        (YAML.replace("mine", "other"), "a cloud named 'mine'"),
        (YAML.replace("region_name", "regoin_name"), "regoin_name. Did you mean region_name?"),
        (YAML.replace("auth:", "auht:"), "Did you mean auth?"),
        (YAML + "      auth_url: http://127.0.0.1/v3\n      user_nmae: a\n", "no option user_nmae"),
        (None, "cannot be read: No such file"),
    ],
)
def test_a_broken_clouds_yaml_is_named_but_no_secret(portctl, clouds, text, said):
    if text:
        clouds.write_text(text)
    result = portctl("--os-cloud", "mine", "show", "web")
    result.refused(1, "MISCONFIGURED", said)
    assert SECRET not in result.err


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[conductor]\nmax_atempts = 3", "Did you mean max_attempts?"),
        ("[nuetron]\nusername = a\nregion_name = b", "Did you mean [neutron]?"),
        ("[neutron]\nauth-url = a", "Did you mean auth_url?"),
        ("[DEFAULT]\ntransport_uri = a", "Did you mean transport_url?"),
        ("[conductor]\ntransport_url = a", "Did you mean [DEFAULT] transport_url?"),
        ("[conductor]\nstage = bind", "Did you mean [upgrade] stage?"),
    ],
)
def test_a_mistyped_name_is_one_warning(portctl, text, said):
    portctl.configure(text)
    result = portctl("list", "-f", "json")
    [warning] = result.err.splitlines()
    assert (result.code, result.out) == (0, "[]\n") and warning.endswith(said)


def test_the_libraries_options_are_not_mistakes(load):
    conf = load(
        "[DEFAULT]\nlog_dir = /x\nrpc_response_timeout = 5\n[database]\nmax_pool_size = 5\n"
        "[oslo_messaging_rabbit]\nssl = true\n[oslo_messaging_notifications]\ndriver = noop\n"
        "[neutron]\nauth_section = account\n[account]\nauth_type = v3applicationcredential\n"
        "application_credential_id = a\n[nova]\nauth_type = password\ntenant_name = old\n"
    )
    assert conf.warnings == []


def test_a_reload_takes_the_stage_unless_the_file_is_broken(load, path):
    conf = load("[upgrade]\nstage = compute\n")
    path.write_text("[upgrade]\r\nstage = create\r\n", encoding="utf-16")
    conf.reload()
    assert conf.upgrade.stage == "create"
    path.write_text("[upgrade]\nstage = last\n")
    with pytest.raises(PortError, match="'last'"):
        conf.reload()
    assert conf.upgrade.stage == "create"


def test_the_last_file_decides_whether_there_is_a_bus(portctl, path):
    portctl.configure("[DEFAULT]\ntransport_url = fake:/\n")
    path.write_text("[DEFAULT]\ntransport_url =\n")
    assert portctl("--config-file", path, "list", "-f", "json").json == []


@pytest.mark.parametrize("command", ["audit", "capacity", "drain-plan a1", "repair --all"])
def test_examining_a_cloud_with_nova_network_is_refused_for_want_of_neutron(portctl, command):
    portctl.configure("[conductor]\nbackend = nova-network")
    portctl(*command.split()).refused(3, "UNSUPPORTED", "needs Neutron")


def test_no_name_that_the_sdk_knows_is_taken_for_a_slip(clouds):
    others = "dns_region_name valid_interfaces compute_interface regions auth_methods region-name"
    for name in [*get_defaults(), *others.split(), "key", "insecure", "cloud", "auth_url"]:
        clouds.write_text(f"clouds:\n  mine:\n    {name}: a\n")
        assert Clouds().check_names("mine") is None


def test_a_mistyped_name_in_our_section_of_nova_conf_is_a_warning(path):
    path.write_text("[DEFAULT]\nanything = 1\n[port_orchestrator]\nbind_timeuot = 5\n")
    conf = cfg.ConfigOpts()
    conf([f"--config-file={path}"])
    [warning] = checks.unknown_in_sections(conf, nova.list_opts())
    assert "bind_timeuot is unknown" in warning and "Did you mean bind_timeout?" in warning


@pytest.mark.parametrize(
    ("written", "prefix"),
    [
        ("FA:16:3E:00:00:00", "fa:16:3e:"),
        ("fa:16:3e:4f:00:00", "fa:16:3e:4f:"),
        ("02:00:00", "02:00:00:"),
    ],
)
def test_base_mac_may_be_copied_from_neutron(portctl, overlay, allocate, written, prefix):
    portctl.configure(f"[conductor]\nbase_mac = {written}")
    macs = [allocate(f"web{n}", overlay).json["ports"][0]["mac_address"] for n in range(5)]
    assert os.path.commonprefix(macs).startswith(prefix)
    assert len({mac[len(prefix) :][:2] for mac in macs}) > 1
