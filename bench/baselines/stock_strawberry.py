"""Strawberry as it comes, on uvicorn and SQLAlchemy, with a transaction per request."""

import asyncio
import base64
import os
from collections.abc import AsyncGenerator
from enum import Enum
from typing import Any, NewType

import sqlalchemy as sa
import strawberry
import uvicorn
import uvloop
from sqlalchemy.ext.asyncio import create_async_engine
from strawberry.asgi import GraphQL
from strawberry.extensions import ParserCache, ValidationCache
from strawberry.schema.config import StrawberryConfig

from muster.store.tables import workers

BATCH_SIZE = 200

engine = create_async_engine(
    sa.make_url(os.environ["DATABASE_URL"]).set(drivername="postgresql+asyncpg"), pool_size=16, max_overflow=0
)
changes = sa.Table(
    "readiness_changes",
    sa.MetaData(),
    sa.Column("id", sa.BigInteger, primary_key=True),
    sa.Column("worker_id", sa.Text, nullable=False),
    sa.Column("ready", sa.Boolean, nullable=False),
    sa.Column("reason", sa.Text),
)

COLUMNS = (
    *workers.c["id", "kind", "display_name", "status", "record_version"],
    *workers.c["ready", "readiness_reason", "fence", "max_concurrent"],
    (workers.c.recipient_load + workers.c.open_claims).label("current"),
    workers.c.definition.is_(None).label("unpinned"),
)
IN_TENANT = workers.c.tenant == "default"
IS_WORKER = IN_TENANT & (workers.c.id == sa.bindparam("worker"))
SELECT_ONE = sa.select(*COLUMNS).where(IS_WORKER)
SELECT_PAGE = (
    sa.select(*COLUMNS)
    .where(IN_TENANT, workers.c.id > sa.bindparam("after"))
    .order_by(workers.c.id)
    .limit(sa.bindparam("limit"))
)


def report_statement() -> sa.Select[Any]:
    """The fenced update and its change in one round trip, as the Node servers have it."""
    previous = (
        sa.select(*workers.c["id", "ready", "readiness_reason"]).where(IS_WORKER).with_for_update().cte()
    )
    changed = (previous.c.ready != workers.c.ready) | previous.c.readiness_reason.is_distinct_from(
        workers.c.readiness_reason
    )
    updated = (
        workers.update()
        .where(IN_TENANT, workers.c.id == previous.c.id, workers.c.fence < sa.bindparam("new_fence"))
        .values(
            fence=sa.bindparam("new_fence"),
            ready=sa.bindparam("new_ready"),
            readiness_reason=sa.bindparam("new_reason"),
            heard_at=sa.func.now(),
        )
        .returning(*COLUMNS, changed.label("changed"))
        .cte()
    )
    change = sa.select(*updated.c["id", "ready", "readiness_reason"]).where(updated.c.changed)
    logged = (
        changes.insert().from_select(["worker_id", "ready", "reason"], change).returning(changes.c.id).cte()
    )
    return sa.select(updated, sa.select(logged.c.id).scalar_subquery().label("change_id"))


APPLY_REPORT = report_statement()

BigInt = NewType("BigInt", int)


@strawberry.enum
class WorkerKind(Enum):
    HUMAN = "HUMAN"
    GROUP = "GROUP"
    QUEUE = "QUEUE"
    AI_AGENT = "AI_AGENT"
    SERVICE_ACCOUNT = "SERVICE_ACCOUNT"
    EXTERNAL_WORK_SYSTEM = "EXTERNAL_WORK_SYSTEM"


@strawberry.enum
class WorkerStatus(Enum):
    ACTIVE = "ACTIVE"
    PAUSED = "PAUSED"
    DISABLED = "DISABLED"


@strawberry.enum
class RefusalReason(Enum):
    DISABLED = "DISABLED"
    PAUSED = "PAUSED"
    UNPINNED_DEFINITION = "UNPINNED_DEFINITION"
    NOT_READY = "NOT_READY"
    AT_CAPACITY = "AT_CAPACITY"


@strawberry.enum
class ErrorCode(Enum):
    PERMISSION_DENIED = "PERMISSION_DENIED"
    STALE_FENCE = "STALE_FENCE"


@strawberry.type
class Readiness:
    ready: bool
    reason: str | None
    fence: BigInt | None


@strawberry.type
class Concurrency:
    max_concurrent: int | None
    current: int


@strawberry.type
class Eligibility:
    can_bid: bool
    reason: RefusalReason | None
    blockers: list[RefusalReason]


@strawberry.type
class Worker:
    id: strawberry.ID
    kind: WorkerKind
    display_name: str | None
    status: WorkerStatus
    record_version: int
    readiness: Readiness
    concurrency: Concurrency
    eligibility: Eligibility


@strawberry.type
class PageInfo:
    has_next_page: bool
    end_cursor: str | None


@strawberry.type
class WorkerConnection:
    nodes: list[Worker]
    page_info: PageInfo


@strawberry.type
class Error:
    code: ErrorCode


@strawberry.type
class WorkerPayload:
    worker: Worker | None = None
    error: Error | None = None


@strawberry.type
class ReadinessChanged:
    cursor: strawberry.Private[str]
    worker_id: strawberry.ID
    readiness: Readiness
    eligibility: Eligibility


@strawberry.type
class ReadinessBatch:
    cursor: str
    changes: list[ReadinessChanged]


@strawberry.input
class ReportWorkerReadinessInput:
    id: strawberry.ID
    fence: BigInt
    ready: bool
    reason: str | None = None


@strawberry.input
class ReadinessFilter:
    worker_ids: list[strawberry.ID] | None = None


def to_worker(row: sa.Row[Any]) -> Worker:
    kind, status = WorkerKind(row.kind), WorkerStatus(row.status)
    blockers = [] if status is WorkerStatus.ACTIVE else [RefusalReason(status.value)]
    if kind is WorkerKind.AI_AGENT and row.unpinned:
        blockers.append(RefusalReason.UNPINNED_DEFINITION)
    if not row.ready:
        blockers.append(RefusalReason.NOT_READY)
    if row.max_concurrent is not None and row.current >= row.max_concurrent:
        blockers.append(RefusalReason.AT_CAPACITY)
    return Worker(
        id=row.id,
        kind=kind,
        display_name=row.display_name,
        status=status,
        record_version=row.record_version,
        readiness=Readiness(ready=row.ready, reason=row.readiness_reason, fence=row.fence),
        concurrency=Concurrency(max_concurrent=row.max_concurrent, current=row.current),
        eligibility=Eligibility(can_bid=not blockers, reason=next(iter(blockers), None), blockers=blockers),
    )


class Feed:
    def __init__(self) -> None:
        self._head = "0"
        self._subscribers: dict[asyncio.Queue[ReadinessChanged], set[strawberry.ID] | None] = {}

    def publish(self, cursor: str, worker: Worker) -> None:
        self._head = cursor
        change = ReadinessChanged(
            cursor=cursor, worker_id=worker.id, readiness=worker.readiness, eligibility=worker.eligibility
        )
        for pending, worker_ids in self._subscribers.items():
            if worker_ids is None or worker.id in worker_ids:
                pending.put_nowait(change)

    async def batches(self, worker_ids: list[strawberry.ID] | None) -> AsyncGenerator[ReadinessBatch, None]:
        pending: asyncio.Queue[ReadinessChanged] = asyncio.Queue()
        self._subscribers[pending] = None if worker_ids is None else set(worker_ids)
        try:
            yield ReadinessBatch(cursor=self._head, changes=[])
            while True:
                batch = [await pending.get()]
                batch += [pending.get_nowait() for _ in range(min(pending.qsize(), BATCH_SIZE - 1))]
                yield ReadinessBatch(cursor=batch[-1].cursor, changes=batch)
        finally:
            del self._subscribers[pending]


feed = Feed()


@strawberry.type
class Query:
    @strawberry.field
    async def worker(self, id: strawberry.ID) -> Worker | None:
        async with engine.begin() as connection:
            row = (await connection.execute(SELECT_ONE, {"worker": id})).first()
        return to_worker(row) if row else None

    @strawberry.field
    async def workers(self, first: int = 50, after: str | None = None) -> WorkerConnection:
        start = base64.urlsafe_b64decode(after or "").decode().removeprefix("id:")
        async with engine.begin() as connection:
            rows = (await connection.execute(SELECT_PAGE, {"after": start, "limit": first + 1})).all()
        nodes = [to_worker(row) for row in rows[:first]]
        end = base64.urlsafe_b64encode(f"id:{nodes[-1].id}".encode()).decode() if nodes else None
        return WorkerConnection(
            nodes=nodes, page_info=PageInfo(has_next_page=len(rows) > first, end_cursor=end)
        )


@strawberry.type
class Mutation:
    @strawberry.mutation
    async def report_worker_readiness(self, input: ReportWorkerReadinessInput) -> WorkerPayload:
        report = {"new_fence": input.fence, "new_ready": input.ready, "new_reason": input.reason}
        async with engine.begin() as connection:
            row = (await connection.execute(APPLY_REPORT, {"worker": input.id, **report})).first()
            if row is None:
                exists = (await connection.execute(SELECT_ONE, {"worker": input.id})).first()
                return WorkerPayload(
                    error=Error(code=ErrorCode.STALE_FENCE if exists else ErrorCode.PERMISSION_DENIED)
                )
        worker = to_worker(row)
        if row.change_id:
            feed.publish(str(row.change_id), worker)
        return WorkerPayload(worker=worker)


@strawberry.type
class Subscription:
    @strawberry.subscription
    async def readiness_changes(
        self, filter: ReadinessFilter | None = None
    ) -> AsyncGenerator[ReadinessBatch, None]:
        return feed.batches(filter.worker_ids if filter else None)


async def serve() -> None:
    async with engine.begin() as connection:
        await connection.run_sync(changes.create, checkfirst=True)
    big_int = strawberry.scalar(name="BigInt", serialize=str, parse_value=int)
    schema = strawberry.Schema(
        Query,
        Mutation,
        Subscription,
        extensions=[ParserCache, ValidationCache],
        config=StrawberryConfig(scalar_map={BigInt: big_int}),
    )
    config = uvicorn.Config(
        GraphQL(schema),
        host="127.0.0.1",
        port=int(os.environ["PORT"]),
        lifespan="off",
        log_level="warning",
        timeout_keep_alive=75,
        ws_per_message_deflate=False,
    )
    await uvicorn.Server(config).serve()


if __name__ == "__main__":
    uvloop.run(serve())
