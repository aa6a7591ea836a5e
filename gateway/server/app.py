"""The ASGI application: its routes, and the life of all that stands behind them."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import httpx
from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from muster.fleet import chores
from muster.fleet.background.loops import every, through_outages
from muster.fleet.fleet import Fleet
from muster.gateway.auth.authenticator import RECHECK_SECONDS, Authenticator
from muster.gateway.auth.first_token import install_first_token
from muster.gateway.auth.jwts import JwtVerifier
from muster.gateway.dashboard import pages
from muster.gateway.metrics import Metrics
from muster.gateway.server import embedding, probes
from muster.gateway.server.pool_file import PoolFile
from muster.gateway.settings.gateway import RecipientSettings, Settings
from muster.gateway.transport.http import serve_http
from muster.gateway.transport.service import Service
from muster.gateway.transport.websocket import serve_websocket
from muster.model.errors import SetupError
from muster.model.tunnels import Address
from muster.outbound import routes
from muster.store.store import Store, open_store
from muster.subjects.directory import Directory, RemoteDirectory
from muster.subjects.plugins import load_factory
from muster.subjects.sources import HttpSource, RecipientSource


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
        # Its redirects name a scheme and a host, and behind a proxy those are not ours to know.
        self._routes.router.redirect_slashes = False
        self._is_running = False
        self._entry: ASGIApp = self._route
        if settings.allowed_origins:
            self._entry = CORSMiddleware(
                self._route,
                allow_origins=settings.allowed_origins,
                allow_methods=["GET", "POST"],
                allow_headers=["*"],
                expose_headers=["Retry-After"],
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        serve = self._entry if self._is_running or scope["type"] == "lifespan" else embedding.not_running
        await serve(scope, receive, send)

    @asynccontextmanager
    async def lifespan(self, _app: object = None) -> AsyncIterator[None]:
        """Runs the gateway within a server that is not its own."""
        async with self.running():
            with embedding.before_the_server_stops(self.end_streams):
                yield

    def end_streams(self) -> None:
        """Ends streams and waiting calls, and takes no more, so that a server can stop."""
        if self._is_running:
            self.service.end_streams()

    @asynccontextmanager
    async def running(self, address: Address | None = None) -> AsyncIterator[None]:
        """`address` is where this host reaches the server, and so where the tunnel `gateway` leads."""
        settings = self.settings
        async with AsyncExitStack() as stack:
            # Before the database is opened, so that a proxy which cannot be used changes nothing.
            source = await _recipient_source(stack, settings.recipients)
            jwts = await _jwt_verifier(stack, settings)
            store = await stack.enter_async_context(
                open_store(settings.database, settings.limits, connections=settings.database_connections)
            )
            fleet = Fleet(store, _directory(store, source, settings.recipients), settings.policy, address)
            if settings.first_token_file:
                await through_outages(partial(install_first_token, fleet.tokens, settings.first_token_file))
            await through_outages(partial(self.pool_file.declare, fleet))
            duties = await stack.enter_async_context(chores.running(fleet))
            authenticator = Authenticator(fleet, jwts)
            self.service = Service(fleet, Metrics(fleet, duties), authenticator, settings.allowed_origins)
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

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Nearly every request is for this path, so it does not pay for a router.
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if path in ("/graphql", "/graphql/") and not pages.wants_graphiql(scope):
            serve = serve_http if scope["type"] == "http" else serve_websocket
            await serve(self.service, scope, receive, send)
        else:
            await self._routes(scope, receive, send)

    async def _readiness(self, _request: Request) -> Response:
        return await probes.readiness(self.service)

    async def _metrics(self, request: Request) -> Response:
        return await probes.metrics(self.service, request, is_public=self.settings.public_metrics)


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
