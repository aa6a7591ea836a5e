"""Crossing to the background loop."""

import asyncio

from muster.client.background import Job
from tests.support.waiting import eventually


async def test_a_job_that_is_cancelled_at_once_still_cleans_up():
    cleaned = []

    async def serve():
        try:
            await asyncio.Event().wait()
        finally:
            cleaned.append("signed off")

    job = Job(asyncio.get_running_loop(), serve())
    job.cancel()

    await eventually(job.outcome.done)
    assert cleaned == ["signed off"]
