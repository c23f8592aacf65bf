"""Configuration files and clouds.yaml, as people save them."""

import pytest
import yaml
from openstack.config.defaults import get_defaults
from oslo_config import cfg
from oslo_log import log

from flows.model.errors import PortError
from orchestrator.clients import sessions
from orchestrator.conf import checks, nova
from orchestrator.conf.clouds import read as load_clouds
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
      password: "0123"
      project_id: {PROJECT}
"""
NO_LOGIN = "clouds:\n  mine:\n    auth_type: none\n"


def nested(level):
    """Twenty anchors, each of which repeats the one before it."""
    lines = (f"a{n}: &a{n} {level.format(f'*a{n - 1}')}\n" for n in range(1, 20))
    return "a0: &a0 {a: b}\n" + "".join(lines)


SAVED = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr-cr-lf": lambda text: text.replace("\n", "\r\r\n").encode(),
    "no-last-line-end": lambda text: text.rstrip().encode(),
    "quoted": lambda text: text.replace("zoë", '"zoë"').encode(),
}
SAVED_INI = SAVED | {
    "trailing": lambda text: text.replace("\n", " \t\u00a0\n").encode(),
    "no-break-spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "section-case": lambda text: text.replace("[n", "[N").encode(),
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
    assert load_clouds("mine").cloud_config["clouds"]["mine"] == {
        "region_name": "one",
        "auth": {"username": "zoë", "password": "0123", "project_id": PROJECT},
    }


@pytest.mark.parametrize("password", ["\u201cabc\u201d", "abc #1", "a#b;c", "#a", "ABC"])
def test_a_password_is_used_as_it_is_written(load, clouds, password):
    url = "http://127.0.0.1/v3"
    conf = load(
        f"[neutron]\nauth_type = v3password\nauth_url = {url}\nuser_id = a\npassword = {password}"
    )
    assert sessions.from_conf(conf)["neutron"].session.auth.auth_methods[0].password == password
    assert len(conf.warnings) == password.startswith("\u201c")
    auth = f"{{auth_url: '{url}', user_id: a, password: '{password}'}}"
    clouds.write_text(f"clouds:\n  mine:\n    auth_type: v3password\n    auth: {auth}\n")
    plugin = sessions.from_clouds_yaml("mine")["neutron"].session.auth
    assert plugin.auth_methods[0].password == password


def test_a_number_that_keeps_its_spelling_needs_no_quotes(clouds):
    auth = "{auth_url: 'http://127.0.0.1/v3', user_id: 7, password: 1234}"
    clouds.write_text(
        "clouds:\n  other: {password: 0123}\n"
        f"  mine: {{auth_type: v3password, region_name: 1, api_timeout: 1.50, auth: {auth}}}\n"
    )
    adapter = sessions.from_clouds_yaml("mine")["neutron"]
    assert (adapter.region_name, adapter.session.auth.auth_methods[0].password) == ("1", "1234")


@pytest.mark.parametrize("written", ["internal", "internalURL", "[admin, public]"])
def test_each_way_to_write_an_interface_is_taken(clouds, written):
    clouds.write_text(f"{NO_LOGIN}    interface: {written}\n")
    assert sessions.from_clouds_yaml("mine")["neutron"].interface == yaml.safe_load(written)


def test_a_thousand_clouds_may_share_an_anchor(clouds):
    others = "".join(f"  c{number}: {{<<: *mine}}\n" for number in range(1000))
    clouds.write_text(YAML.replace("mine:", "mine: &mine") + others)
    assert load_clouds("c999").cloud_config["clouds"]["c999"]["region_name"] == "one"


def test_secure_yaml_adds_the_password(clouds, tmp_path, monkeypatch):
    clouds.write_text(YAML)
    secure = tmp_path / "secure.yaml"
    secure.write_text("clouds: {mine: {auth: {password: new}}}", encoding="utf-8-sig")
    monkeypatch.setenv("OS_CLIENT_SECURE_FILE", str(secure))
    assert load_clouds("mine").cloud_config["clouds"]["mine"]["auth"]["password"] == "new"


def test_a_profile_is_used_and_checked(clouds, tmp_path, monkeypatch):
    public = tmp_path / "clouds-public.yaml"
    monkeypatch.setattr("openstack.config.loader.VENDOR_FILES", [str(public)])
    clouds.write_text("clouds: {mine: {profile: ours, auth_type: none}}")
    public.write_text("public-clouds:\n  ours:\n    region_name: two\n")
    assert sessions.from_clouds_yaml("mine")["neutron"].region_name == "two"
    public.write_text(public.read_text(), encoding="utf-16")
    with pytest.raises(PortError, match="public.yaml, line 1: this is UTF-16, not UTF-8"):
        load_clouds("mine")


@pytest.mark.parametrize(
    ("name", "written", "read", "said"),
    [
        ("region_name", "a # b", "a # b", "move it to its own line"),
        ("region_name", "\u201ca\u201d", "\u201ca\u201d", "curly quotes are part of the value"),
        ("project_id", PROJECT.upper(), PROJECT.upper(), "Write it in lower case"),
        ("user_domain_id", "Default", "Default", "has the ID default"),
        ("region_name", '"a # b"', "a # b", None),
        ("region_name", "'<None>'", "<None>", None),
        ("user_domain_name", "Default", "Default", None),
    ],
)
def test_a_doubtful_value_is_kept_and_its_line_is_named(load, name, written, read, said):
    from keystoneauth1 import loading

    conf = load(f"[neutron]\n\n{name} = {written}\n")
    conf.register_opts(loading.get_auth_plugin_conf_options("password"), "neutron")
    assert conf.neutron[name] == read
    assert [", line 3: " in each and said in each for each in conf.warnings] == [True] * bool(said)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (f"password: \u201c{SECRET}\u201d", "the curly quotes are part of the value of password"),
        ("user_domain_id: Default", "the domain named Default has the ID default"),
        ("project_name:", "a name on this line has no value"),
        (f"more: {{password:{SECRET}}}", "a name on this line has no value"),
        ("project_name: 'a '", "the value of project_name begins or ends with a space"),
    ],
)
def test_portctl_shows_a_warning_about_clouds_yaml(portctl, clouds, line, said):
    clouds.write_text(f"{YAML}      {line}\n")
    result = portctl("--os-cloud", "mine", "show", "web")
    assert f"portctl: {clouds}, line 8: {said}" in result.err and SECRET not in result.err


def test_files_and_directories_are_read_in_order_and_again_on_reload(path, tmp_path):
    path.write_text("[upgrade]\nrpc_pin = 0\n")
    (tmp_path / "a.conf").write_text("[upgrade]\nrpc_pin = 1\n")
    file, directory = ["--config-file", str(path)], ["--config-dir", str(tmp_path)]
    assert Configuration("test", directory + file).upgrade.rpc_pin == "0"
    conf = Configuration("test", file + directory)
    assert conf.upgrade.rpc_pin == "1"
    (tmp_path / "b.conf").write_text("[upgrade]\nrpc_pin = 2\n")
    conf.reload()
    assert conf.upgrade.rpc_pin == "2"


def test_the_default_files_are_found(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "test.conf").write_text("[conductor]\nmax_attempts = 7\n", encoding="utf-8-sig")
    (tmp_path / "test.conf.d").mkdir()
    (tmp_path / "test.conf.d/a.conf").write_text("[upgrade]\nrpc_pin = 1\n")
    conf = Configuration("test", [])
    assert (conf.conductor.max_attempts, conf.upgrade.rpc_pin) == (7, "1")


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_list_may_run_over_lines(load, save):
    conf = load(save("[DEFAULT]\ndefault_log_levels = a=WARN,\n  b=INFO\n"))
    assert conf.warnings == []


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (f"[neutron]\npassword {SECRET}\n", "line 2: No ':' or '='"),
        (f"password = {SECRET}\n", "Section must be started"),
        ("[neutron\n", "line 1: Invalid section"),
        (f"[neutron]\n\npassword = {SECRET}é\n".encode("latin-1"), "line 3: this is not UTF-8"),
        (INI.encode("utf-16-be"), "this is not UTF-8"),
        (INI.replace("ë", "e").encode("utf-16-le"), "line 1: this is not UTF-8"),
        (INI.encode("utf-16"), "line 1: this is UTF-16, not UTF-8"),
        (f"\ufeff{INI}".encode("utf-16-be"), "line 1: this is UTF-16, not UTF-8"),
        (INI.encode("utf-32"), "line 1: this is UTF-32, not UTF-8"),
        ("[neutron]\n  username = a\n", "line 2: Unexpected continuation line. Remove the"),
        (f"[neutron]\nusername = a\n\tpassword = {SECRET}\n", "line 3: this line is indented"),
        (f"[neutron]\npassword = {SECRET}\n  # new\n", "line 3: this line is indented"),
        (f"[neutron]\npassword = {SECRET}\n  [nova]\n", "line 3: this line is indented"),
        (f"[neutron]\npassword = {SECRET}\u200b\n", "line 2: the value of password begins or"),
        (f"[neutron]\npassword = {SECRET}\x1a", "line 2: the value of password begins or"),
        ("[neutron] # ours\n", "line 1: Invalid section"),
        ("[ neutron ]\nusername = a\n", "line 2: write [neutron] and username exactly so"),
        ("[default]\ntransport_url = fake:/\n", "line 2: write [DEFAULT] and transport_url"),
        (f"[database]\nCONNECTION = {SECRET}\n", "line 2: write [database] and connection"),
        ("[neutron]\nauth_type = Password\n", "line 2: write the value of auth_type in lower"),
        ("[neutron]\nregion_name = <None>\n", "line 2: <None> is not a value"),
        ("[conductor]\nmax_attempts = many", "line 2: [conductor] max_attempts cannot be 'many'"),
        ("[conductor]\nmax_attempts = 0\n", "[conductor] max_attempts cannot be '0'"),
        (f"[conductor]\nmax_attempts = 1\n  {SECRET}\n", "[conductor] max_attempts"),
        ("[conductor]\nhold_seconds =\n", "give a value, or remove the line"),
        ("[nova_network]\ntimeout =\n", "give a value, or remove the line"),
        ("[neutron]\ntimeout = soon\n", "[neutron] timeout cannot be 'soon'"),
        ("[DEFAULT]\ndebug = maybe\n", "[DEFAULT] debug cannot be 'maybe'"),
        (f"[database]\nconnection = sqlite:///${SECRET}\n", "Write each $ as $$"),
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
        (YAML.replace('"', ""), "line 6: YAML reads password as a number or a date"),
        (YAML.replace('"0123"', "2024-13-01"), "line 6: YAML reads password as a number"),
        (YAML + "    regions: [1, 2]\n", "line 8: YAML reads regions as a number"),
        ("a: &a {password: 1.10}\nclouds:\n  mine:\n    auth: {<<: *a}", "line 1: YAML reads"),
        (YAML.replace(" one", ""), "line 3: region_name has no value"),
        (YAML + "    interface: Public\n", "line 8: write the value of interface in lower case"),
        (YAML.replace("  mine", "\u00a0\u00a0mine"), "line 2: this line has a no-break space"),
        (YAML.replace("one", "one\u00a0"), "line 3: this line has a no-break space"),
        (nested("[{0}, {0}, {0}]") + YAML + "    more: *a19\n", "its anchors repeat"),
        (nested("{{a: {0}, b: {0}, c: {0}}}") + YAML, "its anchors repeat"),
        (nested("{{<<: [{0}, {0}, {0}]}}") + YAML, "its anchors repeat"),
        (YAML + "    more: &more {again: *more}\n", "is not valid YAML"),
        (NO_LOGIN + "    interface: internal.\n", "interface 'internal.'"),
        (NO_LOGIN + "    placement_interface: [admin, intern]\n", "interface 'intern'"),
        (NO_LOGIN + "    endpoint_type: private\n", "Write public, internal or admin"),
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
        (f"[neutron]\npassword {SECRET}=", "is ignored. Write name = value."),
        ("[conductor]\nrpc_pin = 2", "Did you mean [upgrade] rpc_pin?"),
    ],
)
def test_a_mistyped_name_is_one_warning(portctl, text, said):
    assert portctl("db", "sync").code == 0
    portctl.configure(text)
    result = portctl("list", "-f", "json")
    [warning] = result.err.splitlines()
    assert (result.code, result.out) == (0, "[]\n") and warning.endswith(said)
    assert ", line " in warning and SECRET not in warning


def test_the_libraries_options_are_not_mistakes(load):
    conf = load(
        "[DEFAULT]\nlog_dir = /x\nrpc_response_timeout = 5\n[database]\nmax_pool_size = 5\n"
        "[oslo_messaging_rabbit]\nssl = true\n[oslo_messaging_notifications]\ndriver = noop\n"
        "[neutron]\nauth_section = account\n[account]\nauth_type = v3applicationcredential\n"
        "application_credential_id = a\n[nova]\nauth_type = password\ntenant_name = old\n"
    )
    assert conf.warnings == []


def test_a_reload_takes_the_pin_unless_the_file_is_broken(load, path):
    conf = load("[upgrade]\nrpc_pin = 0\n")
    path.write_text("[upgrade]\r\nrpc_pin = 1\r\n", encoding="utf-8-sig")
    conf.reload()
    assert conf.upgrade.rpc_pin == "1"
    path.write_text("[upgrade]\nrpc_pin = last\n")
    with pytest.raises(PortError, match="'last'"):
        conf.reload()
    assert conf.upgrade.rpc_pin == "1"


def test_the_last_file_decides_whether_there_is_a_bus(portctl, path):
    assert portctl("db", "sync").code == 0
    portctl.configure("[DEFAULT]\ntransport_url = fake:/\n")
    path.write_text("[DEFAULT]\ntransport_url =\n")
    assert portctl("--config-file", path, "list", "-f", "json").json == []


@pytest.mark.parametrize("command", ["audit", "capacity", "drain-plan a1", "repair --all"])
def test_examining_a_cloud_with_nova_network_is_refused_for_want_of_neutron(portctl, command):
    portctl.configure("[conductor]\nbackend = nova-network")
    portctl(*command.split()).refused(3, "UNSUPPORTED", "needs Neutron")


def test_clouds_json_may_have_a_byte_order_mark(tmp_path, monkeypatch):
    path = tmp_path / "clouds.json"
    path.write_text('{"clouds": {"mine": {"region_name": "zoë"}}}', encoding="utf-8-sig")
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(path))
    assert load_clouds("mine").cloud_config["clouds"] == {"mine": {"region_name": "zoë"}}


@pytest.mark.parametrize("line", ["ture", "true # on", f"true\n  transport_url = {SECRET}"])
def test_a_bad_logging_flag_in_a_reload_neither_exits_nor_prints(path, capsys, line):
    path.write_text("[DEFAULT]\ndebug = true\n")
    conf = Configuration("test", [f"--config-file={path}"], log.register_options)
    path.write_text(f"[DEFAULT]\ndebug = {line}\n")
    with pytest.raises(PortError, match="line [23]: ") as caught:
        conf.reload()
    assert SECRET not in caught.value.message and capsys.readouterr().err == ""
    assert conf.debug


def test_clouds_yaml_in_another_encoding_is_named(portctl, clouds):
    clouds.write_text(YAML, encoding="utf-16")
    portctl("--os-cloud", "mine", "show", "web").refused(1, f"{clouds}, line 1: this is UTF-16")


def test_no_name_that_the_sdk_knows_is_taken_for_a_slip(clouds):
    others = "dns_region_name valid_interfaces compute_interface regions auth_methods region-name"
    for name in [*get_defaults(), *others.split(), "key", "insecure", "cloud", "auth_url"]:
        clouds.write_text(f"clouds:\n  mine:\n    {name}: a\n")
        assert list(load_clouds("mine").cloud_config["clouds"]["mine"]) == [name]


def test_a_mistyped_name_in_our_section_of_nova_conf_is_a_warning(path):
    path.write_text("[DEFAULT]\nanything = 1\n[port_orchestrator]\nbind_timeuot = 5\n")
    conf = cfg.ConfigOpts()
    conf([f"--config-file={path}"])
    [warning] = checks.unknown_in_sections(conf, nova.list_opts())
    assert "bind_timeuot is unknown" in warning and "Did you mean bind_timeout?" in warning


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[rollout]\nobserve = true", "nova.conf. Put it there on every conductor BEFORE"),
        (
            "[rollout]\nprojects = a\npercent = 5",
            "[rollout] projects, [rollout] percent have moved",
        ),
        ("[rollout]\nnetworks =", "[port_orchestrator] of nova.conf"),
        ("[upgrade]\nstage = compute", "BEFORE you restart port-nova-conductor"),
        ("[conductor]\nbase_mac = fa:16:3e", "Neutron chooses each MAC"),
        ("[conductor]\nneutron_policy_file = /x", "applies its own policy"),
    ],
)
def test_an_option_that_has_moved_or_gone_is_an_error_before_any_write(portctl, text, said):
    portctl.configure(text)
    portctl("db", "sync").refused(1, "line 4", said)
    assert not portctl.ledger.exists()


def test_a_moved_option_in_the_environment_is_an_error(portctl, monkeypatch):
    monkeypatch.setenv("OS_ROLLOUT__OBSERVE", "true")
    portctl("db", "sync").refused(1, "OS_ROLLOUT__OBSERVE", "BEFORE")


def test_a_file_named_nova_conf_is_novas(portctl):
    theirs = portctl.config.rename(portctl.config.with_name("nova.conf"))
    portctl.bare("--config-file", theirs, "db", "sync").refused(1, "is Nova's configuration")
    assert not portctl.ledger.exists()


@pytest.mark.parametrize(("name", "good"), [("debug", "true"), ("rpc_response_timeout", "5")])
def test_a_bad_value_is_an_error_only_if_no_later_file_replaces_it(tmp_path, name, good):
    files = []
    for value in "maybe", good:
        (path := tmp_path / f"{value}.conf").write_text(f"[DEFAULT]\n{name} = {value}\n")
        files.append(f"--config-file={path}")
    assert Configuration("test", files, log.register_options).warnings == []
    with pytest.raises(PortError, match=f"maybe.conf, line 2: .DEFAULT. {name} cannot be"):
        Configuration("test", files[::-1], log.register_options)


@pytest.mark.parametrize("flag", ["--config-file", "--config-dir"])
def test_a_dollar_in_a_path_is_explained(portctl, tmp_path, flag):
    (directory := tmp_path / "$site").mkdir()
    (path := directory / "a.conf").touch()
    given = path if flag == "--config-file" else directory
    portctl(flag, given, "db", "sync").refused(1, str(given), "reads $site in it as an option")
