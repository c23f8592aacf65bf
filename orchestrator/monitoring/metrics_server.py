"""The HTTP port on which a worker serves ``/metrics`` and ``/healthz``."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import TYPE_CHECKING, Any
from wsgiref.simple_server import WSGIRequestHandler

import prometheus_client as prometheus

from flows.model.errors import Code, PortError

if TYPE_CHECKING:  # Python 3.10 lacks this module.
    from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

HealthCheck = Callable[[], tuple[int, str]]
"""Returns an HTTP status and one line of text."""


@contextlib.contextmanager
def serving(
    registry: prometheus.CollectorRegistry, health: HealthCheck, address: str, port: int
) -> Iterator[int]:
    """Serve until the block ends. Yields the port number; port 0 asks for any free port."""
    try:
        server, _ = prometheus.start_http_server(port, address, registry)
    except OSError as error:
        raise PortError(
            Code.MISCONFIGURED,
            f"[monitoring] cannot listen on {address} port {port}: {error.strerror}. "
            "Set another address or port.",
        ) from None
    with server:
        server.set_app(_application(registry, health))
        server.RequestHandlerClass = _Handler
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _application(registry: prometheus.CollectorRegistry, health: HealthCheck) -> WSGIApplication:
    metrics = prometheus.make_wsgi_app(registry)

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        path, method = environ["PATH_INFO"], environ["REQUEST_METHOD"]
        if method not in ("GET", "HEAD"):
            body = _plain_text(start_response, 501, "use GET or HEAD")
        elif path == "/metrics":
            # The library refuses HEAD, and its filter by name would leave out our gauges.
            body = metrics(environ | {"REQUEST_METHOD": "GET", "QUERY_STRING": ""}, start_response)
        elif path == "/healthz":
            body = _plain_text(start_response, *health())
        else:
            body = _plain_text(start_response, 404, "not found")
        return [] if method == "HEAD" else body

    return application


def _plain_text(start_response: StartResponse, status: int, line: str) -> list[bytes]:
    headers = [("Content-Type", "text/plain; charset=utf-8")]
    start_response(f"{status} {HTTPStatus(status).phrase}", headers)
    return [f"{line}\n".encode()]


class _Handler(WSGIRequestHandler):
    """Disconnects a silent client, which would otherwise keep its thread for ever."""

    timeout = 10

    def handle(self) -> None:
        with contextlib.suppress(TimeoutError, ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing: probes come every few seconds and would fill the log."""
