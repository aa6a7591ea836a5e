"""Times deliveries and requests beside 100 live webhooks, with and without 100 dead ones."""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import aclosing
from itertools import count
from pathlib import Path

from bench.scratch import DATABASES, scratch_database
from tests.support.client import Client
from tests.support.gateway import Gateway
from tests.support.waiting import eventually
from tests.support.webhooks import allowing, create, receiving, submit

_MIXES = ((0, 0), (100, 0), (100, 100))
_DEAD_ANSWERS = ("hang", 500)
_TASK_SECONDS = 1
_REQUEST_SECONDS = 0.02


async def _time_requests(client: Client, seconds: list[float]) -> None:
    """Each is a write in the same tenant, of which no webhook hears."""
    for number in count():
        began = time.perf_counter()
        await client.mutate("putThrottle", name="bystander", maxRunning=number)
        seconds.append(time.perf_counter() - began)
        await asyncio.sleep(_REQUEST_SECONDS)


async def _measure(gateway: Gateway, live: int, dead: int, tasks: int) -> tuple[list[float], list[float]]:
    """The seconds from each submission to each live receiver's call, and those of each request."""
    client = await gateway.tenant().client()
    arrivals: dict[str, list[float]] = defaultdict(list)

    def answer(path: str) -> object:
        if path.startswith("/dead"):
            return _DEAD_ANSWERS[int(path.removeprefix("/dead")) % 2]
        arrivals[path].append(time.perf_counter())
        return 200

    async with receiving() as receiver:
        receiver.answer = answer
        names = [f"dead{number}" for number in range(dead)] + [f"live{number}" for number in range(live)]
        for name in names:
            await create(client, receiver.url + name, name)
        await asyncio.sleep(1)
        submitted: list[float] = []
        requests: list[float] = []
        bystander = asyncio.create_task(_time_requests(client, requests))
        for _ in range(tasks):
            submitted.append(time.perf_counter())
            await submit(client)
            await eventually(lambda: sum(map(len, arrivals.values())) == live * len(submitted))
            await asyncio.sleep(submitted[-1] + _TASK_SECONDS - time.perf_counter())
        bystander.cancel()
        for name in names:
            await client.mutate("deleteWebhook", name=name)
    return [
        end - start for ends in arrivals.values() for start, end in zip(submitted, ends, strict=True)
    ], requests


def _cells(seconds: list[float]) -> str:
    if not seconds:
        return f"{'':>18}"
    percentiles = statistics.quantiles(seconds, n=100)
    return f"{1000 * percentiles[49]:>9.1f}{1000 * percentiles[98]:>9.1f}"


async def _run(kinds: list[str], tasks: int) -> None:
    print(f"{'ms':<22}{'delivery':>18}{'request':>18}\n{'database':<10}{'live':>6}{'dead':>6}", end="")
    print(f"{'p50':>9}{'p99':>9}" * 2)
    for kind in kinds:
        with tempfile.TemporaryDirectory() as folder:
            async with (
                scratch_database(kind) as database,
                aclosing(Gateway(Path(folder), database, settings=allowing())) as gateway,
            ):
                await gateway.start()
                for live, dead in _MIXES:
                    deliveries, requests = await _measure(gateway, live, dead, tasks)
                    print(f"{kind:<10}{live:>6}{dead:>6}{_cells(deliveries)}{_cells(requests)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.webhooks", description=__doc__)
    parser.add_argument("--database", choices=DATABASES, help="both by default")
    parser.add_argument("--tasks", type=int, default=10, help="one is submitted each second")
    options = parser.parse_args()
    asyncio.run(_run([options.database] if options.database else list(DATABASES), options.tasks))


if __name__ == "__main__":
    main()
