"""portctl sandbox up and down. The daemon behind them has tests of its own."""

import shlex

from orchestrator.sandbox import daemon, extra


def test_up_says_how_to_use_the_sandbox(portctl, tmp_path, monkeypatch):
    def up(directory):
        config, clouds = directory / "a.conf", directory / "clouds.yaml"
        return daemon.Info(directory, config, clouds, "demo", {"routed": "1"})

    monkeypatch.setattr(daemon, "up", up)
    shown = portctl.bare("sandbox", "up", "--directory", tmp_path / "my box", "-f", "json").json
    assert (shown["project_id"], shown["networks"]) == ("demo", {"routed": "1"})
    assert shlex.split(shown["example"])[2] == shown["config_file"] == f"{tmp_path}/my box/a.conf"
    assert f"OS_CLIENT_CONFIG_FILE={shown['clouds_yaml']}" in shlex.split(shown["boot_example"])


def test_down_with_none_running_is_fine(portctl):
    assert portctl.bare("sandbox", "down", "-f", "json").json == {"removed": False}


def test_down_with_an_unknown_column_removes_nothing(portctl, tmp_path):
    (pid_file := tmp_path / daemon.PID).touch()
    portctl.bare("sandbox", "down", "--directory", tmp_path, "-c", "gone").refused(2, "gone")
    assert pid_file.exists()


def test_without_the_extra_it_says_what_to_install(portctl, monkeypatch):
    monkeypatch.setattr(extra, "PACKAGES", ("no_such_service",))
    for words in (["demo"], ["sandbox", "up"]):
        portctl.bare(*words).refused(1, "port-orchestrator[sandbox]")
