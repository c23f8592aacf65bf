"""One HTTP call to a service in the catalog, with failures turned into `PortError`."""

import logging
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
import requests
from keystoneauth1 import exceptions
from keystoneauth1.adapter import Adapter
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from flows.model.errors import Code, PortError
from flows.runtime import patience
from orchestrator.clients.cache import SLOW_SECONDS, Cache
from orchestrator.clients.sessions import DefaultTimeout
from orchestrator.system import in_background

LOG = logging.getLogger(__name__)

Json = dict[str, Any]
Query = Mapping[str, str | Sequence[str]]

MAX_QUERY = 7000
"""Proxies and neutronclient refuse a URI over 8 KB; this leaves room for the rest of it."""
MAX_NAME = 255
CHECK_SECONDS = 1.0
"""How often a long wait checks whether its operation still wants the answer."""

_HEADER_VALUE = re.compile(r"[!-~]+")
_USER_INFO = re.compile(r"(?<=//)[^/\s]*@")
# keystoneauth keeps only the text of a TLS error. One that is not listed here may pass by itself.
_TLS_PROBLEMS = {
    r"CERTIFICATE_VERIFY_FAILED|CertificateError": (
        "The TLS certificate of {} is not trusted. Check cafile, and the certificate's names and "
        "dates."
    ),
    r"_ALERT_\w*(CERTIFICATE|UNKNOWN_CA)": (
        "{} did not accept our TLS certificate. Check certfile and keyfile."
    ),
    r"WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE": "{} does not speak TLS, but its URL has https.",
}


def plausible(name: str) -> bool:
    """Whether this could be an ID or a name. As a filter, an empty one would match everything."""
    return 0 < len(name) <= MAX_NAME and name.isprintable()


def addressable(name: str) -> bool:
    """Whether it can be one part of a URL path. A server takes even a quoted slash for a slash."""
    return plausible(name) and "/" not in name and name not in (".", "..")


def path(*parts: str) -> str:
    for part in parts:
        if not addressable(part):
            raise PortError(Code.INVALID_REQUEST, f"{part[:MAX_NAME]!r} is not a valid id or name.")
    return "".join("/" + quote(part, safe="") for part in parts)


def encode(query: Query) -> str:
    return urlencode(query, doseq=True, safe=":,", errors="replace")


def fit_for_header(value: str | None) -> bool:
    return bool(value and _HEADER_VALUE.fullmatch(value))


@dataclass(frozen=True)
class Reply:
    """`body` is empty unless it was a JSON object. `kind` is the service's name for an error."""

    service: str
    request: str
    status: int
    body: Json
    kind: str = ""
    words: str = ""
    retry_after: float = 0.0

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def detail(self) -> str:
        return " ".join(f"{self.request}: {self.status} {self.kind} {self.words}".split())[:1000]

    def __getitem__(self, key: str) -> Any:
        if key not in self.body:
            raise PortError(
                Code.UNAVAILABLE,
                f"{self.service} sent a reply that is incomplete or not JSON.",
                f"{self.request}: {self.status} without {key!r}",
            )
        return self.body[key]

    def error(self, code: Code, message: str) -> PortError:
        error = PortError(code, message, self.detail)
        error.retry_after = self.retry_after
        return error

    def refusal(self) -> PortError:
        """The error for a failed request, when the caller has no more specific one."""
        if self.status == 501:
            return self.error(
                Code.UNSUPPORTED, f"{self.service} does not implement a request that we sent."
            )
        if self.status == 406:
            return self.error(Code.UNSUPPORTED, f"{self.service} is too old: {self.words}")
        if self.status >= 500 or self.status in (408, 429):
            return self.error(Code.UNAVAILABLE, f"{self.service} is unavailable.")
        if self.status in (401, 403):
            return self.error(
                Code.CREDENTIALS_REFUSED, f"{self.service} refused the configured account."
            )
        return self.error(Code.REJECTED, f"{self.service} refused a request.")


class Endpoint:
    """A service's session and address, shared by every operation."""

    def __init__(self, group: str, adapter: Adapter | None) -> None:
        self.group, self._adapter = group, adapter
        self._url: Cache[None, str] = Cache(SLOW_SECONDS)

    @property
    def adapter(self) -> Adapter:
        if self._adapter is None:
            raise PortError(
                Code.MISCONFIGURED,
                "There are no credentials: set [neutron] auth_type and its options, "
                "or name a cloud from clouds.yaml.",
            )
        return self._adapter

    def url(self) -> str | None:
        """None if the catalog has no such service."""
        return self._url.get(None, self._look_up)

    def _look_up(self) -> str | None:
        if self._adapter is None:
            return None
        try:
            url = self._adapter.get_endpoint()
        except exceptions.CatalogException:
            return None
        except (exceptions.ClientException, OSError) as error:
            raise _request_error("Keystone", error) from None
        return url.rstrip("/") if url else None


def _request_error(service: str, error: Exception) -> PortError:
    """Translate keystoneauth's error. It is about the connection, or about getting a token."""
    detail = _USER_INFO.sub("", f"{type(error).__name__}: {error}")[:1000]
    for pattern, message in _TLS_PROBLEMS.items():
        if not isinstance(error, exceptions.HttpError) and re.search(pattern, str(error)):
            return PortError(Code.MISCONFIGURED, message.format(service), detail)
    if isinstance(error, exceptions.ConnectTimeout):  # It is also raised for a late answer.
        return PortError(Code.UNAVAILABLE, f"{service} did not answer in time.", detail)
    if isinstance(error, exceptions.ConnectionError):
        return PortError(Code.UNAVAILABLE, f"{service} could not be reached.", detail)
    if isinstance(error, OSError):  # Requests could not read a certificate.
        return PortError(
            Code.MISCONFIGURED,
            "A TLS file cannot be read. Check cafile, certfile and keyfile.",
            detail,
        )
    status = error.http_status if isinstance(error, exceptions.HttpError) else 0
    if (
        status >= 500
        or status in (408, 429)
        or isinstance(error, exceptions.DiscoveryFailure | exceptions.InvalidResponse)
    ):
        outage = PortError(Code.UNAVAILABLE, "Keystone could not be reached.", detail)
        outage.retry_after = _retry_after(getattr(error, "response", None))
        return outage
    return PortError(Code.CREDENTIALS_REFUSED, "Keystone refused the configured account.", detail)


def _retry_after(response: requests.Response | None) -> float:
    if response is None:
        return 0.0
    try:
        return float(Retry().parse_retry_after(response.headers.get("Retry-After", "0")))
    except (InvalidHeader, ValueError, OverflowError):
        return 0.0


def _while_wanted(
    send: Callable[[], requests.Response], wanted: Callable[[], bool], at_least: float
) -> requests.Response:
    """Send from another thread, because nothing can interrupt a thread that reads a socket."""
    answer = in_background(send)
    futures.wait([answer], at_least)
    while not answer.done():
        if not wanted():
            raise exceptions.ConnectTimeout("The operation was stopped before an answer came.")
        futures.wait([answer], CHECK_SECONDS)
    return answer.result()


class Transport:
    """Makes one operation's calls to a service. It never repeats one that may have had effect."""

    service = ""
    version_path = ""
    microversion = ""

    def __init__(self, endpoint: Endpoint, request_id: str | None = None) -> None:
        self.endpoint = endpoint
        self._headers = {"Accept": "application/json"}
        if self.microversion:
            self._headers["OpenStack-API-Version"] = self.microversion
        if request_id and fit_for_header(request_id):
            self._headers["X-OpenStack-Request-ID"] = request_id

    def call(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        body: Json | None = None,
        headers: Mapping[str, str] | None = None,
        token: str | None = None,
        expect: Collection[int] = (),
    ) -> Reply:
        """Raise unless the status is a success or in `expect`.

        With a user's `token`, ours is sent as the service token. The user's is then accepted even
        if it has expired during a long build.
        """
        options: Json = {
            "headers": {**self._headers, **(headers or {})},
            "authenticated": token is None,
            "raise_exc": False,
            "log": False,
            "endpoint_override": self._root(),
        }
        if body is not None:
            options["headers"]["Content-Type"] = "application/json"
            options["data"] = msgspec.json.encode(body)
        started = time.monotonic()
        try:
            if token is not None:
                options["headers"]["X-Auth-Token"] = token
                if ours := self.endpoint.adapter.get_token():
                    options["headers"]["X-Service-Token"] = ours
            response = self._send(f"{path}?{encode(query)}" if query else path, method, options)
        except (exceptions.ClientException, OSError) as error:
            raise _request_error(self.service, error) from None
        LOG.debug(
            "%s: %s %s gave %d in %.3f s",
            self.service,
            method,
            path,
            response.status_code,
            time.monotonic() - started,
        )
        return self._accepted(self._read(f"{method} {path}", response), expect)

    def _accepted(self, reply: Reply, expect: Collection[int]) -> Reply:
        if reply.status == 404 and self._is_from_proxy(reply):
            # A proxy that has no route to the service also answers 404. The resource may exist.
            raise reply.error(Code.UNAVAILABLE, f"{self.service} could not be reached.")
        if reply.ok or reply.status in expect:
            return reply
        raise reply.refusal()

    def _is_from_proxy(self, reply: Reply) -> bool:
        """Whether this error came from a proxy or another program, and not from the service."""
        return not reply.kind

    def _root(self) -> str:
        url = self.endpoint.url()
        if url is None:
            raise PortError(
                Code.MISCONFIGURED,
                f"The catalog has no {self.endpoint.adapter.service_type} endpoint: check "
                f"[{self.endpoint.group}] region_name, valid_interfaces and endpoint_override, "
                "or the region and interface in clouds.yaml.",
            )
        return url.removesuffix(self.version_path) + self.version_path

    def _send(self, url: str, method: str, options: Json) -> requests.Response:
        return self._wait_for(
            partial(self.endpoint.adapter.session.request, url, method, **options)
        )

    def _wait_for(self, request: Callable[..., requests.Response]) -> requests.Response:
        """Wait for as long as the operation allows, unless the operator has set a timeout."""
        usual, waiting = self.endpoint.adapter.session.timeout, patience.current()
        if waiting is None or not isinstance(usual, DefaultTimeout):
            return request()
        seconds = waiting.seconds()
        if seconds <= usual:
            return request(timeout=seconds)
        return _while_wanted(partial(request, timeout=(usual, seconds)), waiting.wanted, usual)

    def _read(self, request: str, response: requests.Response) -> Reply:
        try:
            body = msgspec.json.decode(response.content, type=Json)
        except (msgspec.DecodeError, UnicodeError):
            body = {}
        if response.status_code < 300:
            return Reply(self.service, request, response.status_code, body)
        kind, words = self._parse_error(body)
        words = words or response.reason or ""
        return Reply(
            self.service, request, response.status_code, body, kind, words, _retry_after(response)
        )

    def _parse_error(self, body: Json) -> tuple[str, str]:
        """Return the type and the message from the body of an error reply."""
        error = next((value for value in body.values() if isinstance(value, dict)), body)
        return str(error.get("type", "")), str(error.get("message", ""))
