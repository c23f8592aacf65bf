"""A stand-in for the os-aggregates calls that Neutron's segments plugin makes to Nova.

Like Nova, it mirrors each aggregate's hosts into Placement. It checks no tokens.
"""

import contextlib
import itertools
import threading
import uuid
from collections.abc import Iterator
from typing import Any

import flask
import tenacity
from keystoneauth1.adapter import Adapter
from werkzeug.serving import WSGIRequestHandler, make_server

Json = dict[str, Any]


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Keep the access log off the terminal of the program that owns the sandbox."""


@contextlib.contextmanager
def serving(placement: Adapter) -> Iterator[str]:
    """Serve from a thread, and yield the URL."""
    server = make_server("127.0.0.1", 0, _make_app(placement), request_handler=_QuietHandler)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()


# The write fails if a claim or a bandwidth report has changed the provider's generation.
@tenacity.retry(
    retry=tenacity.retry_if_result(lambda written: not written),
    stop=tenacity.stop_after_attempt(10),
    retry_error_callback=lambda _state: flask.abort(500),
)
def _mirror(placement: Adapter, host: str, aggregate: str, member: bool) -> bool:
    found = placement.get("/resource_providers", params={"name": host}).json()
    path = f"/resource_providers/{found['resource_providers'][0]['uuid']}/aggregates"
    body = placement.get(path).json()
    others = [each for each in body["aggregates"] if each != aggregate]
    body["aggregates"] = [*others, aggregate] if member else others
    return placement.put(path, json=body, raise_exc=False).ok


def _make_app(placement: Adapter) -> flask.Flask:
    app = flask.Flask(__name__)
    aggregates: dict[int, Json] = {}
    ids = itertools.count(1)

    def find(number: int) -> Json:
        return aggregates.get(number) or flask.abort(404)

    @app.errorhandler(404)
    def missing(_error: object) -> tuple[Json, int]:
        return {"itemNotFound": {"code": 404, "message": "Not found."}}, 404

    @app.get("/os-services")
    def services() -> Json:
        return {"services": []}

    @app.get("/os-aggregates")
    def index() -> Json:
        return {"aggregates": list(aggregates.values())}

    @app.post("/os-aggregates")
    def create() -> Json:
        number, name = next(ids), flask.request.get_json()["aggregate"]["name"]
        aggregates[number] = {"id": number, "uuid": str(uuid.uuid4()), "hosts": [], "name": name}
        return {"aggregate": aggregates[number]}

    @app.get("/os-aggregates/<int:number>")
    def show(number: int) -> Json:
        return {"aggregate": find(number)}

    @app.delete("/os-aggregates/<int:number>")
    def delete(number: int) -> str:
        del aggregates[find(number)["id"]]
        return ""

    @app.post("/os-aggregates/<int:number>/action")
    def act(number: int) -> Json:
        [(action, arguments)] = flask.request.get_json().items()
        aggregate, host, adding = find(number), arguments["host"], action == "add_host"
        if adding == (host in aggregate["hosts"]):
            flask.abort(409 if adding else 404)
        _mirror(placement, host, aggregate["uuid"], adding)
        aggregate["hosts"] = sorted({*aggregate["hosts"]} ^ {host})
        return {"aggregate": aggregate}

    return app
