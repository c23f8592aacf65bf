"""Calls and lists, over neutronclient's HTTP client.

Its `v2_0.Client` is not used: that one drops the type of an error, treats an empty filter as no
filter, and logs a deprecation warning.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from urllib.parse import parse_qs, urlsplit

import requests
from neutronclient.client import SessionClient

from flows.errors import Code, PortError
from orchestrator.clients.http import MAX_QUERY, Json, Query, Transport, encode, plausible


class NeutronTransport(Transport):
    service = "Neutron"
    version_path = "/v2.0"

    def list(
        self,
        path: str,
        fields: Sequence[str] = (),
        filters: Query | None = None,
        *,
        key: str | None = None,
    ) -> list[Json]:
        """Every page of a collection, in as many batches as its longest filter needs.

        A filter with no value that could match gives nothing. `key` is the collection's name in
        the reply, if the path does not end with it.
        """
        query = {name: _values(value) for name, value in (filters or {}).items()}
        if not all(query.values()):
            return []
        key = key or path.rpartition("/")[2].replace("-", "_")
        return [item for batch in _batches(query, fields) for item in self._pages(path, key, batch)]

    def _pages(self, path: str, key: str, query: Query) -> Iterator[Json]:
        markers: set[str] = set()
        while True:
            reply = self.call("GET", path, query=query)
            yield from reply[key]
            links = {link["rel"]: link["href"] for link in reply.body.get(f"{key}_links", ())}
            # Only the place is taken from the link: behind a proxy its host can be wrong.
            following = parse_qs(urlsplit(links.get("next", "")).query)
            if "marker" not in following:
                return
            if following["marker"][0] in markers:
                raise PortError(Code.UNAVAILABLE, "Neutron sent a list that does not end.", path)
            markers.add(following["marker"][0])
            query = {**query, "marker": following["marker"], "limit": following.get("limit", [])}

    def _send(self, url: str, method: str, options: Json) -> requests.Response:
        client = SessionClient(self.endpoint.adapter.session)
        response: requests.Response = client.request(url, method, **options)[0]
        return response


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
