"""One measurement of the row `jobs` through `muster.client`, be it today's or the last release's."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from phases import Job, Queue, measure, times_done

from muster.client import Run, connect

WORKER = "jobs"
CAPABILITY = "no-op"
DRAIN_SECONDS = 60

_STATES = (
    "query ($since: DateTime) { taskStats(filter: {submittedAfter: $since}) { states { state count } } }"
)


@asynccontextmanager
async def open_queue(job: Job) -> AsyncIterator[Queue]:
    since = datetime.now(UTC).isoformat()
    async with connect(f"http://127.0.0.1:{job['port']}/graphql", job["token"]) as muster:
        await muster.workers.register(WORKER, capabilities=[CAPABILITY], max_concurrent=job["clients"])

        async def drain(count: int) -> None:
            all_called = asyncio.Event()

            async def nothing(run: Run) -> None:
                times_done[run.body] += 1
                if len(times_done) == count:
                    all_called.set()

            # This is `serve` beside a block. Leaving the block waits for the last settlements.
            async with muster.workers.serving(WORKER, nothing, drain=DRAIN_SECONDS):
                await all_called.wait()

        async def is_finished() -> bool:
            states = (await muster.execute(_STATES, {"since": since}))["taskStats"]["states"]
            return [each["state"] for each in states if each["count"]] == ["COMPLETED"]

        yield Queue(lambda number: muster.tasks.submit(number, capabilities=[CAPABILITY]), drain, is_finished)


if __name__ == "__main__":
    measure(open_queue)
