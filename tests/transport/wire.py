"""What tests of the protocols themselves share."""

import pytest
from websockets.exceptions import ConnectionClosed

VIEWER = "{ viewer { tenant principal scopes } }"

# For behaviour in which storage plays no part.
on_sqlite_alone = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
on_each_transport = pytest.mark.parametrize("transport", ["subscribe", "sse"], ids=["websocket", "sse"])


def operation(id, document, **payload):
    return {"type": "subscribe", "id": id, "payload": {"query": document, **payload}}


async def execute(socket, document, id="once", **payload):
    """Run a query or a mutation on a socket. Return its answer, in the shape that HTTP gives."""
    await socket.send(operation(id, document, **payload))
    message = await socket.receive()
    assert message["id"] == id
    if message["type"] == "error":
        return {"errors": message["payload"]}
    assert await socket.receive() == {"type": "complete", "id": id}
    return message["payload"]


async def close_frame(socket):
    """Pass over messages until the gateway closes the socket, and return its code and reason."""
    try:
        while True:
            await socket.receive()
    except ConnectionClosed as closed:
        return closed.rcvd


def code_of(answer):
    assert answer.get("errors"), f"expected an error, got {answer}"
    return answer["errors"][0]["extensions"]["code"]
