"""One measurement of the row `jobs` on Procrastinate."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import procrastinate
from phases import Job, Queue, measure, times_done
from psycopg_pool import AsyncConnectionPool

# A worker fetches one job at a time, so four that share the slots are twice as fast. Eight add nothing.
WORKERS = 4

# It warns of an app in the main module, which matters only if another module imports it.
logging.getLogger("procrastinate.blueprints").setLevel(logging.ERROR)
app = procrastinate.App(connector=procrastinate.PsycopgConnector())


@app.task(name="nothing")
async def nothing(number: int) -> None:  # A plain function would be sent to a thread.
    times_done[number] += 1


async def drain(slots: int) -> None:
    workers = [
        app.run_worker_async(
            concurrency=slots // WORKERS,
            wait=False,  # It returns when the queue is empty and every end is recorded.
            listen_notify=False,  # Every job is there already.
            delete_jobs="never",  # The default. Deleting them is no faster.
            install_signal_handlers=False,
        )
        for _ in range(WORKERS)
    ]
    await asyncio.gather(*workers)


async def is_finished() -> bool:
    return not await app.connector.execute_query_all_async(
        "SELECT id FROM procrastinate_jobs WHERE status <> 'succeeded'"
    )


@asynccontextmanager
async def open_queue(job: Job) -> AsyncIterator[Queue]:
    pool = AsyncConnectionPool(
        job["database"],
        min_size=job["clients"] + 1,  # What its manual advises for short jobs: the concurrency, plus one.
        kwargs={"autocommit": True},  # Each call is one statement, so BEGIN and COMMIT only add round trips.
        open=False,
    )
    # Its own pool would also spend a round trip on checking a connection before each use.
    async with pool, app.open_async(pool):
        await pool.wait()
        await app.schema_manager.apply_schema_async()
        yield Queue(
            lambda number: nothing.defer_async(number=number), lambda _: drain(job["clients"]), is_finished
        )


if __name__ == "__main__":
    measure(open_queue)
