"""Make calls to Neutron and read its lists, through neutronclient's HTTP client.

Its `v2_0.Client` is not used: that one drops the type of an error, treats an empty filter as no
filter, and logs a deprecation warning.
"""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from urllib.parse import parse_qsl, urlsplit

import requests
from keystoneauth1 import exceptions
from neutronclient.client import SessionClient

from flows.model.errors import Code, PortError
from flows.runtime import patience
from orchestrator.clients.http import (
    MAX_QUERY,
    Endpoint,
    Json,
    Query,
    Reply,
    Transport,
    encode,
    plausible,
)
from orchestrator.clients.neutron import restarts

MAX_MARKER_REPEATS = 5
"""How often one list may return to the same page marker before we give up."""


class NeutronTransport(Transport):
    service = "Neutron"
    version_path = "/v2.0"

    def __init__(
        self, endpoint: Endpoint, restart_signs: restarts.Restarts, request_id: str | None = None
    ) -> None:
        super().__init__(endpoint, request_id)
        # What may be the trouble of one network or port makes only this operation doubt Neutron.
        self._shared_signs, self._own_signs = restart_signs, restarts.Restarts()

    def list(
        self,
        path: str,
        fields: Sequence[str] = (),
        filters: Query | None = None,
        *,
        key: str | None = None,
    ) -> list[Json]:
        """Every page of a collection, in as many batches as its longest filter needs.

        If a filter has no valid value, the result is empty. `key` is the collection's name in
        the reply, if the path does not end with it.
        """
        query = {name: _values(value) for name, value in (filters or {}).items()}
        if not all(query.values()):
            return []
        key = key or path.rpartition("/")[2].replace("-", "_")
        return [item for batch in _batches(query, fields) for item in self._pages(path, key, batch)]

    def _pages(self, path: str, key: str, query: Query) -> Collection[Json]:
        reply = self.call("GET", path, query=query, expect=(404,))
        if reply.kind == "HTTPNotFound":
            raise reply.error(Code.UNSUPPORTED, f"Neutron lacks the API extension for {path}.")
        if not reply.ok:
            raise reply.refusal()
        if not (page := _next_page(reply, key)):
            return list(reply[key])
        found = _by_id(reply[key])
        asked: Counter[str] = Counter()
        while page:
            marker = page["marker"]
            asked[marker] += 1
            if asked[marker] > MAX_MARKER_REPEATS:
                raise PortError(Code.UNAVAILABLE, "Neutron sent a list that does not end.", path)
            reply = self.call("GET", path, query={**query, **page}, expect=(404,))
            if not reply.ok:
                # The marker's item was deleted, so continue from the item before it.
                found.pop(marker, None)
                page = {**page, "marker": next(reversed(found), "")}
                continue
            # Other collections answer a deleted marker with their first page.
            found |= _by_id(reply[key])
            page = _next_page(reply, key)
            if reply[key] and page.get("marker") == marker:
                break  # OVN puts all of its agents on every page.
        return found.values()

    def _send(self, url: str, method: str, options: Json) -> requests.Response:
        client, began = SessionClient(self.endpoint.adapter.session), time.monotonic()
        waiting = patience.current()

        def request(url: str, method: str, **more: object) -> requests.Response:
            response: requests.Response = client.request(url, method, **options, **more)[0]
            return response

        def fails_too() -> bool:
            """Whether Neutron also fails a request that is about no network or project."""
            try:
                return restarts.is_outage(self._wait_for(partial(request, "/", "GET")))
            except exceptions.ConnectionError:
                return True

        def record(response: requests.Response | None) -> None:
            self._own_signs.record(response)
            if not restarts.is_outage(response) or (
                method == "GET" and (self._shared_signs.down or fails_too())
            ):
                self._shared_signs.record(response)

        first, signs = True, (self._own_signs, self._shared_signs)
        while True:
            try:
                response = self._wait_for(partial(request, url, method))
            except exceptions.ConnectionError as error:
                if not isinstance(error, exceptions.ConnectTimeout):  # Slow is not down.
                    record(None)
                raise
            record(response)
            if not any(each.should_repeat(response, began, first=first) for each in signs):
                return response
            if waiting and waiting.seconds() <= restarts.PAUSE_SECONDS:
                raise exceptions.ConnectTimeout("Neutron may still be starting.")
            time.sleep(restarts.PAUSE_SECONDS)
            first = False


def _next_page(reply: Reply, key: str) -> dict[str, str]:
    """Take only the marker and limit from the next link. Behind a proxy, its host may be wrong."""
    for link in reply.body.get(f"{key}_links", ()):
        if link["rel"] == "next":
            query = dict(parse_qsl(urlsplit(link["href"]).query))
            if "marker" in query:
                return {name: query[name] for name in ("marker", "limit") if name in query}
    return {}


def _by_id(items: list[Json]) -> dict[str, Json]:
    # An IP availability has no ID, only that of its network.
    return {each.get("id") or each["network_id"]: each for each in items}


def _values(value: str | Collection[str]) -> list[str]:
    values: Iterable[str] = [value] if isinstance(value, str) else dict.fromkeys(value)
    return [each for each in values if plausible(each)]


def _batches(filters: dict[str, list[str]], fields: Sequence[str]) -> Iterator[Query]:
    query = {**filters, "fields": list(fields)}
    name = max(filters, key=lambda each: len(filters[each]), default=None)
    if name is None or len(filters[name]) == 1:
        yield query
        return
    room = MAX_QUERY - len(encode({**query, name: []}))
    batch: list[str] = []
    size = 0
    for value in filters[name]:
        length = len(encode({name: value})) + 1
        if batch and size + length > room:
            yield {**query, name: batch}
            batch, size = [], 0
        batch.append(value)
        size += length
    yield {**query, name: batch}
