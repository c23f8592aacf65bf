"""portctl and port-conductor with a transport_url."""

import signal

from orchestrator.conf.loading import Configuration
from orchestrator.service import serving
from tests.cli.harness import finish, start, wait_for


def test_portctl_calls_the_conductor_and_opens_no_ledger(portctl, project, overlay, tmp_path):
    bus = "[DEFAULT]\ntransport_url = kombu+memory:///\n"
    portctl.configure(bus)
    remote = tmp_path / "remote.conf"
    remote.write_text(bus)
    conf = Configuration("port-conductor", [f"--config-file={portctl.config}"])
    transport = conf.rpc_transport()
    with serving(conf, transport):
        words = ["allocate", "web", "--project", project, "-f", "json"]
        made = portctl.bare("--config-file", remote, *words).json
    transport.cleanup()
    portctl.configure("")
    assert portctl("list", "-f", "json").json == [made]
    assert not (tmp_path / "state").exists()


def test_a_broker_that_is_down_is_exit_3(portctl, dead_port):
    portctl.configure(f"[DEFAULT]\ntransport_url = rabbit://me:hunter2@127.0.0.1:{dead_port}/\n")
    result = finish(start("--config-file", portctl.config, "list", "--timeout", "1"))
    result.refused(3, "UNAVAILABLE")
    assert "hunter2" not in result.err


def test_the_conductor_dials_no_default_broker(portctl):
    result = finish(start("--config-file", portctl.config, program="port-conductor"))
    assert (result.code, portctl.ledger.exists()) == (1, False)
    assert result.err.splitlines()[-1].startswith("port-conductor: [DEFAULT] transport_url is not")


def test_sighup_reloads_the_pin_and_survives_a_broken_file(portctl, tmp_path):
    log = tmp_path / "log"
    log.touch()

    def configure(pin):
        portctl.configure(f"[DEFAULT]\ntransport_url = fake:/\n[upgrade]\nrpc_pin = {pin}\npin=1")

    def logged(words):
        wait_for(process, lambda: words in log.read_text())

    configure(2)
    process = start("--config-file", portctl.config, "--log-file", log, program="port-conductor")
    try:
        logged("Did you mean rpc_pin?")
        logged("is serving")
        configure("last")
        process.send_signal(signal.SIGHUP)
        logged("not reloaded")
        configure(1)
        process.send_signal(signal.SIGHUP)
        logged("upgrade.rpc_pin changed")
    finally:
        process.terminate()
        result = finish(process)
    assert result.code == 0


def test_the_conductor_refuses_novas_file(portctl):
    portctl.configure("[DEFAULT]\ntransport_url = fake:/\n[api_database]\nconnection = sqlite://\n")
    result = finish(start("--config-file", portctl.config, program="port-conductor"))
    assert (result.code, portctl.ledger.exists()) == (1, False)
    assert "is Nova's configuration" in result.err
