"""Messages to a task, its updates, and retrying or cancelling many."""

import asyncio
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from muster.client import BulkResult, Outage, PayloadError, RequestError, connect
from tests.support.delegations import Desk
from tests.support.tasks import actions_of, read_task
from tests.support.waiting import PATIENCE
from tests.transport.wire import on_sqlite_alone

pytestmark = [on_sqlite_alone, pytest.mark.usefixtures("backend")]


async def all_of(values):
    async with asyncio.timeout(PATIENCE):
        return [each async for each in values]


async def ids(muster, **only):
    return [task.id async for task in muster.tasks.list(order="OLDEST", **only)]


async def test_a_message_is_sent_once_for_its_key(muster, client):
    task = await muster.tasks.submit("job")

    await task.send("first", key="k")
    await task.send("first", key="k")
    await muster.tasks.send(task.id, {"n": 2})

    messages = (await read_task(client, vars(task), "messages { body }"))["messages"]
    assert [each["body"] for each in messages] == ["job", "first", {"n": 2}]


async def test_updates_come_once_each_from_the_first_and_across_attempts(muster, client):
    desk = await Desk.open(client)
    task = await muster.tasks.submit("job", attempts=2, backoff=0.001)
    sent = [0, False, "", "same", "same", *range(120)]
    run = await desk.begin()
    for update in sent[:110]:
        await desk.carry_on(run, update=update)
    following = asyncio.create_task(all_of(task.updates()))
    await desk.settle(run, "FAILED")
    run = await desk.begin(waitMs=5000)
    for update in sent[110:]:
        await desk.carry_on(run, update=update)
    await desk.settle(run)

    assert await following == sent
    assert await all_of(task.updates()) == sent
    assert (task.progress, (await muster.tasks.get(task.id)).progress) == (None, 119)


async def test_list_retry_and_cancel_all_share_a_filter(muster):
    first, second, other = [await muster.tasks.submit("job", labels={"batch": each}) for each in "778"]
    batch = {"labels": {"batch": "7"}}

    assert await muster.tasks.cancel_all(dry_run=True, **batch) == BulkResult(changed=2, skipped=0)
    assert await ids(muster, states="CANCELLED") == []
    assert await muster.tasks.cancel_all(**batch) == BulkResult(changed=2, skipped=0)
    soon = datetime.now(UTC) + timedelta(hours=1)
    assert await ids(muster, end_reasons="CANCELLED", ended_before=soon) == [first.id, second.id]
    assert (await muster.tasks.retry(dry_run=True, **batch)).changed == 2
    assert (await muster.tasks.retry(ids=[], **batch)).changed == 0
    assert (await muster.tasks.retry(first.id)).changed == 1
    assert await ids(muster, states="QUEUED") == [first.id, other.id]


async def test_a_misspelt_or_missing_condition_never_means_every_task(muster):
    with pytest.raises(TypeError, match="`state`"):
        muster.tasks.list(state="FAILED")
    for call in (muster.tasks.retry, muster.tasks.cancel_all):
        with pytest.raises(TypeError, match="`label`"):
            await call(states="QUEUED", label={"batch": "7"})
        with pytest.raises(PayloadError, match="condition"):
            await call(search=" ", labels={}, worker_id=None)
    with pytest.raises(TypeError, match="`ids=`"):
        await muster.tasks.retry("task_1", states="FAILED")


async def test_updates_go_on_through_an_outage(relayed, relay, client):
    desk = await Desk.open(client)
    task = await relayed.tasks.submit("job")
    run = await desk.begin()
    updates = task.updates()

    async with asyncio.timeout(PATIENCE):
        for update in ("from the history", "from the stream"):
            await desk.carry_on(run, update=update)
            assert await anext(updates) == update
    relay.cut()
    await desk.carry_on(run, update="meanwhile")
    await desk.settle(run, "FAILED")
    relay.recover()

    assert await all_of(updates) == ["meanwhile"]


async def test_updates_of_a_retried_task_go_past_its_first_end(muster, client):
    desk = await Desk.open(client)
    task = await muster.tasks.submit("job")
    run = await desk.begin()
    await desk.carry_on(run, update="first")
    await desk.settle(run, "FAILED")
    await muster.tasks.retry(task.id)
    updates = task.updates()
    assert await anext(updates) == "first"

    run = await desk.begin()
    await desk.carry_on(run, update="second")
    await desk.settle(run)

    assert await all_of(updates) == ["second"]


async def test_updates_that_are_hidden_are_an_error_and_not_silence(muster, tenant):
    task = await muster.tasks.submit("job")
    reader = await tenant.client("reader", scopes=["READ"])

    async with connect(reader.gateway.url, reader.token) as other:
        with pytest.raises(RequestError, match="MODERATE"):
            await all_of((await other.tasks.get(task.id)).updates())


async def test_a_retry_whose_answer_is_lost_is_not_sent_again(muster, client, monkeypatch):
    task = await muster.tasks.submit("job")
    await muster.tasks.cancel(task.id)
    send, retries = httpx.AsyncHTTPTransport.handle_async_request, []

    async def losing_the_answer(transport, request):
        response = await send(transport, request)
        if b"retryTasks" in request.content:
            retries.append(request)
            raise httpx.ReadError("lost")
        return response

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", losing_the_answer)
    with pytest.raises(Outage, match="may have been retried"):
        await muster.tasks.retry(task.id)

    assert len(retries) == 1
    assert (await actions_of(client, vars(task)))[-1] == "RETRIED"
