"""PostgreSQL fails over while a schedule's time comes."""

import asyncio
from contextlib import suppress

import httpx
import pytest

from tests.support.replication import running_pair
from tests.support.schedules import create, times_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

NAMES = [f"s{number}" for number in range(20)]


@pytest.mark.parametrize("firing", ["is copied", "is lost with the primary", "is still to come"])
async def test_a_time_has_one_task_after_a_fail_over(clock, cleanup, embed_gateway, firing):
    pair = await cleanup.enter_async_context(running_pair())
    client = await (await embed_gateway(pair.url())).tenant().client()
    await asyncio.gather(*(create(client, name, "0 * * * *", overlap="ALLOW") for name in NAMES))
    await pair.replicate(synchronously=firing == "is copied")

    async def until_tasks(count):
        async def has_them():
            with suppress(httpx.TransportError):
                answer = await client.request("{ tasks { totalCount } }")
                return answer.get("data") == {"tasks": {"totalCount": count}}

        await eventually(has_them)

    if firing == "is lost with the primary":
        await pair.standby.stop()
    if firing != "is still to come":
        clock.set("2030-01-01T13:00:00")
        await until_tasks(len(NAMES))
    await pair.primary.stop(crash=True)
    clock.set("2030-01-01T13:00:30")
    if firing == "is lost with the primary":
        await pair.standby.start()
    await pair.promote()

    await until_tasks(len(NAMES))
    clock.set("2030-01-01T14:00:00")
    await until_tasks(2 * len(NAMES))
    expected = [(f"2030-01-01T{hour}:00:00+00:00", "FIRED") for hour in (13, 14)]
    assert [await times_of(client, name) for name in NAMES] == [expected] * len(NAMES)
