"""One measurement of the row `jobs` on pgqueuer. Its tables keep their default durability: all are logged."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg
import pgqueuer
from pgqueuer.types import QueueExecutionMode
from phases import Job, Queue, measure, times_done


async def nothing(job: pgqueuer.Job) -> None:
    times_done[int(job.payload)] += 1


async def drain(pool: asyncpg.Pool, slots: int) -> None:
    # On a pool, it records ends while it fetches the next batch.
    manager = pgqueuer.QueueManager(pgqueuer.Queries(pgqueuer.AsyncpgPoolDriver(pool)))
    manager.entrypoint("nothing")(nothing)
    await manager.run(
        mode=QueueExecutionMode.drain,  # It returns when the queue is empty and every end is recorded.
        max_concurrent_tasks=slots,  # It starts every job that it fetches, so only this bounds them.
        batch_size=slots // 2,  # The most that it allows beside that bound.
    )


async def keep_session(_: asyncpg.Connection) -> None:
    """By default, asyncpg's pool spends a round trip on resetting a connection after each use."""


@asynccontextmanager
async def open_queue(job: Job) -> AsyncIterator[Queue]:
    size = job["clients"] + 1  # One for each producer, and one that listens.
    async with asyncpg.create_pool(job["database"], min_size=size, max_size=size, reset=keep_session) as pool:
        queries = pgqueuer.Queries(pgqueuer.AsyncpgPoolDriver(pool))
        await queries.install()

        async def is_finished() -> bool:
            # It deletes a job that has ended, and logs how.
            failed = "SELECT FROM pgqueuer_log WHERE status NOT IN ('queued', 'picked', 'successful')"
            return not await pool.fetch("SELECT FROM pgqueuer") and not await pool.fetch(failed)

        yield Queue(
            lambda number: queries.enqueue("nothing", b"%d" % number),
            lambda _: drain(pool, job["clients"]),
            is_finished,
        )


if __name__ == "__main__":
    measure(open_queue)
