"""A rate limiter before the gateway, which says when to ask again."""

import asyncio
import time
from contextlib import aclosing
from email.utils import formatdate

import pytest

from muster.client import Outage, connect
from tests.support.waiting import eventually
from tests.transport.wire import on_sqlite_alone

pytestmark = [pytest.mark.heavy, on_sqlite_alone, pytest.mark.usefixtures("backend")]

WAIT = 2
TOTAL = "subscription { live { workerStats { total } } }"
NEW_YEAR = 1_577_836_800


class Limiter:
    """Refuses the first request that holds `word`, and passes on the others."""

    def __init__(self, gateway):
        self.url = None
        self.asked_at = []
        self._gateway = gateway
        self._word = self._refusal = None

    def refuse(self, word, fields=f"Retry-After: {WAIT}", *, status=429):
        self._word = word.encode()
        self._refusal = f"HTTP/1.1 {status} No\r\n{fields}\r\nConnection: close\r\n\r\n".encode()

    async def first_pause(self):
        await eventually(lambda: len(self.asked_at) > 1)
        return self.asked_at[1] - self.asked_at[0]

    async def serve(self, reader, writer):
        try:
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.partition(b"Content-Length: ")[2].split()[0]))
            if self._word and self._word in body:
                self.asked_at.append(time.monotonic())
                if len(self.asked_at) == 1:
                    writer.write(self._refusal)
                    return
            await self._pass_on(head.replace(b"keep-alive", b"close") + body, reader, writer)
        except (ConnectionError, asyncio.IncompleteReadError):
            pass
        finally:
            writer.close()

    async def _pass_on(self, request, reader, writer):
        answers, upstream = await asyncio.open_connection("127.0.0.1", self._gateway.port)
        upstream.write(request)
        leaving = asyncio.create_task(reader.read())
        leaving.add_done_callback(lambda _: upstream.close())
        while data := await answers.read(65536):
            writer.write(data)
        leaving.cancel()


@pytest.fixture
async def limiter(client):
    limiter = Limiter(client.gateway)
    async with await asyncio.start_server(limiter.serve, "127.0.0.1", 0) as server:
        limiter.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/graphql"
        yield limiter


@pytest.fixture
async def limited(client, limiter):
    async with connect(limiter.url, client.token) as muster:
        yield muster


@pytest.mark.parametrize("status", [429, 503])
async def test_a_call_waits_for_the_seconds_given(limited, limiter, status):
    limiter.refuse("submitTask", status=status)

    assert (await limited.tasks.submit("job")).state == "QUEUED"
    assert await limiter.first_pause() >= WAIT


async def test_a_call_waits_for_the_date_given(limited, limiter):
    limiter.refuse("submitTask", f"Retry-After: {formatdate(time.time() + WAIT + 2, usegmt=True)}")

    await limited.tasks.submit("job")

    assert await limiter.first_pause() >= WAIT


@pytest.mark.parametrize(
    ("fields", "seconds"),
    [
        ("Retry-After: 120", 120),
        (f"Retry-After: {'9' * 5000}", 300),
        *(
            (f"Date: {formatdate(NEW_YEAR, usegmt=True)}\r\nRetry-After: {date}", 7)
            for date in [
                "Wed, 01 Jan 2020 00:00:07 GMT",
                "Wednesday, 01-Jan-20 00:00:07 GMT",
                "Wed Jan  1 00:00:07 2020",
            ]
        ),
        *((f"Retry-After: {text}", 0) for text in ["", "soon", "-5", "nan", "Wed, 01 Jan 2020 00:00:07 GMT"]),
        (f"Retry-After: Wed, 01 Jan {'9' * 30} 00:00:07 GMT", 0),
    ],
    ids=lambda value: str(value)[-30:],
)
async def test_a_call_that_is_not_retried_tells_the_wait(limited, limiter, fields, seconds):
    limiter.refuse("__typename", fields)

    with pytest.raises(Outage) as outage:
        await limited.execute("{ __typename }")

    assert outage.value.retry_after == seconds


async def test_a_wait_beyond_the_callers_patience_fails_at_once(limited, limiter):
    limiter.refuse("submitTask", "Retry-After: 120")

    with pytest.raises(Outage, match=r"HTTP 429.*120 s"):
        await limited.tasks.submit("job")

    assert len(limiter.asked_at) == 1


@pytest.mark.smoke
async def test_the_first_call_waits_too(limited, limiter):
    limiter.refuse("query")

    await limited.tasks.submit("job")

    assert await limiter.first_pause() >= WAIT


@pytest.mark.parametrize("has_called", [True, False])
async def test_a_stream_waits(limited, limiter, has_called):
    if has_called:
        await limited.execute("{ __typename }")
    limiter.refuse("subscription")

    async with aclosing(limited.live(TOTAL)) as answers:
        assert await anext(answers) == {"workerStats": {"total": 0}}

    assert await limiter.first_pause() >= WAIT


async def test_a_worker_waits_though_it_is_longer_than_its_patience(client, limiter):
    async def idle(run):
        pass

    async with connect(limiter.url, client.token, patience=0.1) as muster:
        await muster.workers.register("bot")
        limiter.refuse("beginRun", "Retry-After: 4")
        async with muster.workers.serving("bot", idle):
            assert await limiter.first_pause() >= 4


async def test_a_workers_heartbeat_waits(limited, limiter):
    async def idle(run):
        pass

    await limited.workers.register("bot", readiness_ttl=3)
    async with limited.workers.serving("bot", idle):
        limiter.refuse('"ready":true', "Retry-After: 6")
        assert await limiter.first_pause() >= 6


async def test_a_hold_is_not_lost_to_a_wait_longer_than_its_life(limited, limiter):
    await limited.workers.register("bot")
    await limited.workers.report("bot", ready=True)
    limiter.refuse("renewClaim", "Retry-After: 120")

    async with limited.claims.acquire("bot", ttl=6):
        assert await limiter.first_pause() >= 2
        await eventually(lambda: len(limiter.asked_at) > 2)
