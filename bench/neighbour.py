"""The noisy neighbour: what a small tenant sees while a large one repeats each nuisance in turn."""

import asyncio
import itertools
import json
import re
import time
from collections import Counter
from collections.abc import AsyncIterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from bench import nuisances
from bench.data import PRINCIPAL
from bench.nuisances import Nuisance, request
from bench.servers import Server
from muster.fleet.tokens import Tokens
from muster.model.callers import Scope
from muster.store.store import open_store

MOST_P99_MS = 500
MOST_MIB = 600
_BYSTANDERS = 4
_PAUSE_SECONDS = 0.02
_WARM_UP_SECONDS = 0.2
_REFUSAL = re.compile(rb"limits\.(\w+)")
_START = "mutation ($input: StartDelegationInput!) { startDelegation(input: $input) { delegation { id } } }"
_FOLLOW_UP = "mutation ($input: FollowUpDelegationInput!) { followUpDelegation(input: $input) { cursor } }"
_REGISTER = """mutation {
    registerWorker(input: {id: "desk", kind: HUMAN, subject: {kind: HUMAN_PRINCIPAL, ref: "desk"}}) { cursor }
}"""
_REGISTER_ANY = "mutation ($input: RegisterWorkerInput!) { registerWorker(input: $input) { cursor } }"
_REPORT = """mutation ($id: ID!, $fence: BigInt!, $ready: Boolean!) {
    reportWorkerReadiness(input: {id: $id, fence: $fence, ready: $ready}) { error { message } }
}"""


class Connection:
    """Bare HTTP, so that the load costs little beside the gateway."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, token: str) -> None:
        self._reader, self._writer = reader, writer
        self._head = (
            f"POST /graphql HTTP/1.1\r\nAuthorization: Bearer {token}\r\nContent-Type: application/json\r\n"
        )

    async def post(self, body: bytes) -> bytes:
        """Reads the whole answer, and returns its start."""
        self._writer.write(f"{self._head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        head = await self._reader.readuntil(b"\r\n\r\n")
        left = int(re.search(rb"content-length: (\d+)", head)[1])
        start = await self._reader.readexactly(min(left, 4_096))
        left -= len(start)
        while left:
            left -= len(await self._reader.readexactly(min(left, 1 << 20)))
        return start

    async def data(self, document: str, **variables: object) -> dict:
        answer = json.loads(await self.post(request(document, **variables)))
        assert "errors" not in answer, answer
        return answer["data"]

    async def aclose(self) -> None:
        self._writer.transport.abort()


@asynccontextmanager
async def connect(port: int, token: str) -> AsyncIterator[Connection]:
    streams = await asyncio.open_connection("127.0.0.1", port, limit=1 << 21)
    async with aclosing(Connection(*streams, token)) as connection:
        yield connection


async def stock_up(noisy: Connection, history_length: int = nuisances.HISTORY_LENGTH) -> None:
    """Writes the long messages and the long history that the nuisances ask for."""
    fields = {"key": "long", "workerId": nuisances.BUSY_WORKER, "body": nuisances.LONG_TEXT}
    delegation = (await noisy.data(_START, input=fields))["startDelegation"]["delegation"]
    for number in range(1, nuisances.LONG_MESSAGES):
        await noisy.data(_FOLLOW_UP, input=delegation | {"key": str(number), "body": nuisances.LONG_TEXT})
    for number in range(history_length):
        await noisy.data(_REPORT, id=nuisances.BUSY_WORKER, fence=time.time_ns(), ready=number % 2 == 1)


async def _prepare(server: Server) -> str:
    """Gives the large tenant long messages, a long history and wide workers. Returns the other's token."""
    async with connect(server.port, server.token) as noisy:
        await stock_up(noisy)
        for number in range(nuisances.WIDE_WORKERS):
            await noisy.data(_REGISTER_ANY, input=nuisances.wide_worker(number))
    async with open_store(server.database) as store:
        token, _ = await Tokens(store).create("bystander", PRINCIPAL, Scope)
    async with connect(server.port, token) as bystander:
        await bystander.data(_REGISTER)
    return token


async def _stand_by(connection: Connection, until: float, latencies: list[float]) -> None:
    """Reads and writes in turn. Any error fails the measurement."""
    for number in itertools.count():
        began = time.monotonic()
        if began > until:
            return
        if number % 2:
            await connection.data(_REPORT, id="desk", fence=time.time_ns(), ready=number % 4 == 1)
        else:
            await connection.data("{ workers { nodes { id eligibility { canBid } } } }")
        latencies.append(time.monotonic() - began)
        await asyncio.sleep(_PAUSE_SECONDS)


async def _watch(port: int, token: str, seconds: float) -> list[float]:
    latencies: list[float] = []
    async with AsyncExitStack() as stack:
        bystanders = [await stack.enter_async_context(connect(port, token)) for _ in range(_BYSTANDERS)]
        until = time.monotonic() + seconds
        await asyncio.gather(*(_stand_by(each, until, latencies) for each in bystanders))
    return latencies


def _latencies(port: int, token: str, seconds: float) -> list[float]:
    return asyncio.run(_watch(port, token, seconds))


def outcome_of(answer: bytes) -> str:
    """The limit that refused a request, if any did."""
    refusal = _REFUSAL.search(answer)
    return refusal[1].decode() if refusal else "answered"


async def _pester(server: Server, nuisance: Nuisance, outcomes: Counter[str]) -> None:
    while True:
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            async with connect(server.port, server.token) as connection:
                while True:
                    outcomes[outcome_of(await connection.post(nuisance.make()))] += 1


async def _measure(
    server: Server, token: str, nuisance: Nuisance, seconds: float
) -> tuple[float, float, str]:
    await server.stop()
    await server.start()
    outcomes: Counter[str] = Counter()
    # In a process of its own, so that making the noise cannot delay it.
    with ProcessPoolExecutor(1) as process:
        watch = partial(asyncio.get_running_loop().run_in_executor, process, _latencies, server.port, token)
        await watch(_WARM_UP_SECONDS)
        async with nuisance.beside(server), asyncio.TaskGroup() as group:
            watching = watch(seconds + _WARM_UP_SECONDS)
            await asyncio.sleep(_WARM_UP_SECONDS)
            noisy = [group.create_task(_pester(server, nuisance, outcomes)) for _ in range(nuisance.clients)]
            latencies = await watching
            for task in noisy:
                task.cancel()
    peak_kib = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])
    got = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common()) or "still waiting"
    return 1_000 * sorted(latencies)[len(latencies) * 99 // 100], peak_kib / 1_024, got


async def run(server: Server, seconds: float) -> str:
    """Returns a table."""
    await server.stop()
    await server.start()
    token = await _prepare(server)
    columns = "clients | their answers, or the limits that refused them | other's p99 ms | peak MiB | verdict"
    lines = [f"| noisy neighbour on {server.name} | {columns} |", "| --- | --- | --- | --- | --- | --- |"]
    for nuisance in nuisances.NUISANCES:
        p99, mib, got = await _measure(server, token, nuisance, seconds)
        verdict = "met" if p99 < MOST_P99_MS and mib < MOST_MIB else "**missed**"
        lines.append(
            f"| {nuisance.title} | {nuisance.clients:,} | {got} | {p99:,.0f} | {mib:,.0f} | {verdict} |"
        )
        print(lines[-1], flush=True)
    await server.stop()
    return "\n".join(lines) + "\n"
