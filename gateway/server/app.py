"""The ASGI application: its routes, its start and its shutdown."""

import asyncio
import logging
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from types import FrameType

import httpx
from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from muster.fleet import jobs
from muster.fleet.background.loops import cancel, every, through_outages
from muster.fleet.fleet import Fleet
from muster.gateway.auth.authenticator import RECHECK_SECONDS, Authenticator
from muster.gateway.auth.first_token import install_first_token
from muster.gateway.auth.jwts import JwtVerifier
from muster.gateway.dashboard import pages
from muster.gateway.execution.engine import Engine
from muster.gateway.metrics import Metrics
from muster.gateway.server import probes, unavailable
from muster.gateway.server.pool_file import PoolFile
from muster.gateway.settings.gateway import RecipientSettings, Settings
from muster.gateway.transport.exchange import HttpExchange, RequestHead
from muster.gateway.transport.http import serve_http
from muster.gateway.transport.service import Service
from muster.gateway.transport.websocket import serve_websocket
from muster.gateway.webhooks.delivery import deliver
from muster.model.errors import SetupError
from muster.model.tunnels import Address
from muster.outbound import routes
from muster.store.migrations.migrate import Delay
from muster.store.store import Store, open_store
from muster.subjects.directory import Directory, RemoteDirectory
from muster.subjects.plugins import load_factory
from muster.subjects.sources import HttpSource, RecipientSource

log = logging.getLogger(__name__)

_FAILED = "Muster could not start. The log of its host says why."


class Gateway:
    service: Service
    """Set while the gateway is running."""

    def __init__(self, settings: Settings, config: Path | None = None) -> None:
        self.settings = settings
        self.pool_file = PoolFile(config)
        self._routes = Starlette(
            routes=[
                Route("/healthz", probes.health),
                Route("/readyz", self._readiness),
                Route("/metrics", self._metrics),
                *(
                    Route(f"/{name}/", _without_the_slash)
                    for name in ("graphql", "healthz", "readyz", "metrics")
                ),
                *pages.routes(),
            ],
            lifespan=self.lifespan,
        )
        # Starlette's redirects name a scheme and a host, and behind a proxy those are not ours to know.
        self._routes.router.redirect_slashes = False
        self._is_running = False
        self._delay: Delay | None = None
        self._new_delay = asyncio.Event()
        self._has_failed = False
        self._entry = _with_cors(self._route, settings)
        self._entry_before_start = _with_cors(self._answer_before_start, settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        serve = self._entry if self._is_running or scope["type"] == "lifespan" else self._entry_before_start
        await serve(scope, receive, send)

    def serve_post(self, exchange: HttpExchange) -> Awaitable[None]:
        """Muster's own server calls this for a POST to /graphql, which needs no route."""
        # Without an origin, CORS would add only `Vary: Origin`, which is for caches.
        if self._is_running and not (exchange.head.has_origin and self.settings.allowed_origins):
            return serve_http(self.service, exchange)
        return self(exchange.head.scope, exchange.receive, exchange.send)

    @asynccontextmanager
    async def lifespan(self, _app: object = None) -> AsyncIterator[None]:
        """Runs the gateway within a host's server, whose start does not wait for older gateways to stop."""
        async with self.starting() as start:
            await self.until_delayed(start, Delay.OLDER_GATEWAY)
            if start.done():
                start.result()
            start.add_done_callback(self._note_failure)
            with _before_the_server_stops(self.end_streams):
                yield

    @asynccontextmanager
    async def starting(self, address: Address | None = None) -> AsyncIterator[asyncio.Task[None]]:
        """Like `running`, but yields at once, with the task that starts the gateway."""
        async with AsyncExitStack() as stack:
            start = asyncio.create_task(stack.enter_async_context(self.running(address)))
            try:
                yield start
            finally:
                await cancel([start])

    async def until_delayed(self, start: asyncio.Task[None], *delays: Delay) -> None:
        """Returns once `start` is over, or has met one of `delays`."""
        start.add_done_callback(lambda _: self._new_delay.set())
        while not (start.done() or self._delay in delays):
            await self._new_delay.wait()
            self._new_delay.clear()

    def end_streams(self) -> None:
        """Ends streams and waiting calls, and takes no more, so that a server can stop."""
        if self._is_running:
            self.service.end_streams()

    @asynccontextmanager
    async def running(self, address: Address | None = None) -> AsyncIterator[None]:
        """`address` is where this host reaches the server, and so where the tunnel `gateway` leads."""
        settings = self.settings
        async with AsyncExitStack() as stack:
            stack.callback(self._note_delay, None)
            # Before the database is opened, so that a proxy which cannot be used changes nothing.
            source = await _recipient_source(stack, settings.recipients)
            jwts = await _jwt_verifier(stack, settings)
            store = await stack.enter_async_context(
                open_store(
                    settings.database,
                    settings.limits,
                    connections=settings.database_connections,
                    on_delay=self._note_delay,
                )
            )
            fleet = Fleet(store, _directory(store, source, settings.recipients), settings.policy, address)
            if settings.first_token_file:
                await through_outages(partial(install_first_token, fleet.tokens, settings.first_token_file))
            await through_outages(partial(self.pool_file.declare, fleet))
            engine = Engine(fleet)
            election = await stack.enter_async_context(jobs.running(fleet, partial(deliver, fleet, engine)))
            authenticator = Authenticator(fleet, jwts)
            self.service = Service(
                fleet, engine, Metrics(fleet, election), authenticator, settings.allowed_origins
            )
            stack.push_async_callback(self.service.close)
            self.service.background.start(
                every(RECHECK_SECONDS, "Checking tokens in use", authenticator.recheck)
            )
            self.service.background.start(self.pool_file.keep_reloading(fleet))
            self._is_running = True
            try:
                yield
            finally:
                self._is_running = False

    def _note_delay(self, delay: Delay | None) -> None:
        self._delay = delay
        self._new_delay.set()

    def _note_failure(self, start: asyncio.Task[None]) -> None:
        if not start.cancelled() and (error := start.exception()):
            self._has_failed = True
            traceback = None if isinstance(error, SetupError) else error
            log.error("Muster could not start: %s", error, exc_info=traceback)

    async def _answer_before_start(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._has_failed:
            await unavailable.refuse(_FAILED, scope, receive, send)
        elif self._delay:
            await unavailable.delayed(self._delay, _path(scope), scope, receive, send)
        else:
            await unavailable.not_running(scope, receive, send)

    def _route(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        # Nearly every request is for this path, so it does not pay for a router.
        if _path(scope) in ("/graphql", "/graphql/") and not pages.wants_graphiql(scope):
            if scope["type"] == "http":
                return serve_http(self.service, HttpExchange(RequestHead(scope), receive, send))
            return serve_websocket(self.service, scope, receive, send)
        return self._routes(scope, receive, send)

    async def _readiness(self, _request: Request) -> Response:
        return await probes.readiness(self.service)

    async def _metrics(self, request: Request) -> Response:
        return await probes.metrics(self.service, request, is_public=self.settings.public_metrics)


@contextmanager
def _before_the_server_stops(prepare: Callable[[], None]) -> Iterator[None]:
    """ASGI tells of a stop only once every response has ended. The server's signals tell of it sooner."""
    loop = asyncio.get_running_loop()

    def handle(previous: Callable[..., object], number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(prepare)
        previous(number, frame)

    with ExitStack() as restoring:
        for number in (signal.SIGTERM, signal.SIGINT):
            previous = signal.getsignal(number)
            if callable(previous) and threading.current_thread() is threading.main_thread():
                signal.signal(number, partial(handle, previous))
                restoring.callback(signal.signal, number, previous)
        yield


def _path(scope: Scope) -> str:
    path: str = scope.get("path", "")
    return path.removeprefix(scope.get("root_path", ""))


def _with_cors(app: ASGIApp, settings: Settings) -> ASGIApp:
    if not settings.allowed_origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=settings.allowed_origins,
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
        expose_headers=["Retry-After"],
    )


async def _without_the_slash(request: Request) -> Response:
    name = request.url.path.split("/")[-2]
    return RedirectResponse(f"../{name}?{request.url.query}".removesuffix("?"))


async def _client_for(stack: AsyncExitStack, setting: str, url: str) -> httpx.AsyncClient:
    try:
        return await stack.enter_async_context(routes.Route(httpx.URL(url)).new_client())
    except SetupError as error:
        raise SetupError(f"gateway.{setting} cannot be called. {error}") from None


async def _jwt_verifier(stack: AsyncExitStack, settings: Settings) -> JwtVerifier | None:
    if settings.jwt is None:
        return None
    client = await _client_for(stack, "jwt.jwks_url", str(settings.jwt.jwks_url))
    return JwtVerifier(settings.jwt, client, settings.limits)


async def _recipient_source(stack: AsyncExitStack, settings: RecipientSettings) -> RecipientSource | None:
    if settings.url:
        url, token = str(settings.url), settings.token.get_secret_value() if settings.token else None
        return HttpSource(await _client_for(stack, "recipients.url", url), url, token)
    if not settings.source:
        return None
    try:
        source: RecipientSource = load_factory(settings.source)()
    except SetupError as error:
        raise SetupError(f"gateway.recipients.source: {error}.") from error
    return source


def _directory(store: Store, source: RecipientSource | None, settings: RecipientSettings) -> Directory:
    return Directory(store) if source is None else RemoteDirectory(store, source, settings.timeout_ms / 1000)


def create_app(settings: Settings | None = None, config: Path | None = None) -> Gateway:
    """Muster as an ASGI application. A host that mounts it must run its `lifespan`, which opens the database.

    `config` is the settings file. It gives the pools and, unless `settings` are given, the rest.
    """
    return Gateway(settings or Settings.load(config), config)
