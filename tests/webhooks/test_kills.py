"""Gateways are killed, while the receiver fails, hangs and redirects, and the webhook is put again."""

import asyncio
from itertools import groupby
from random import Random

import pytest

from tests.support.waiting import eventually
from tests.support.webhooks import allowing, create, put, submit

pytestmark = pytest.mark.heavy

ANSWERS = [200, 200, 200, 204, 500, 307, "cut", "hang"]


async def on_duty(gateways, client):
    for gateway in gateways:
        metrics = await gateway.http.get(f"{gateway.base_url}/metrics", headers=client.headers)
        if "\nmuster_holds_duties 1.0" in metrics.text:
            return gateway
    return None


async def test_every_change_arrives_in_order_and_under_one_id(receiver, start_gateway, database):
    gateways = [await start_gateway(database, settings=allowing(timeout_ms=1_000)) for _ in range(2)]
    client, random = await gateways[0].tenant().client(), Random(1)
    secret, ids = await create(client, receiver.url), []

    async def work():
        receiver.answer = lambda _path: random.choice(ANSWERS)
        for turn in range(6):
            seen = len(receiver.calls)
            ids.extend(await submit(client, random.randint(1, 60)))
            await put(client.via(random.choice(gateways)), rotateSecret=turn == 3)
            await receiver.until_calls(seen + 1)

    for answer in (200, "hang", 200):
        await work()
        victim, killed = await eventually(lambda: on_duty(gateways, client)), asyncio.Event()

        def kill_before_it_hears(_path, victim=victim, killed=killed, answer=answer):
            if not killed.is_set():
                victim.process.kill()
                killed.set()
            return answer

        receiver.answer = kill_before_it_hears
        survivor = client.via(next(each for each in gateways if each is not victim))
        ids.extend(await submit(survivor))
        await eventually(killed.is_set)
        await victim.restart()

    receiver.answer = 200
    await put(client)
    await eventually(lambda: ids[-1] in receiver.task_ids())

    batches = [list(tries) for _, tries in groupby(receiver.calls, lambda call: call.id)]
    assert [change["taskId"] for tries in batches for change in tries[0].changes] == ids
    assert all({call.body for call in tries} == {tries[0].body} for tries in batches)
    assert all(tries[-1].answer in (200, 204) for tries in batches)
    assert any(call.answer == 200 for tries in batches for call in tries[:-1]), "No 2xx was lost to a kill."
    assert all(call.path == "/" and call.verify(secret) for call in receiver.calls)
