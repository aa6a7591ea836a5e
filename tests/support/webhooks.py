"""A receiver of webhooks on loopback, and shorthands for them."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from standardwebhooks import Webhook

from tests.support.pools import succeeded_with
from tests.support.waiting import eventually

FIELDS = "name owner url document variables paused cursor failingSince lastError"
TASKS = "subscription { taskChanges { cursor changes { cursor taskId taskAction } } }"
IDLE = {"document": TASKS, "paused": True}


def allowing(*hosts, timeout_ms=15_000, **settings):
    webhooks = {"allowed_hosts": list(hosts or ["127.0.0.1"]), "timeout_ms": timeout_ms}
    return {"gateway": {"webhooks": webhooks, **settings}}


async def try_put(client, name="hook", **fields):
    return await client.mutate("putWebhook", f"secret webhook {{ {FIELDS} }}", name=name, **fields)


async def put(client, name="hook", **fields):
    return succeeded_with(await try_put(client, name, **fields), "webhook")


async def create(client, url, name="hook", document=TASKS, **fields):
    """Returns the secret."""
    return succeeded_with(await try_put(client, name, url=url, document=document, **fields), "secret")


async def listed(client):
    return {each["name"]: each for each in (await client.query(f"{{ webhooks {{ {FIELDS} }} }}"))["webhooks"]}


async def until_webhook(client, check, name="hook"):
    async def passing():
        webhook = (await listed(client))[name]
        return check(webhook) and webhook

    return await eventually(passing)


async def submit(client, count=1, **fields):
    """Returns the ids of new tasks that nobody takes."""
    task = {"selector": {"ids": []}, "body": "job"} | fields
    head = (await client.query("{ cursor }"))["cursor"]
    document = "mutation ($tasks: [SubmitTaskInput!]!) { submitTasks(inputs: $tasks) { task { id } } }"
    answer = await client.query(document, tasks=[task | {"key": f"{head}-{each}"} for each in range(count)])
    return [each["task"]["id"] for each in answer["submitTasks"]]


class Call(NamedTuple):
    path: str
    headers: dict
    body: bytes
    answer: object

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def changes(self):
        [batch] = json.loads(self.body)["data"].values()
        return batch["changes"]

    def verify(self, secret):
        return Webhook(secret).verify(self.body, self.headers)


class Receiver:
    """`answer` is a status, "hang", "drip", "endless" or "cut"; or a function of the path that gives one.

    A call that hangs gets a 200 once `release` is set.
    """

    def __init__(self):
        self.url = self.port = None
        self.answer = 200
        self.calls = []
        self.release = asyncio.Event()
        self.serving = set()

    def taken(self, path="/"):
        """The changes that it answered with a 2xx, repeats and all."""
        taken = [call for call in self.calls if call.path == path and call.answer in (200, 204, "endless")]
        return [change for call in taken for change in call.changes]

    def task_ids(self, path="/"):
        return [change["taskId"] for change in self.taken(path)]

    async def until_calls(self, count):
        await eventually(lambda: len(self.calls) >= count)
        return self.calls

    async def until_tasks(self, ids, path="/"):
        await eventually(lambda: len(self.task_ids(path)) >= len(ids))
        assert self.task_ids(path) == ids

    async def serve(self, reader, writer):
        self.serving.add(asyncio.current_task())
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
            body, path = await reader.readexactly(int(headers["content-length"])), first.split()[1]
            answer = self.answer(path) if callable(self.answer) else self.answer
            self.calls.append(Call(path, headers, body, answer))
            await self._reply(answer, writer)
        writer.close()
        self.serving.discard(asyncio.current_task())

    async def _reply(self, answer, writer):
        if answer == "hang":
            await self.release.wait()
            answer = 200
        if answer in ("drip", "endless"):
            writer.write(b"HTTP/1.1 200 OK\r\n" + (b"\r\n" if answer == "endless" else b""))
            while True:
                writer.write(b"X-More: to come\r\n")
                await writer.drain()
                await asyncio.sleep(0.02)
        elif answer != "cut":
            head = f"HTTP/1.1 {answer} Private\r\nLocation: {self.url}moved\r\nContent-Length: 7\r\n\r\n"
            writer.write(f"{head}private".encode())


@asynccontextmanager
async def receiving(ssl=None):
    receiver = Receiver()
    async with await asyncio.start_server(receiver.serve, "127.0.0.1", 0, backlog=1_000, ssl=ssl) as server:
        receiver.port = server.sockets[0].getsockname()[1]
        receiver.url = f"http://127.0.0.1:{receiver.port}/"
        try:
            yield receiver
        finally:
            server.close()
            for task in receiver.serving:
                task.cancel()
            await asyncio.gather(*receiver.serving)
