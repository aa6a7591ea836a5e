"""Group commit: the commands that arrive for a tenant during one commit share the next."""

import asyncio
import logging
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

from muster.model.changes import Change
from muster.model.cursors import Cursor
from muster.model.errors import Fault, FaultCode, RecordedRefusal, Refusal
from muster.model.limits import Limits
from muster.model.records import record
from muster.model.shares import Shares
from muster.store.database.clock import Clock
from muster.store.database.connection import Connection
from muster.store.database.database import Database, Unavailable
from muster.store.reader import Records
from muster.store.transaction import Read, Transaction, read_by_keys

log = logging.getLogger(__name__)

T = TypeVar("T")

Command = Callable[[Transaction], Awaitable[T]]
"""May be run more than once, so it has no effect but on its transaction. Only its last run counts."""
Loader = Callable[[Transaction, list[Any]], Awaitable[object]]
L = TypeVar("L", bound=Loader)
Need = tuple[Records[Any] | Loader, Hashable]
Needs = Sequence[Need]
"""The keys that a command will read, each with its table or loader. A batch's keys are fetched together."""

# A batch holds the tenant's lock (on SQLite, every tenant's), and its first caller waits for its last.
MAX_BATCH = 256
MAX_BATCH_SECONDS = 0.05
_ANSWERS_AT_ONCE = 16


_FIRST_READS: dict[Loader, Callable[[list[Any]], Iterable[Read]]] = {}


def first_reads(reads: Callable[[list[Any]], Iterable[Read]]) -> Callable[[L], L]:
    """Declares what a loader will read for its keys, as far as that can be said before it runs."""

    def declare(loader: L) -> L:
        _FIRST_READS[loader] = reads
        return loader

    return declare


@record
class Committed(Generic[T]):
    value: T
    cursor: Cursor
    """The head of the log straight after the command."""


@record
class Commit:
    tenant: str
    after: Cursor
    changes: Sequence[Change]
    commands: int


_Outcome = Committed[Any] | Exception


@dataclass(slots=True)
class _Submission:
    command: Command[Any]
    actor: str | None
    needs: Needs
    answer: asyncio.Future[Committed[Any]]

    def finish(self, outcome: _Outcome) -> None:
        if self.answer.cancelled():
            return
        if isinstance(outcome, Exception):
            self.answer.set_exception(outcome)
        else:
            self.answer.set_result(outcome)


class Writer:
    """Owns every write transaction, so that a caller who goes away cannot break one."""

    def __init__(self, database: Database, clock: Clock, limits: Limits) -> None:
        self._database = database
        self._clock = clock
        self._limits = limits
        self._queues: dict[str, deque[_Submission]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self.observers: list[Callable[[Commit], None]] = []
        """Told of each commit before its callers are."""
        self._shares = Shares(limits.write_queue)
        self.waiting = 0

    def check_room(self, tenant: str) -> None:
        """For callers' writes. The gateway's own are few, and load must not hold expiry off."""
        if not self._shares.has_room(tenant, 1):
            message = self._limits.describe("write_queue", "The number of waiting writes")
            raise Fault(FaultCode.OVERLOADED, message)

    def is_busy_with(self, tenant: str) -> bool:
        return tenant in self._queues

    def submit(
        self, tenant: str, command: Command[T], actor: str | None = None, needs: Needs = ()
    ) -> asyncio.Future[Committed[T]]:
        """Queues a command. The answer comes once its commit is durable."""
        if tenant not in self._queues:
            self._queues[tenant] = deque()
            task = asyncio.create_task(self._drain(tenant))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        submission = _Submission(command, actor, needs, asyncio.get_running_loop().create_future())
        self._queues[tenant].append(submission)
        self._shares.take(tenant, 1)
        self.waiting += 1
        return submission.answer

    async def close(self) -> None:
        await asyncio.gather(*self._tasks)

    async def _drain(self, tenant: str) -> None:
        queue = self._queues[tenant]
        suspects = 0  # How many at the front of the queue were in a batch that failed. Each is run alone.
        while queue:
            try:
                outcomes = await self._commit(tenant, 1 if suspects else MAX_BATCH)
            except Unavailable as outage:
                # Fail the whole queue, since each later batch would wait out the same failure.
                outcomes = [outage] * len(queue)
            except Exception as error:
                if not suspects and len(queue) > 1:
                    suspects = min(len(queue), MAX_BATCH)
                    continue
                outcomes = [error]
            _answer([(queue.popleft(), outcome) for outcome in outcomes])
            self._shares.give_back(tenant, len(outcomes))
            self.waiting -= len(outcomes)
            suspects = max(suspects - len(outcomes), 0)
        del self._queues[tenant]

    async def _commit(self, tenant: str, most: int) -> list[_Outcome]:
        """Applies up to `most` from the front of the queue, and leaves them there."""

        async def apply(connection: Connection) -> tuple[Transaction, list[_Outcome]]:
            queue = self._queues[tenant]
            early = list(islice(queue, most))
            tx = await Transaction.begin(tenant, connection, self._clock, _reads_for(connection, early))
            # Whatever arrived during the wait for the lock comes along.
            late = list(islice(queue, len(early), most))
            await tx.read(*_reads_for(connection, late))
            outcomes = await _apply(tx, early + late)
            await tx.finish()
            return tx, outcomes

        tx, outcomes = await self._database.write(apply)
        commit = Commit(tenant, tx.began_at, tx.logged, len(outcomes))
        for observer in self.observers:
            try:
                observer(commit)
            except Exception:
                log.exception("An observer of commits failed")
        return outcomes


def _answer(finished: list[tuple[_Submission, _Outcome]]) -> None:
    """Answers a few callers in each turn of the event loop, so that the next commit can start meanwhile."""
    for submission, outcome in finished[:_ANSWERS_AT_ONCE]:
        submission.finish(outcome)
    if rest := finished[_ANSWERS_AT_ONCE:]:
        asyncio.get_running_loop().call_soon(_answer, rest)


def _needs_of(batch: list[_Submission]) -> dict[Records[Any] | Loader, list[Any]]:
    needed: dict[Records[Any] | Loader, list[Any]] = defaultdict(list)
    for submission in batch:
        for source, key in submission.needs:
            needed[source].append(key)
    return needed


def _reads_for(connection: Connection, batch: list[_Submission]) -> list[Read]:
    reads: list[Read] = []
    for source, keys in _needs_of(batch).items() if connection.is_postgres else ():
        if isinstance(source, Records):
            reads.append(read_by_keys(source, keys))
        elif source in _FIRST_READS:
            reads += _FIRST_READS[source](keys)
    return reads


async def _apply(tx: Transaction, batch: list[_Submission]) -> list[_Outcome]:
    for source, keys in _needs_of(batch).items():
        await (tx.get_many(source, keys) if isinstance(source, Records) else source(tx, keys))

    loop = asyncio.get_running_loop()
    deadline = loop.time() + MAX_BATCH_SECONDS
    outcomes: list[_Outcome] = []
    for submission in batch:
        tx.actor, writes = submission.actor, tx.writes
        try:
            outcomes.append(Committed(await submission.command(tx), tx.cursor))
        except Refusal as refusal:
            # Commands refuse before they write. If one has written, roll back as for a fault.
            if tx.writes != writes and not isinstance(refusal, RecordedRefusal):
                raise
            outcomes.append(refusal)
        if loop.time() > deadline:
            break
    return outcomes
