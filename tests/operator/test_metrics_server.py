"""The HTTP port for metrics and health."""

import socket

import prometheus_client as prometheus
import pytest

from orchestrator.monitoring import metrics_server


def ask(address, request):
    registry = prometheus.CollectorRegistry()
    prometheus.Gauge("debts", "Debts.", registry=registry).set(3)
    with (
        metrics_server.serving(registry, lambda: (503, "no ledger"), address, 0) as port,
        socket.create_connection((address, port)) as client,
    ):
        client.sendall(f"{request} HTTP/1.0\r\n\r\n".encode())
        with client.makefile(newline="") as reply:
            head, _, body = reply.read().partition("\r\n\r\n")
    return int(head.split()[1]), body


@pytest.mark.parametrize(
    ("request_line", "reply"),
    [
        ("GET /metrics?name[]=x", (200, "# HELP debts Debts.\n# TYPE debts gauge\ndebts 3.0\n")),
        ("HEAD /metrics", (200, "")),
        ("GET /healthz?from=balancer", (503, "no ledger\n")),
        ("HEAD /healthz", (503, "")),
        ("GET /", (404, "not found\n")),
        ("POST /healthz", (501, "use GET or HEAD\n")),
    ],
)
def test_each_request_gets_its_reply_and_is_not_logged(request_line, reply, capfd):
    assert ask("127.0.0.1", request_line) == reply
    assert capfd.readouterr().err == ""


def test_it_listens_on_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("This machine has no IPv6 loopback address.")
    assert ask("::1", "GET /healthz") == (503, "no ledger\n")
