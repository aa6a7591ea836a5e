"""Follows a subscription over Server-Sent Events, from one connection to the next."""

import random
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

import httpx
import orjson

from muster.client.backoff import pause_after
from muster.client.connection import TIMEOUT, Connection, log, only_value, request_body
from muster.client.errors import Outage, RequestError
from muster.client.inputs import Json
from muster.model.errors import SetupError
from muster.outbound.tls import tls_remedy

_EVENTS = "text/event-stream"
_PAUSE_SECONDS = (0.25, 1)


async def follow(connection: Connection, document: str, variables: Json) -> AsyncGenerator[Json]:
    variables = dict(variables)
    has_opened = False
    async with aclosing(_reconnecting(connection, document, variables)) as batches:
        async for batch, is_opening in batches:
            if "$after" not in document or "cursor" not in batch:
                raise SetupError("To resume with no gap, a stream must take `$after` and select `cursor`.")
            if is_opening:
                log.info("%s after %s.", "Resumed" if has_opened else "Watching", batch["cursor"])
                has_opened = True
            variables["after"] = batch["cursor"]
            yield batch


async def live(connection: Connection, document: str, variables: Json) -> AsyncGenerator[Json]:
    if "subscription" not in document:
        raise SetupError("Put the query inside `subscription { live { ... } }`.")
    last = None
    async with aclosing(_reconnecting(connection, document, variables)) as answers:
        async for answer, is_opening in answers:
            if is_opening and last is not None:
                log.info("Resumed.")
            # As bytes, since to Python 1 equals true.
            if (encoded := orjson.dumps(answer)) != last:
                last = encoded
                yield answer


async def _reconnecting(
    connection: Connection, document: str, variables: Json
) -> AsyncGenerator[tuple[Json, bool]]:
    """Yields each value, and whether it is its connection's first. A reconnection rereads `variables`."""
    is_open = is_token_untried = False
    while True:
        token = connection.token
        try:
            async with aclosing(_values(connection, document, variables)) as values:
                async for value in values:
                    yield value, not is_open
                    is_open, is_token_untried = True, False
        except RequestError as error:
            if is_token_untried or not await connection.has_new_token(error, token):
                raise
            is_token_untried = True
        except Outage as outage:
            if not (connection.transport.has_served or outage.retry_after):
                raise
            is_token_untried = False
            connection.transport.note_loss(outage)
            await pause_after(outage, random.uniform(*_PAUSE_SECONDS))  # noqa: S311
        is_open = False


async def _values(connection: Connection, document: str, variables: Json) -> AsyncGenerator[Json]:
    """The root field's values, over one connection. It never ends but by raising."""
    transport = connection.transport
    request = transport.request(request_body(document, variables), connection.token, accept=_EVENTS)
    request.extensions["timeout"] = httpx.Timeout(TIMEOUT, read=transport.timeouts.stream_silence).as_dict()
    try:
        async with transport.http.send(request) as response:
            if not response.headers.get("content-type", "").startswith(_EVENTS):
                await response.aread()
                transport.data_of(response)  # Raises what the answer says.
            else:
                async for result in _results(response):
                    answer = httpx.Response(response.status_code, content=result, request=response.request)
                    yield only_value(transport.data_of(answer))
        cause = "it ended"
    except httpx.RequestError as error:
        cause = str(error) or type(error).__name__
    remedy = tls_remedy(cause) or f"Check {transport.url_source}, and that the gateway is running."
    raise Outage(f"No stream from {transport.destination} ({cause}). {remedy}")


async def _results(response: httpx.Response) -> AsyncIterator[bytes]:
    # Not `aiter_lines`, which also breaks at the Unicode line separators that users' text may hold.
    unfinished = bytearray()
    async for chunk in response.aiter_bytes():
        unfinished += chunk
        if b"\n" not in chunk:
            continue  # A large answer comes in many chunks, and is searched only once.
        *lines, unfinished = unfinished.split(b"\n")
        for line in lines:
            field, _, value = line.partition(b":")
            if field == b"data" and value.strip():
                yield bytes(value)
