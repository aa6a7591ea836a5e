"""`connect`, and the `Client` that it gives."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from datetime import datetime

import httpx

from muster.client import streams, tracing
from muster.client.claims import Claims
from muster.client.connection import Connection
from muster.client.credentials import Credentials, TokenSource, find_credentials, variable
from muster.client.delegations import Delegations
from muster.client.inputs import Json, Parent
from muster.client.leases import Leases
from muster.client.schedules import Schedules
from muster.client.tasks import Tasks
from muster.client.throttles import Throttles
from muster.client.transport import DEFAULT_URL, PATIENCE, TOKEN_REMEDY, Transport, url_remedy
from muster.client.usage import UsageReport, read_usage
from muster.client.webhooks import Webhooks
from muster.client.workers import Workers
from muster.model.errors import SetupError
from muster.outbound.routes import Route


class Client(Connection):
    """Calls one gateway with one token. `connect` makes it."""

    def __init__(self, transport: Transport, credentials: Credentials, run_id: str | None = None) -> None:
        super().__init__(transport, credentials, transport.patience)
        self.run_id = run_id
        """The run whose token this is, if any. What the client submits and starts is then its child."""
        parent = Parent(run_id, tracing.from_environment())
        self.workers = Workers(self)
        self.tasks = Tasks(self, parent)
        self.throttles = Throttles(self)
        self.schedules = Schedules(self, self.tasks)
        self.webhooks = Webhooks(self)
        self.delegations = Delegations(self, parent)
        self.claims = Claims(self)
        self.leases = Leases(self)

    async def usage(
        self,
        since: datetime,
        before: datetime | None = None,
        *,
        group_by: Iterable[str] = (),
        label_keys: Iterable[str] = (),
    ) -> UsageReport:
        """Totals the runs that ended from `since` until just before `before`, which is now by default.

        `group_by` takes DAY, WORKER, DEFINITION, SETTLEMENT_ACCOUNT and POOL.
        """
        return UsageReport.decode(await read_usage(self, since, before, group_by, label_keys))

    def live(self, document: str, variables: Json | None = None) -> AsyncGenerator[Json]:
        """Yields each new answer of a `subscription { live { ... } }`, through any outage."""
        return streams.live(self, document, variables or {})

    def follow(self, document: str, variables: Json | None = None) -> AsyncGenerator[Json]:
        """Yields each batch of a stream that takes `$after` and selects `cursor`, with no gap or repeat."""
        return streams.follow(self, document, variables or {})


def connect(
    url: str | None = None, token: TokenSource | None = None, *, patience: float = PATIENCE
) -> AbstractAsyncContextManager[Client]:
    """Yields a client of the gateway at `url`, or MUSTER_URL.

    It calls with `token`, MUSTER_TOKEN, the token in MUSTER_TOKEN_FILE, or MUSTER_RUN_TOKEN. A function or a
    file is read again whenever its token is refused. Calls are retried through `patience` seconds of outage.

    Each attempt times out after 10 seconds, and at most 32 are in flight. After a 429 or 503 with
    `Retry-After`, a call or stream waits that long, up to 5 minutes. A call whose patience would end first
    raises `Outage` at once. One that renews or ends a claim, lease or run waits a third of its TTL at most.
    """
    return open_client(url, "`url`", token, patience)


@asynccontextmanager
async def open_client(
    url: str | None, source: str, token: TokenSource | None = None, patience: float = PATIENCE
) -> AsyncIterator[Client]:
    """`source` says in error messages where `url` came from, such as `--url`."""
    client = new_client(url, source, token, patience, asyncio.get_running_loop())
    async with aclosing(client.transport):
        yield client


def new_client(
    url: str | None,
    source: str,
    token: TokenSource | None,
    patience: float,
    loop: asyncio.AbstractEventLoop | None,
) -> Client:
    if url is None:
        url, source = variable("MUSTER_URL") or DEFAULT_URL, "MUSTER_URL"
    endpoint = _endpoint(url, source)
    return Client(Transport(str(endpoint), source, Route(endpoint), patience, loop), *find_credentials(token))


def _endpoint(text: str, source: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise SetupError(f"{source} is not a URL ({error}). {url_remedy(source)}") from None
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) <= 65_535:
        raise SetupError(f"{source} is not an http:// or https:// address. {url_remedy(source)}")
    if url.userinfo:
        raise SetupError(f"{source} may not hold a user or password. {TOKEN_REMEDY}")
    return url
