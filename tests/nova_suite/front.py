"""The HTTP services that our gateways call, answered from one test's fixtures without a socket."""

import json
from urllib.parse import parse_qs, urlsplit

import fixtures
import requests
import webob
from keystoneauth1 import adapter, session, token_endpoint
from neutronclient.common import exceptions as neutron_errors
from nova import exception, service
from nova.tests.fixtures import NeutronFixture
from placement import deploy

from tests.nova_suite.neutron import Neutron, Refusal


class Wrap(fixtures.MockPatchObject):
    """Replace a function with `wrapper`, which gets the original as its first argument."""

    def __init__(self, owner, name, wrapper):
        original = getattr(owner, name)
        super().__init__(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


class Front(fixtures.Fixture, requests.adapters.BaseAdapter):
    def __init__(self, case):
        self.hosts, self.ended, self._application = set(), False, None
        self._api = Neutron(NeutronFixture(case), self)  # For a test that has no such fixture.

    def _setUp(self):
        self.addCleanup(setattr, self, "ended", True)
        self.useFixture(Wrap(NeutronFixture, "setUp", self._use_neutron))
        self.useFixture(Wrap(deploy, "loadapp", self._use_placement))
        self.useFixture(Wrap(service.Service, "start", self._start_service))

    def _use_neutron(self, set_up, fixture):
        set_up(fixture)
        self._api.fixture = fixture  # Some tests put a second fixture over the first.

    def _use_placement(self, load, conf):
        self._application = load(conf)
        return self._application

    def _start_service(self, start, started):
        if started.binary == "nova-compute":
            self.hosts.add(started.host)
        start(started)

    def adapters(self):
        """A keystoneauth adapter for each service."""
        connections = requests.Session()
        connections.trust_env = False
        connections.adapters.clear()
        connections.mount("http://", self)
        return {
            name: adapter.Adapter(
                session.Session(token_endpoint.Token(f"http://{name}", "token"), connections)
            )
            for name in ("neutron", "placement", "identity", "nova")
        }

    def send(self, request, **_):
        if self.ended:
            raise requests.ConnectionError("The test has ended.")
        url, response = urlsplit(request.url), requests.Response()
        response.status_code, response._content = getattr(self, f"_{url.hostname}")(request, url)
        response.request, response.url = request, request.url
        return response

    def close(self):
        pass

    def _placement(self, request, url):
        reply = self._ask_placement(request.path_url, request.method, request.headers, request.body)
        return reply.status_code, reply.body

    def _nova(self, request, url):
        services = [{"host": host, "state": "up"} for host in self.hosts]
        return 200, json.dumps({"services": services}).encode()

    def _identity(self, request, url):
        return 200, b"{}"

    def _neutron(self, request, url):
        parts, body = url.path.split("/")[2:], json.loads(request.body or "{}")
        query, if_match = parse_qs(url.query), request.headers.get("If-Match")
        try:
            reply = self._api.answer(request.method, parts, query, body, if_match)
            return 200, json.dumps(reply or {}).encode()
        except Refusal as refusal:
            status, kind = refusal.args
        except (neutron_errors.NeutronClientException, exception.NovaException) as error:
            status = getattr(error, "status_code", None) or getattr(error, "code", 500)
            kind = type(error).__name__.removesuffix("Client")
        return status, json.dumps({"NeutronError": {"type": kind, "message": kind}}).encode()

    def _ask_placement(self, path, method="GET", headers=(), body=None):
        request = webob.Request.blank(path, method=method, headers=dict(headers), body=body or b"")
        request.headers["X-Auth-Token"] = "admin"
        request.headers.setdefault("OpenStack-API-Version", "placement latest")
        return request.get_response(self._application)

    def hosts_of_segment(self, segment):
        reply = self._ask_placement(f"/resource_providers/{segment}/aggregates")
        if reply.status_code != 200 or not (aggregates := ",".join(reply.json["aggregates"])):
            return set()
        found = self._ask_placement(f"/resource_providers?member_of=in:{aggregates}").json
        return {each["name"] for each in found["resource_providers"]}
