"""The client's calls for webhooks."""

import asyncio

import pytest

from muster.client import PayloadError, connect, connect_sync
from tests.support.webhooks import TASKS, submit, until_webhook
from tests.transport.wire import on_sqlite_alone

pytestmark = on_sqlite_alone


async def test_a_webhook_is_put_operated_and_deleted(client, receiver):
    receiver.answer = 500
    async with connect(client.gateway.url, client.token) as muster:
        made = await muster.webhooks.put("hook", url=receiver.url, document=TASKS)
        await submit(client)
        await until_webhook(client, lambda webhook: webhook["failingSince"])

        [failing] = [each async for each in muster.webhooks.list()]
        assert (failing.secret, failing.last_error) == (None, "The receiver answered 500.")
        assert failing.failing_since.tzinfo
        assert receiver.calls[0].verify(made.secret)
        assert made.secret not in repr(made)
        assert (await muster.webhooks.pause("hook")).paused
        assert not (await muster.webhooks.resume("hook")).paused
        await muster.webhooks.delete("hook")
        with pytest.raises(PayloadError, match="There is no webhook"):
            await muster.webhooks.pause("hook")


async def test_the_blocking_client_has_the_same_calls(client, receiver):
    def operate():
        with connect_sync(client.gateway.url, client.token) as muster:
            made = muster.webhooks.put("hook", url=receiver.url, document=TASKS, paused=True)
            assert muster.webhooks.put("hook", rotate_secret=True).secret not in (None, made.secret)
            assert [each.name for each in muster.webhooks.list()] == ["hook"]
            muster.webhooks.delete("hook")
            return list(muster.webhooks.list())

    assert await asyncio.to_thread(operate) == []
