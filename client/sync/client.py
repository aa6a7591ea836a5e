"""`connect_sync`, and the `SyncClient` that it gives."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from anyio.from_thread import start_blocking_portal

from muster.client.background import Blocker
from muster.client.client import Client, new_client
from muster.client.credentials import TokenSource
from muster.client.functions.invoker import Function
from muster.client.sync.resources import (
    SyncDelegations,
    SyncSchedules,
    SyncTasks,
    SyncThrottles,
    SyncWebhooks,
)
from muster.client.sync.wrappers import Wrapper, blocking, iterating, same
from muster.client.transport import PATIENCE
from muster.client.workers import Workers


class SyncWorkers(Wrapper[Workers]):
    register = blocking(Workers.register, same)
    publish = blocking(Workers.publish, same)
    apply = blocking(Workers.apply, same)
    get = blocking(Workers.get, same)
    list = iterating(Workers.list, same)
    impact = blocking(Workers.impact, same)
    report = blocking(Workers.report, same)

    def serve(
        self,
        worker_id: str,
        function: Function,
        *,
        concurrency: int | None = None,
        ttl: int = 60,
        drain: float = 0,
    ) -> None:
        """Calls `function` for each of the worker's runs, until SIGTERM or Ctrl-C. See `Workers.serve`."""
        asyncio.run(self._wrapped.serve(worker_id, function, concurrency=concurrency, ttl=ttl, drain=drain))

    @contextmanager
    def serving(
        self,
        worker_id: str,
        function: Function,
        *,
        concurrency: int | None = None,
        ttl: int = 60,
        drain: float = 0,
    ) -> Iterator[None]:
        """Like `serve`, but only while a `with` block runs. It handles no signals."""
        serving = self._wrapped.serving(worker_id, function, concurrency=concurrency, ttl=ttl, drain=drain)
        with start_blocking_portal() as portal, portal.wrap_async_context_manager(serving):
            yield


class SyncClient(Wrapper[Client]):
    """The blocking client. It has no claims or leases, since their blocks must be cancellable."""

    def __init__(self, wrapped: Client) -> None:
        super().__init__(wrapped, block := Blocker())
        self.run_id = wrapped.run_id
        self.workers = SyncWorkers(wrapped.workers, block)
        self.tasks = SyncTasks(wrapped.tasks, block)
        self.throttles = SyncThrottles(wrapped.throttles, block)
        self.schedules = SyncSchedules(wrapped.schedules, block)
        self.webhooks = SyncWebhooks(wrapped.webhooks, block)
        self.delegations = SyncDelegations(wrapped.delegations, block)

    execute = blocking(Client.execute, same)
    mutate = blocking(Client.mutate, same)
    nodes = iterating(Client.nodes, same)
    usage = blocking(Client.usage, same)
    live = iterating(Client.live, same)
    follow = iterating(Client.follow, same)

    def close(self) -> None:
        self._block(self._wrapped.transport.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect_sync(
    url: str | None = None, token: TokenSource | None = None, *, patience: float = PATIENCE
) -> SyncClient:
    """Like `connect`, for blocking code. Threads may share the client, and it may be made before a fork."""
    return SyncClient(new_client(url, "`url`", token, patience, loop=None))
