"""What a service's TLS errors and its Retry-After header tell us."""

import email.utils
import ssl
import threading
import time

import pytest
import trustme

from flows.model.errors import Code, PortError
from orchestrator.clients.cloud import Cloud
from tests.clients.mock import Mock


def error_of(cloud):
    with pytest.raises(PortError) as caught:
        cloud.placement().physnet_traits()
    return caught.value


@pytest.fixture
def over_tls(tmp_path, mock, configured, account):
    """Return a cloud whose Placement, or Keystone, has a certificate for the given name."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.cert_pem.write_to_path(tmp_path / "right.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "wrong.pem")

    def make(service, name, cafile):
        authority.issue_cert(name).configure_cert(context)
        url, text = server.url.replace("http", "https"), f"cafile = {tmp_path}/{cafile}.pem\n"
        if service == "Keystone":  # With `password`, keystoneauth first asks for the versions.
            text += account.replace(f"{mock.url}/identity/v3", url).replace("v3pass", "pass")
        else:
            text += f"{account}[placement]\nendpoint_override = {url}"
        return Cloud.from_conf(configured("[neutron]\n" + text))

    with Mock() as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.routes["/traits"] = 200, {"traits": []}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield make
        server.shutdown()


@pytest.mark.parametrize("service", ["Placement", "Keystone"])
@pytest.mark.parametrize(("name", "cafile"), [("127.0.0.1", "wrong"), ("other.test", "right")])
def test_a_certificate_that_is_not_trusted_is_named(over_tls, service, name, cafile):
    error = error_of(over_tls(service, name, cafile))
    assert error.code is Code.MISCONFIGURED
    assert f"certificate of {service} is not trusted" in error.message


def test_a_trusted_certificate_is_accepted(over_tls):
    assert over_tls("Placement", "127.0.0.1", "right").placement().physnet_traits() == set()


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), ("soon", 0), ("-1", 0), ("Mon, 01 Jan 2001 00:00:00 GMT", 0)]
)
@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_comes_with_the_error(mock, cloud, status, header, seconds):
    mock.routes["/traits"], mock.headers["Retry-After"] = (status, {}), header
    assert error_of(cloud).retry_after == seconds


def test_keystone_can_ask_for_a_pause_too_and_by_a_date(mock, cloud):
    mock.login_status = 429
    mock.headers["Retry-After"] = email.utils.formatdate(time.time() + 3600, usegmt=True)
    assert 1800 < error_of(cloud).retry_after <= 3600
