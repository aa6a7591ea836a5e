"""A worker with four slots, whose process is killed by the task "poison"."""

import asyncio
import os
import signal

from muster.client import connect


async def work(run):
    # Every run outlasts the start of those that are taken with it, so a crash catches them all.
    await asyncio.sleep(0.5 if run.body == "poison" else 1.5)
    if run.body == "poison":
        os.kill(os.getpid(), signal.SIGKILL)
    return run.body


async def main():
    async with connect() as muster:
        await muster.workers.serve("builder", work, concurrency=4, ttl=3)


asyncio.run(main())
