"""Leader election: one gateway at a time runs the background jobs for all.

The leader holds a row in the table `duties`, and each of its writes checks that row's fencing token.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import field
from datetime import timedelta
from functools import partial
from typing import NoReturn, TypeVar

from ulid import ULID

from muster.fleet.background.lookahead import AHEAD_SECONDS
from muster.fleet.background.loops import Background, every, surviving
from muster.fleet.background.sweeps import Sweep, SweepCommand
from muster.model.errors import ErrorCode, refusal
from muster.model.records import record
from muster.model.uptime import Uptime
from muster.store.queries import duties
from muster.store.store import Store
from muster.store.transaction import Transaction
from muster.store.writer import Command, Commit, Needs

log = logging.getLogger(__name__)

T = TypeVar("T")

TERM = timedelta(seconds=3)
_RENEW_SECONDS = 0.75
# Fewer than PostgreSQL's write connections, so a caller's write waits behind few of a job's.
TENANTS_AT_ONCE = 3
_BUSY_TENANT_SECONDS = 1


class _StoredFence:
    """Read once for a commit, so that its commands can share their statements."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._fence: int | None = None

    async def read(self) -> int:
        if self._fence is None:
            self._fence = await duties.fence(self._tx)
        return self._fence


@record
class Leader:
    """The right to do background work, for as long as `fence` is the current one."""

    store: Store
    fence: int
    uptime: Uptime = field(default_factory=Uptime)
    """Starts afresh with each leader, since a new election may follow an outage."""
    _sweeps: dict[str, dict[str, Sweep]] = field(default_factory=dict)
    """By name, and then by tenant."""

    async def write(self, tenant: str, command: Command[T], needs: Needs = ()) -> T:
        async def fenced(tx: Transaction) -> T:
            if await tx.working_copy(_StoredFence).read() != self.fence:
                raise refusal(ErrorCode.ENDED, "Another gateway has become the leader.")
            return await command(tx)

        return (await self.store.writer.submit(tenant, fenced, needs=needs)).value

    async def write_or_defer(self, tenant: str, command: Command[T]) -> T | None:
        """If the tenant's write queue is long, waits one second, leaves the write queued and returns None.

        Other tenants are waiting for the job. The write keeps its place, or it might overtake a renewal.
        """
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._timeout_for(tenant)):
                return await self.write(tenant, command)
        return None

    async def for_each(
        self,
        tenants: Iterable[str],
        work: Callable[["Leader", str], Awaitable[object]],
        at_once: int = TENANTS_AT_ONCE,
    ) -> None:
        """Runs `work` for a few tenants at a time. One tenant's failure does not stop the rest."""
        waiting = iter(tenants)

        async def consume() -> None:
            for tenant in waiting:
                with surviving(f"Background work for tenant {tenant!r}"):
                    await work(self, tenant)

        await asyncio.gather(*(consume() for _ in range(at_once)))

    async def sweep(self, name: str, tenants: Iterable[str], command: SweepCommand, per_commit: int) -> bool:
        """One commit for each tenant that has rows due. Says whether there may be more."""
        begun = self._sweeps.get(name, {})
        sweeps = self._sweeps[name] = {
            tenant: begun.get(tenant) or Sweep(f"{name} in tenant {tenant!r}", per_commit, self.store.clock)
            for tenant in tenants
        }
        has_more = []

        async def advance(leader: Leader, tenant: str) -> None:
            has_more.append(await leader.advance(tenant, sweeps[tenant], command))

        await self.for_each(sweeps, advance)
        return any(has_more)

    async def advance(self, tenant: str, sweep: Sweep, command: SweepCommand) -> bool:
        """Like `write_or_defer`, for one commit of a sweep."""
        return await sweep.advance(partial(self.write, tenant), command, self._timeout_for(tenant))

    def _timeout_for(self, tenant: str) -> float | None:
        return _BUSY_TENANT_SECONDS if self.store.writer.is_busy_with(tenant) else None


@record
class Job:
    name: str
    work: Callable[[Leader], Awaitable[bool | None]]
    """Does one round, and returns True to have another at once."""
    rest_seconds: float
    alarm: asyncio.Event | None = None
    """If given, the job sleeps until this is set, and then stays awake for `AHEAD_SECONDS`."""

    async def repeat(self, leader: Leader) -> NoReturn:
        loop = asyncio.get_running_loop()
        awake_until = 0.0
        while True:
            if self.alarm and loop.time() > awake_until:
                await self.alarm.wait()
                self.alarm.clear()
                awake_until = loop.time() + AHEAD_SECONDS
            with surviving(self.name):
                while await self.work(leader):
                    pass
            await asyncio.sleep(self.rest_seconds)


class Election:
    """Competes with the other gateways to be the leader, and runs the jobs while this one is."""

    def __init__(self, store: Store, jobs: Sequence[Job]) -> None:
        self._store = store
        self._jobs = jobs
        self._holder = str(ULID())
        self._background = Background()
        self._uptime = Uptime()
        self.fence: int | None = None
        store.writer.observers.append(self._committed)

    async def run(self) -> NoReturn:
        try:
            await every(_RENEW_SECONDS, "Leader election", self._campaign)
        finally:
            await self._background.close()

    async def resign(self) -> None:
        with surviving("Resigning as the leader"):
            await duties.give_up(self._store, self._holder)

    def _committed(self, _commit: Commit) -> None:
        # A commit that had nothing to write succeeds on a full disk too.
        if not self._store.database.has_just_failed_a_write:
            self._uptime.note_write(self._store.clock.now())

    async def _campaign(self) -> None:
        await self._store.clock.synchronise()
        fence = await duties.hold(self._store, self._holder, TERM)
        if fence != self.fence:
            await self._change_leader(fence)
        self._uptime.note_write(self._store.clock.now())

    async def _change_leader(self, fence: int | None) -> None:
        await self._background.close()
        self.fence, self._uptime = fence, Uptime()
        log.info("The background duties are with %s gateway", "this" if fence else "another")
        if fence:
            leader = Leader(self._store, fence, self._uptime)
            for job in self._jobs:
                self._background.start(job.repeat(leader))
