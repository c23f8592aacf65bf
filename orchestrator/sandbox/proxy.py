"""Sit in front of Neutron: log each call to log/calls.jsonl, and obey faults/rules.json.

The argument is Neutron's port. Standard input is the socket to listen on.
"""

import http.client
import json
import re
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from orchestrator.sandbox.polling import poll
from orchestrator.sandbox.switches import Switches

SWITCHES = Switches(Path.cwd())
LOCK = threading.Lock()
WAIT_SECONDS = 300


def take_rule(line: str) -> dict[str, Any]:
    """Return the first rule that matches and is due, counting down its 'skip' and 'times'."""
    with LOCK:
        file = SWITCHES.rules
        rules = json.loads(file.read_text()) if file.exists() else []
        for rule in rules:
            if rule.get("times", 1) and re.search(rule["match"], line):
                due = not rule.get("skip")
                counter = "times" if due else "skip"
                rule[counter] = rule.get(counter, 1) - 1
                file.write_text(json.dumps(rules))
                return dict(rule) if due else {}
    return {}


def wire_if_bound(path: str, reply: bytes) -> None:
    """Have a port that was just bound reported up, before its binder hears the answer."""
    body = json.loads(reply)
    if activated := re.match(r"/v2.0/ports/([^/]+)/bindings/([^/]+)/activate", path):
        bound = [activated.groups()]
    else:
        bound = [
            (port["id"], port["binding:host_id"])
            for port in body.get("ports", [body.get("port", {})])
            if port.get("binding:vif_type") not in (None, "unbound", "binding_failed")
            and port["status"] != "ACTIVE"
        ]
    for port_id, host in bound:
        entry = SWITCHES.announce(host, port_id, "up")
        if not SWITCHES.silenced(host):
            _wait_until_sent(entry)


def _wait_until_sent(report: Path) -> None:
    if not poll(lambda: not report.exists(), WAIT_SECONDS, interval=0.02):
        raise TimeoutError("The agent did not report the port.")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        rule = take_rule(f"{self.command} {self.path} {body.decode()}")
        action, began = rule.get("action"), time.time()
        time.sleep(rule.get("delay_before", 0))
        status = rule.get("status", 503)
        headers, reply = [("Content-Type", "text/plain")], b"injected"
        if action != "refuse":
            upstream = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]), WAIT_SECONDS)
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            status, headers, reply = response.status, response.getheaders(), response.read()
            upstream.close()
        call = {
            "at": began,
            "ms": round((time.time() - began) * 1000),
            "method": self.command,
            "path": self.path,
            "status": status,
            "action": action,
            "body": body.decode(),
        }
        with LOCK, SWITCHES.calls.open("a") as log:
            print(json.dumps(call), file=log)
        wrote_port = self.command in ("POST", "PUT") and self.path.startswith("/v2.0/ports")
        if wrote_port and status < 300 and reply and SWITCHES.ports_come_up_at() == "bind":
            wire_if_bound(self.path, reply)
        time.sleep(rule.get("delay_after", 0))
        if action == "lose-reply":
            status, headers, reply = 504, [("Content-Type", "text/plain")], b"injected"
        self.send_response(status)
        for name, value in headers:
            if name.lower() not in ("connection", "content-length", "transfer-encoding", "date"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PUT = do_DELETE = relay

    def log_message(self, *args: Any) -> None:
        """The calls have a log of their own."""


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
    server.socket = socket.socket(fileno=sys.stdin.fileno())
    server.serve_forever()


if __name__ == "__main__":
    main()
