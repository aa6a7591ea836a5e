import httpx
import orjson
import pytest

from muster.client import connect
from tests.support.relay import open_relay
from tests.support.waiting import eventually


@pytest.fixture
async def muster(client):
    async with connect(client.gateway.url, client.token) as muster:
        yield muster


@pytest.fixture
async def relay(client):
    async with open_relay(client.gateway.port) as relay:
        yield relay


@pytest.fixture
async def relayed(client, relay):
    async with connect(relay.url, client.token) as muster:
        yield muster


class Wire:
    """Notes the variables of each request, and holds up or loses those that have a word."""

    def __init__(self):
        self.requests = []
        self.holding = self.refusing = self.losing_once = self.holding_after_loss = None

    def of(self, mutation):
        return [each["variables"] for each in self.requests if f"{mutation}(" in each["query"]]

    def sizes(self, mutation):
        return [len(each["inputs"]) for each in self.of(mutation)]

    async def carry(self, request, send):
        text = request.content.decode()
        self.requests.append(orjson.loads(text))
        await eventually(lambda: not (self.holding and self.holding in text))
        if self.refusing and self.refusing in text:
            raise httpx.ConnectError("refused")
        response = await send(request)
        if self.losing_once and self.losing_once in text:
            self.losing_once, self.holding = None, self.holding_after_loss
            raise httpx.ReadError("lost")
        return response


@pytest.fixture
def wire(client, monkeypatch):
    wire, send = Wire(), httpx.AsyncHTTPTransport.handle_async_request
    monkeypatch.setattr(
        httpx.AsyncHTTPTransport,
        "handle_async_request",
        lambda transport, request: wire.carry(request, lambda each: send(transport, each)),
    )
    return wire
