"""What one connection may cost Muster's server on uvloop."""

import asyncio
import tracemalloc
from contextlib import suppress

import pytest
import uvloop

from muster.gateway.fairness.admission import SOCKET_BYTES
from tests.fairness.raw_http import HEADER_BYTES, LARGE, UPGRADE, Site, head, padding, post
from tests.support.waiting import PATIENCE, eventually

TRANSFER_MS = 400
CHUNKED = b"Transfer-Encoding: chunked\r\n"
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


@pytest.fixture
async def serve(caplog):
    running = []

    async def start(**limits):
        site = Site(**limits)
        running.append((site, asyncio.create_task(asyncio.to_thread(uvloop.run, site.run()))))
        await eventually(lambda: site.server.started)
        return site

    yield start
    for site, task in running:
        for client in site.clients:
            client.socket.close()
        with suppress(AssertionError):
            await eventually(lambda: not site.server.server_state.tasks, 2)  # noqa: B023
        site.stop.set()
        await task
    assert [record.getMessage() for record in caplog.get_records("call")] == []


def splits(request):
    yield [request]
    yield [request[:-8], *(bytes([byte]) for byte in request[-8:])]
    yield [request[at : at + 47] for at in range(0, len(request), 47)]
    for at in (-1, -2, -3, -4):
        yield [request[:at], request[at:]]


def with_trailers(size, fields=b""):
    return head(fields=fields + CHUNKED, size=500) + b"2;a=b\r\nhi\r\n0\r\n" + padding(size - 500) + b"\r\n"


@pytest.mark.parametrize(
    ("build", "status"),
    [
        (lambda size: head(size=size), 200),
        (lambda size: head("/".ljust(size + 1 - len(head()), "a")), 200),
        (lambda size: head(fields=UPGRADE, size=size), 101),
        (with_trailers, 200),
        (lambda size: with_trailers(size, H2C), 200),
    ],
    ids=["header", "address", "upgrade", "trailers", "declined upgrade"],
)
async def test_headers_pass_at_the_limit_and_not_a_byte_over_however_they_are_split(serve, build, status):
    site = await serve()
    for pieces in splits(build(HEADER_BYTES)):
        assert (await (await site.connect(*pieces)).answer())[0] == status
    for pieces in splits(build(HEADER_BYTES + 1)):
        await (await site.connect(*pieces)).assert_refused(431, "header_bytes")


@pytest.mark.parametrize(
    "start",
    [b"GET /", b"GET / HTTP/1.1\r\nA: ", head(fields=CHUNKED) + b"0\r\nA: ", head(fields=CHUNKED) + b"1;"],
    ids=["address", "header", "trailer", "chunk extension"],
)
async def test_a_client_that_sends_an_endless_line_gets_to_read_its_refusal(serve, start):
    client = await (await serve()).connect(start, b"a" * 10_000_000)
    await client.assert_refused(431, "header_bytes")


async def test_bodies_count_neither_for_their_request_nor_for_the_next(serve):
    body = b"\r\n\r\n" * 5000
    chunked = head(fields=CHUNKED, size=HEADER_BYTES) + b"4\r\n\r\n\r\n\r\n" * 5000 + b"0\r\n\r\n"
    requests = (post(body, size=HEADER_BYTES) + b"\r\n" + chunked) * 2 + head(size=HEADER_BYTES + 1)
    site = await serve()
    for step in (len(requests), 997):
        client = await site.connect(*(requests[at : at + step] for at in range(0, len(requests), step)))
        for _ in range(4):
            assert await client.answer() == (200, body)
        await client.assert_refused(431, "header_bytes")


@pytest.mark.parametrize(
    "sent",
    [b"", b"\r\n", b"POST / HT", post(b"12345")[:-1], head(fields=CHUNKED), head(fields=H2C + CHUNKED)],
)
async def test_a_request_that_does_not_arrive_is_timed_out(serve, sent):
    site = await serve(transfer_ms=TRANSFER_MS)
    await (await site.connect(sent)).assert_refused(408, "transfer_ms")
    await eventually(lambda: not site.connections and not site.server.server_state.tasks)


@pytest.mark.parametrize(
    ("start", "status"),
    [
        (b"POST /", 408),
        (head("/", b"Content-Length: 9999\r\n"), 408),
        (head("/early", b"Content-Length: 9999\r\n"), 200),
        (head(size=HEADER_BYTES + 1), 431),
    ],
    ids=["head", "body", "answered", "refused"],
)
async def test_trickling_wins_no_time_and_no_second_answer(serve, start, status):
    site = await serve(transfer_ms=TRANSFER_MS)
    client = await site.connect(head())
    await client.answer()
    await client.send(start)

    async def is_gone():
        with suppress(ConnectionError):
            await client.send(b"a")
        return not site.connections

    await eventually(is_gone)
    assert (await client.answer())[0] == status
    assert await client.is_closed()


async def test_connections_whose_requests_have_arrived_may_stay(serve):
    site = await serve(transfer_ms=TRANSFER_MS)
    idle = await site.connect(post(b"ab")[:-1], b"b\r\n")
    await idle.answer()
    await site.connect(head("/wait")[:9], head("/wait")[9:], b"POST /half")
    await site.connect(head(fields=UPGRADE)[:9], head(fields=UPGRADE)[9:])
    await site.outlast_transfer()
    await site.outlast_transfer()
    await eventually(lambda: len(site.connections) == 3)
    await idle.send(post(b"again"))
    assert await idle.answer() == (200, b"again")
    assert "left /wait" not in site.heard


async def test_a_connection_answered_before_its_body_came_is_still_closed_when_idle(serve):
    site = await serve()
    site.server.config.timeout_keep_alive = 0.3
    client = await site.connect(post(b"a", "/early")[:-1])
    await client.answer()
    await client.send(b"a", b"\r\n")
    assert await client.is_closed()


@pytest.mark.heavy
async def test_a_connection_is_idle_only_from_its_last_answer(serve):
    site = await serve()
    site.server.config.timeout_keep_alive = 1.5
    busy, waiting, idle = [await site.connect(post(b"a")) for _ in range(3)]
    for client in (busy, waiting, idle):
        await client.answer()
    await waiting.send(head("/wait"))
    closing = asyncio.create_task(idle.is_closed())
    while not closing.done():
        await busy.send(post(b"b"))
        assert await busy.answer() == (200, b"b")

    assert len(site.connections) == 2
    assert await busy.is_closed()
    assert "left /wait" not in site.heard


async def test_a_connection_that_became_a_websocket_is_not_closed_as_idle(serve):
    site = await serve()
    site.server.config.timeout_keep_alive = 0.3
    upgraded = await site.connect(post(b"a") + head(fields=UPGRADE))
    assert [(await upgraded.answer())[0] for _ in range(2)] == [200, 101]
    idle = await site.connect(post(b"a"))
    await idle.answer()

    assert await idle.is_closed()
    await eventually(lambda: len(site.connections) == 1)


async def test_only_a_request_that_spans_reads_costs_a_timer(serve):
    site = await serve()
    client = await site.connect(head())
    await client.answer()
    [connection] = site.connections
    loop, delays = connection.loop, []

    class CountingLoop:
        create_task = staticmethod(loop.create_task)

        def call_later(self, delay, callback):
            delays.append(delay)
            return loop.call_later(delay, callback)

    connection.loop = CountingLoop()
    await client.send(post(b"whole"))
    await client.answer()
    assert delays == []
    await client.send(post(b"half")[:-2])
    await eventually(lambda: 30 in delays)


@pytest.mark.parametrize(
    "sent",
    [head("/large"), head("/stream"), post(bytes(20_000)) * 50],
    ids=["answer", "stream", "pipelined answers"],
)
async def test_a_client_that_stops_reading_is_cut_off(serve, sent):
    site = await serve(transfer_ms=TRANSFER_MS)
    await site.connect(sent)
    await eventually(lambda: site.heard)
    await eventually(lambda: not site.connections and not site.server.server_state.tasks)


async def test_a_close_does_not_wait_for_ever_on_the_last_few_bytes(serve):
    site = await serve(transfer_ms=TRANSFER_MS)
    # The kernel takes all but a little of some of these: too little for the transport to call itself full.
    sizes = range(100_000, 400_000, 20_000)
    for size in sizes:
        await site.connect(head("/", b"Connection: close\r\nContent-Length: %d\r\n" % size) + bytes(size))
    await eventually(lambda: site.heard.count("sent /") == len(sizes) and not site.connections)


@pytest.mark.heavy
@pytest.mark.parametrize("path", ["/large", "/stream"])
async def test_a_client_that_reads_slowly_but_steadily_is_not_cut_off(serve, path):
    site = await serve(transfer_ms=1000)
    client = await site.connect(head(path))
    for _ in range(50):
        assert await client.read()
        await asyncio.sleep(0.05)
    assert len(site.connections) == 1
    assert site.heard == [path]


async def test_a_large_answer_is_not_copied_and_its_last_message_waits_for_the_reader(serve):
    site = await serve()
    tracemalloc.start()
    try:
        client = await site.connect(head("/large"))
        while len(client.unread) < 1000:
            await client.read()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < len(LARGE) / 4
    assert site.heard == ["/large"]
    assert await client.answer() == (200, LARGE)
    await client.send(post(b"next"))
    assert await client.answer() == (200, b"next")


async def test_pipelined_requests_are_answered_in_order(serve):
    bodies = [b"%d" % number for number in range(500)]
    client = await (await serve()).connect(b"".join(map(post, bodies)) + head(fields=UPGRADE))
    assert [(await client.answer())[1] for _ in bodies] == bodies
    assert (await client.answer())[0] == 101


@pytest.mark.parametrize("length", [b"+2", b"2, 2", b"2\r\nContent-Length: 2", b"2\r\n" + CHUNKED.strip()])
async def test_a_later_request_with_a_bad_length_is_refused(serve, length):
    client = await (await serve()).connect(post(b"hi"))
    await client.answer()
    await client.send(post(b"hi").replace(b"Length: 2", b"Length: " + length))
    assert (await client.answer())[0] == 400


async def test_a_later_request_is_not_idle_keeps_its_turn_and_hears_its_client_leave(serve):
    site = await serve(idle_connections=1)
    site.server.config.timeout_keep_alive = 1.5
    client = await site.connect(post(b"a"))
    await client.answer()
    await client.send(post(b"wait"), post(b"next"))
    idle = await site.connect(post(b"b"))
    await idle.answer()
    assert await idle.is_closed()

    assert site.heard.count("sent /graphql") == 2
    assert "left /wait" not in site.heard
    client.socket.close()
    await eventually(lambda: "left /wait" in site.heard)


@pytest.mark.parametrize(
    "behind", [head(), post(bytes(200_000)), head() * 200_000], ids=["one", "big", "flood"]
)
async def test_the_running_request_hears_that_its_client_has_left(serve, behind):
    site = await serve()
    client = await site.connect(head("/wait"))
    await eventually(lambda: site.heard)
    tracemalloc.start()
    try:
        async with asyncio.timeout(PATIENCE):
            await client.send(behind)
        client.socket.close()
        await eventually(lambda: site.heard == ["/wait", "left /wait"])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 3_000_000


async def test_pipelining_too_much_makes_the_running_request_the_last(serve):
    client = await (await serve(request_bytes=1000)).connect(post(b"first") + head() * 100)
    assert await client.answer() == (200, b"first")
    assert await client.is_closed()


@pytest.mark.parametrize("is_chunked", [False, True])
async def test_a_declined_upgrade_keeps_its_body_and_its_connection(serve, is_chunked):
    site = await serve()
    body = head("/inner")
    request = (
        head(fields=H2C + CHUNKED) + b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        if is_chunked
        else head(fields=H2C + b"Content-Length: %d\r\n" % len(body)) + body
    )
    client = await site.connect()
    for pieces in splits(request):
        await client.send(*pieces)
        assert await client.answer() == (200, body)
    await client.send(request + head(fields=H2C) + post(b"plain") + head(fields=UPGRADE))
    assert [await client.answer() for _ in range(4)] == [(200, body), (200, b""), (200, b"plain"), (101, b"")]
    assert "/inner" not in site.heard


@pytest.mark.parametrize(
    "start", [b"POST /graphql HTTP/1.0\r\n", b"POST /graphql HTTP/1.1\r\nConnection: close\r\n"]
)
async def test_a_declined_upgrade_may_be_its_connections_last_request(serve, start):
    client = await (await serve()).connect(start + H2C + b"Content-Length: 2\r\n\r\nhi" + post(b"more"))
    assert await client.answer() == (200, b"hi")
    assert await client.is_closed()


async def test_the_body_of_a_connect_is_not_taken_for_a_request(serve):
    site = await serve()
    inner = head("/inner")
    fields = H2C + b"Content-Length: %d\r\n" % len(inner)
    client = await site.connect(head("/", fields).replace(b"POST", b"CONNECT"), inner)
    await client.answer()
    assert await client.is_closed()
    assert "/inner" not in site.heard


@pytest.mark.parametrize(
    "sent",
    [
        b"\x16\x03\x01",
        b"GET / HTTP/1.1\n\n",
        head(fields=CHUNKED) + b"-5\r\n",
        head(fields=H2C + CHUNKED) + b"-5\r\n",
        head(fields=H2C + CHUNKED + b"Content-Length: 5\r\n"),
        head(fields=H2C + b"Transfer-Encoding: gzip\r\n"),
    ],
)
async def test_what_is_not_http_is_refused_at_once_and_not_logged(serve, sent):
    client = await (await serve()).connect(sent)
    assert (await client.answer())[0] == 400


async def test_past_the_limit_the_longest_idle_connection_is_closed_and_no_busy_one(serve):
    site = await serve(idle_connections=3)
    busy = await site.connect(post(b"", "/wait"))
    kept_alive = await site.connect(post(b"one"))
    assert await kept_alive.answer() == (200, b"one")

    silent = [await site.connect() for _ in range(4)]

    assert await kept_alive.is_closed()
    assert await silent[0].is_closed()
    await silent[1].send(post(b"two"))
    assert await silent[1].answer() == (200, b"two")
    assert len(site.connections) == len([busy, *silent[1:]])


async def test_what_a_connection_holds_of_its_next_requests_counts_toward_that_limit(serve):
    site = await serve(idle_connections=3)
    hoarder = await site.connect(post(b"", "/wait"), post(bytes(3 * SOCKET_BYTES)))
    await eventually(lambda: "/wait" in site.heard)

    newcomer = await site.connect()

    assert await hoarder.is_closed()
    await newcomer.send(post(b"hello"))
    assert await newcomer.answer() == (200, b"hello")
