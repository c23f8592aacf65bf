"""A loopback server that is Keystone and, under /network and the like, any other service."""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

PASSWORD = "hunter2-secret"


@dataclass
class Seen:
    method: str
    uri: str
    headers: Message
    body: Any
    client_port: int

    @property
    def path(self) -> str:
        return urlsplit(self.uri).path

    @property
    def query(self) -> dict[str, list[str]]:
        return parse_qs(urlsplit(self.uri).query)


Answer = tuple[int, Any] | None
"""None hangs up."""


class Mock(ThreadingHTTPServer):
    """`routes` is by the end of a path. `seen` leaves out the requests for tokens."""

    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.routes: dict[str, Answer | Callable[[Seen], Answer]] = {}
        self.services = ["network", "placement", "compute", "identity"]
        self.seen: list[Seen] = []
        self.logins = 0
        self.login_status = 201
        self.headers: dict[str, str] = {}
        self.closing = threading.Event()

    def answer(self, seen: Seen) -> Answer:
        if seen.path.endswith("/auth/tokens"):
            self.logins += 1
            catalog = [
                {
                    "type": kind,
                    "endpoints": [
                        {"interface": "public", "region": "one", "url": f"{self.url}/{kind}"}
                    ],
                }
                for kind in self.services
            ]
            return self.login_status, {
                "token": {
                    "methods": ["password"],
                    "expires_at": "2999-01-01T00:00:00Z",
                    "catalog": catalog,
                }
            }
        self.seen.append(seen)
        missing = 404, {"itemNotFound": {}} if seen.path.startswith("/compute") else {}
        route = next(
            (each for end, each in self.routes.items() if seen.path.endswith(end)), missing
        )
        return route(seen) if callable(route) else route


class _Handler(BaseHTTPRequestHandler):
    server: Mock
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answer(
            Seen(
                self.command,
                self.path,
                self.headers,
                json.loads(sent or "null"),
                self.client_address[1],
            )
        )
        if answer is None:
            self.close_connection = True
            return
        status, body = answer
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("X-Subject-Token", f"service-token-{self.server.logins}")
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_PUT = do_POST = do_DELETE = do_GET

    def log_message(self, *args: object) -> None:
        """Keep the tests' output clean."""
