"""HTTP to one gateway, whichever token is used: its address, its connections, and reading its answers."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Coroutine
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, TypeVar

import httpx
import orjson

from muster.client import background
from muster.client.backoff import retry_after
from muster.client.errors import Outage, RequestError
from muster.client.inputs import Json
from muster.model.errors import TRANSIENT, FaultCode, MusterError, SetupError
from muster.outbound.routes import Route

log = logging.getLogger("muster.client")

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8080/graphql"
PATIENCE = 60.0
"""Seconds."""

_HEADERS = {
    "Content-Type": "application/json",
    "Accept-Encoding": "gzip",
    "Connection": "keep-alive",
    "User-Agent": "muster-client",
}
_CALLS_AT_ONCE = 32
_MOST_IDLE = 64
# Idle connections are dropped before a gateway drops them, so that the two never race.
_LIMITS = httpx.Limits(keepalive_expiry=2)

TOKEN_REMEDY = "Set MUSTER_TOKEN to a token from `muster token create`."  # noqa: S105
_REMEDIES: dict[str, str] = {
    FaultCode.UNAUTHENTICATED: TOKEN_REMEDY,
    FaultCode.FORBIDDEN: "Set MUSTER_TOKEN to a token from `muster token create --scope SCOPE`.",
}


@dataclass(frozen=True)
class Timeouts:
    """How many seconds the client's long waits last."""

    poll_wait: float = 15
    poll_margin: float = 10
    """Beyond `poll_wait`, before a silent poll is repeated."""
    lease_wait: float = 23
    """The gateway is silent until a machine is free, so the call is repeated this often."""
    stream_silence: float = 75
    """By default an idle stream speaks every 30 seconds, so a much longer silence is a dead connection."""
    shutdown: float = 20
    """For a stopping worker to hand back its runs and report not ready."""


class HttpPool:
    """The reusable connections of one event loop. Any other loop gets a new connection each time.

    httpx looks at every connection of its pool for each request, so each is kept in a pool of its own.
    An `httpx.AsyncClient` would add cookies and redirects, which no call uses, for half as much CPU again.
    """

    def __init__(self, route: Route, loop: asyncio.AbstractEventLoop) -> None:
        self.in_flight = asyncio.Semaphore(_CALLS_AT_ONCE)
        self.first_call = asyncio.Lock()
        self._route = route
        self._loop = loop
        self._idle: list[httpx.AsyncHTTPTransport] = []
        self._is_closed = False

    @asynccontextmanager
    async def send(self, request: httpx.Request) -> AsyncIterator[httpx.Response]:
        """Yields the answer before its body is read. The caller sets its own time-out."""
        is_own = asyncio.get_running_loop() is self._loop
        http = self._idle.pop() if is_own and self._idle else self._route.new_transport(_LIMITS)
        try:
            async with aclosing(await http.handle_async_request(request)) as response:
                response.request = request
                yield response
        except BaseException:
            await http.aclose()
            raise
        if is_own and not self._is_closed and len(self._idle) < _MOST_IDLE:
            self._idle.append(http)
        else:
            await http.aclose()

    async def drop_idle(self) -> None:
        """When one connection has died in silence, so have the others, and each would cost a time-out."""
        idle, self._idle = self._idle, []
        for http in idle:
            await http.aclose()

    async def aclose(self) -> None:
        self._is_closed = True
        await self.drop_idle()


class Transport:
    def __init__(
        self, url: str, url_source: str, route: Route, patience: float, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        """With no `loop`, calls run on the background loop, so any thread or forked child may call."""
        self.url = url
        self.url_source = url_source
        """Where the URL came from, such as MUSTER_URL, for error messages."""
        self.patience = patience
        self.timeouts = Timeouts()
        self.has_served = False
        """Until a gateway has answered, a failure means a wrong address. Afterwards it means an outage."""
        self.is_lost = False
        self._endpoint = httpx.URL(url)
        self._route = route
        self._loop = loop
        # A forked child keeps its parent's pools, since closing them would end the parent's TLS sessions.
        self._pools: dict[asyncio.AbstractEventLoop, HttpPool] = {}

    def in_background(self) -> "Transport":
        """Returns a copy that works on the background loop. The caller closes it."""
        transport = Transport(self.url, self.url_source, self._route, self.patience, None)
        transport.has_served, transport.timeouts = self.has_served, self.timeouts
        return transport

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self._loop or background.loop()

    @property
    def http(self) -> HttpPool:
        if (loop := self.loop) not in self._pools:
            self._pools[loop] = HttpPool(self._route, loop)
        return self._pools[loop]

    @property
    def destination(self) -> str:
        return self.url + self._route.via

    def request(self, body: bytes, token: str, accept: str = "application/json") -> httpx.Request:
        headers = _HEADERS | {"Authorization": f"Bearer {token}", "Accept": accept}
        return httpx.Request("POST", self._endpoint, headers=headers, content=body)

    async def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Awaits the coroutine on this transport's loop."""
        return await (coroutine if self._loop else background.run(coroutine))

    async def aclose(self) -> None:
        await self.run(self.http.aclose())

    def data_of(self, response: httpx.Response) -> Json:
        try:
            data = _data_of(response)
        except _ForeignAnswer as error:
            if self.has_served:
                raise Outage(str(error)) from None
            raise SetupError(f"{error} {url_remedy(self.url_source)}") from None
        self.has_served, self.is_lost = True, False
        return data

    def note_loss(self, outage: Outage) -> None:
        """Logs once for each outage, however many calls and streams meet it."""
        if not self.is_lost:
            self.is_lost = True
            reason = f" {outage}" if outage.retry_after else ""
            log.warning("Lost the gateway. Trying until it is back.%s", reason)


def url_remedy(source: str) -> str:
    return f"Set {source} to the gateway's GraphQL endpoint, such as {DEFAULT_URL}."


class _ForeignAnswer(MusterError):
    """Something other than a gateway answered: a proxy in trouble, or a server at a wrong address."""


def _data_of(response: httpx.Response) -> Json:
    try:
        answer = orjson.loads(response.content)
    except orjson.JSONDecodeError:
        answer = None
    status = response.status_code
    is_transient = status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS
    match answer:
        case {"errors": [{"message": str(message), "extensions": {"code": str(code)}}, *_]}:
            if code in TRANSIENT or (is_transient and code != FaultCode.INTERNAL):
                raise Outage(message, retry_after(response.headers))
            if remedy := _REMEDIES.get(code):
                message = f"{message} {remedy}"
            raise RequestError(code, message)
        case {"data": dict(data)} if "errors" not in answer:
            return data
    summary = f"{response.url} answered HTTP {status}"
    if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:  # No repeat would fare better.
        raise RequestError(FaultCode.LIMIT_EXCEEDED, f"{summary}: the request is too large for a proxy.")
    if is_transient:
        if seconds := retry_after(response.headers):
            raise Outage(f"{summary}, and asks for a wait of {math.ceil(seconds)} s.", seconds)
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            raise Outage(f"{summary}. A proxy is limiting the rate of requests.")
        raise Outage(f"{summary}. Check that the gateway behind it is running.")
    raise _ForeignAnswer(f"{summary}, but not as Muster does.")
