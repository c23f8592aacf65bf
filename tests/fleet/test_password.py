"""A worker says when its password is wrong, and takes a new one on SIGHUP."""

import http.client
import re
import signal
from contextlib import closing

from flows.model import Nic, Request, markers
from flows.model.errors import Code
from orchestrator.conductor import reloading
from orchestrator.conf.loading import Configuration
from tests.cli.harness import finish, start, wait_for
from tests.fleet.services import PASSWORD
from tests.lifecycle.rig import MISSING, refused


def test_a_worker_serves_only_with_a_password_that_works(site, tmp_path):
    (log := tmp_path / "log").touch()
    site.bus = "[DEFAULT]\ntransport_url = fake:/\n[monitoring]\nport = 0\n"
    site.configure(password="wrong-secret")

    def logged(words, times=1):
        wait_for(process, lambda: log.read_text().count(words) == times)

    def reload(password, more=""):
        site.configure(more, password)
        process.send_signal(signal.SIGHUP)

    def get(path):
        port = int(re.search(r"127\.0\.0\.1 port (\d+)", log.read_text())[1])
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    config = site.portctl.config
    process = start("--config-file", config, "--log-file", log, program="port-conductor")
    try:
        logged("Keystone refused the account of [neutron]. Correct the credentials")
        assert (get("/healthz")[0], "is serving" in log.read_text()) == (503, False)
        assert 'source_up{source="neutron"} 0' in get("/metrics")[1]

        reload(PASSWORD)
        logged("is serving")
        assert get("/healthz")[0] == 200
        assert 'source_up{source="neutron"} 1' in get("/metrics")[1]

        reload("mistyped-secret", "[upgrade]\nrpc_pin = 0\n")
        logged("were not: Keystone refused the account of [neutron]. The earlier credentials")
        logged("upgrade.rpc_pin changed")
        reload(PASSWORD, "auth_type =\n")
        logged("were not: [neutron] no longer has credentials")
        assert get("/healthz")[0] == 200

        site.services.password = "rotated-secret"
        reload("rotated-secret")
        logged("was reloaded", times=2)
        assert get("/healthz")[0] == 200
    finally:
        process.terminate()
        result = finish(process)
    assert result.code == 0
    assert not re.search("-secret|Ignoring change|Traceback", log.read_text())


def test_operations_use_the_new_credentials(site):
    site.configure(password="wrong")
    site.services.routes["/networks"] = 200, {"networks": []}
    site.services.routes["/ports"] = 200, {"ports": []}
    site.services.routes[f"/allocations/{markers.consumer('web')}"] = 200, {"allocations": {}}
    site.serve()
    request = Request(server="web", project_id="p", nics=(Nic(network_id=MISSING),))
    with refused(Code.CREDENTIALS_REFUSED):
        site.client.prepare(request)
    site.configure()
    conf = Configuration("port-conductor", [f"--config-file={site.portctl.config}"])
    reloading.use_credentials(site.worker, conf)
    with refused(Code.NETWORK_NOT_FOUND):
        site.client.prepare(request)
