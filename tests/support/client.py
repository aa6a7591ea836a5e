"""A GraphQL client for one token, over HTTP, WebSocket and SSE."""

import asyncio
import itertools
import json
from collections import deque
from contextlib import aclosing, asynccontextmanager
from functools import partial

from websockets.asyncio.client import connect

from tests.support.waiting import PATIENCE

ERROR_FIELDS = """
    __typename code message
    ... on InvalidInput { field }
    ... on VersionConflict { currentVersion }
    ... on StaleFence { currentFence }
    ... on Refused { refusals { reason count } eligibility { canBid reason detail blockers } }
    ... on NoCapacity { reason retryAfterMs }
"""
SHARED_INPUT_TYPES = {
    "deleteThrottle": "NameInput",
    "renewLease": "RenewInput",
    "renewClaim": "RenewInput",
    "archiveWorkers": "WorkersInput",
    "adoptWorkers": "WorkersInput",
    "cancelTasks": "TasksInput",
    "retryTasks": "TasksInput",
    "deleteSchedule": "NameInput",
    "deleteWebhook": "NameInput",
    "drainPool": "PoolInput",
    "resumePool": "PoolInput",
}


class StreamError(Exception):
    """A stream ended. `code` is that of its first error, or None if the gateway just completed it."""

    def __init__(self, errors=()):
        super().__init__(errors or "the stream was completed")
        self.errors = errors
        self.code = errors[0].get("extensions", {}).get("code") if errors else None


class Stream:
    """The batches of one subscription, on either transport."""

    def __init__(self, next_result):
        self.opening = None
        self.cursor = None
        self._next_result = next_result
        self._untaken = deque()

    @classmethod
    async def open(cls, next_result):
        stream = cls(next_result)
        stream.opening = await stream.next_batch()
        assert not stream.opening.get("changes"), "a stream opens with an empty batch"
        return stream

    async def next_batch(self):
        result = await asyncio.wait_for(self._next_result(), PATIENCE)
        if result.get("errors"):
            raise StreamError(result["errors"])
        [batch] = result["data"].values()
        self.cursor = batch.get("cursor")
        return batch

    async def take(self, count):
        """Return the next `count` changes, however they were batched."""
        async with asyncio.timeout(PATIENCE):
            return [await self._next_change() for _ in range(count)]

    async def until(self, predicate):
        """Pass over changes until one matches, and return it."""
        async with asyncio.timeout(PATIENCE):
            while not predicate(change := await self._next_change()):
                pass
        return change

    async def _next_change(self):
        while not self._untaken:
            self._untaken.extend((await self.next_batch())["changes"])
        return self._untaken.popleft()


class Socket:
    """A graphql-transport-ws connection. Once it is closed, reads raise websockets' ConnectionClosed.

    It reads only on demand, so a test that stops asking is a client that stops reading.
    """

    def __init__(self, connection):
        self.connection = connection
        self._ids = (f"stream-{number}" for number in itertools.count(1))
        self.stream_inboxes = {}
        self._other_messages = deque()
        self._reading = asyncio.Lock()

    async def send(self, message):
        await self.connection.send(json.dumps(message))

    async def receive(self):
        """Return the next message that belongs to no stream from `subscribe`."""
        return await asyncio.wait_for(self._next_in(self._other_messages), PATIENCE)

    async def subscribe(self, document, /, **variables):
        operation_id = next(self._ids)
        inbox = self.stream_inboxes[operation_id] = deque()
        payload = {"query": document, "variables": variables}
        await self.send({"type": "subscribe", "id": operation_id, "payload": payload})
        return await Stream.open(partial(self._next_result, inbox))

    async def _next_result(self, inbox):
        message = await self._next_in(inbox)
        if message["type"] != "next":
            raise StreamError(message.get("payload", ()))
        return message["payload"]

    async def _next_in(self, inbox):
        while not inbox:
            async with self._reading:
                if not inbox:
                    frame = await self.connection.recv()
                    assert isinstance(frame, str), "clients reject binary frames"
                    message = json.loads(frame)
                    self.stream_inboxes.get(message.get("id"), self._other_messages).append(message)
        return inbox.popleft()


@asynccontextmanager
async def open_socket(url, **options):
    """Yield a socket that has not sent `connection_init`. `options` go to websockets' `connect`."""
    defaults = {"subprotocols": ["graphql-transport-ws"], "proxy": None, "max_size": None, "close_timeout": 1}
    async with connect(url, **defaults | options) as connection:
        yield Socket(connection)


async def next_sse_result(lines):
    event, data = None, []
    async for line in lines:
        field, _, value = line.partition(":")
        if field == "event":
            event = value.strip()
        elif field == "data":
            data.append(value)
        elif not line and event == "next":
            return json.loads("\n".join(data))
        elif not line and event == "complete":
            break
    raise StreamError


class Client:
    def __init__(self, gateway, token, token_id=None):
        self.gateway = gateway
        self.token = token
        self.token_id = token_id
        self.headers = {"Authorization": f"Bearer {token}"}

    def via(self, gateway):
        """The same caller, at another gateway."""
        return Client(gateway, self.token, self.token_id)

    async def post(self, document, /, **variables):
        """Return the HTTP response."""
        body = json.dumps({"query": document, "variables": variables})
        headers = self.headers | {"Content-Type": "application/json"}
        return await self.gateway.http.post(self.gateway.url, content=body, headers=headers)

    async def request(self, document, /, **variables):
        """Return the whole answer, errors and all."""
        return (await self.post(document, **variables)).json()

    async def query(self, document, /, **variables):
        """Return the data of an answer that must have no errors."""
        answer = await self.request(document, **variables)
        assert "errors" not in answer, answer["errors"]
        return answer["data"]

    async def error_code(self, document, /, **variables):
        """Return the first error's code, from an answer that must have one."""
        answer = await self.request(document, **variables)
        assert answer.get("errors"), f"expected an error, got {answer}"
        return answer["errors"][0]["extensions"]["code"]

    async def mutate(self, mutation, selection="", /, **fields):
        """Call a mutation with `fields` as its input. Return its payload: `selection` and `error`."""
        input_type = SHARED_INPUT_TYPES.get(mutation, f"{mutation[0].upper()}{mutation[1:]}Input")
        document = f"""
            mutation ($input: {input_type}!) {{
                {mutation}(input: $input) {{ {selection} error {{ {ERROR_FIELDS} }} }}
            }}
        """
        return (await self.query(document, input=fields))[mutation]

    @asynccontextmanager
    async def socket(self, **options):
        async with open_socket(self.gateway.ws_url, **options) as socket:
            await socket.send(
                {"type": "connection_init", "payload": {"authorization": f"Bearer {self.token}"}}
            )
            assert (await socket.receive())["type"] == "connection_ack"
            yield socket

    @asynccontextmanager
    async def subscribe(self, document, /, **variables):
        async with self.socket() as socket:
            yield await socket.subscribe(document, **variables)

    @asynccontextmanager
    async def sse(self, document, /, **variables):
        body = {"query": document, "variables": variables}
        headers = self.headers | {"Accept": "text/event-stream"}
        async with self.gateway.http.stream("POST", self.gateway.url, json=body, headers=headers) as response:
            if not response.headers["Content-Type"].startswith("text/event-stream"):
                raise StreamError(json.loads(await response.aread())["errors"])
            async with aclosing(response.aiter_lines()) as lines:
                yield await Stream.open(partial(next_sse_result, lines))
