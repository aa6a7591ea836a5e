"""One way to get an operation's first answer, whatever carries it."""

import json
from contextlib import aclosing

from tests.support.client import next_sse_result
from tests.transport.wire import operation


async def over_http(client, document, variables):
    response = await client.post(document, **variables)
    assert response.status_code < 500, response.text
    return response.json()


async def over_websocket(client, document, variables):
    async with client.socket() as socket:
        await socket.send(operation("only", document, variables=variables))
        message = await socket.receive()
    return {"errors": message["payload"]} if message["type"] == "error" else message["payload"]


async def over_sse(client, document, variables):
    body = json.dumps({"query": document, "variables": variables})
    headers = client.headers | {"Accept": "text/event-stream", "Content-Type": "application/json"}
    gateway = client.gateway
    async with gateway.http.stream("POST", gateway.url, content=body, headers=headers) as response:
        assert response.status_code < 500, await response.aread()
        if not response.headers["Content-Type"].startswith("text/event-stream"):
            return json.loads(await response.aread())
        async with aclosing(response.aiter_lines()) as lines:
            return await next_sse_result(lines)


TRANSPORTS = [over_http, over_websocket, over_sse]
