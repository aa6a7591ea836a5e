"""Counts a commit's round trips, and times one tenant's tasks on gateways that are far from the database."""

import argparse
import asyncio
import json
import statistics
import subprocess
import tempfile
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

import sqlalchemy as sa

from bench.scratch import scratch_database
from bench.servers import BENCH
from tests.support.gateway import Gateway
from tests.support.programs import free_port
from tests.support.round_trips import round_trips

_ROUND_TRIP_MS = 2.5
_GATEWAYS = 3
_SETTINGS = {"gateway": {"limits": {"requests_per_second": 1_000_000}}}


async def _start_relay(stack: AsyncExitStack, database: str) -> str:
    """Gives the database's address from afar."""
    url, port = sa.make_url(database), free_port()
    relay = await asyncio.create_subprocess_exec(
        *("node", BENCH / "load/relay.mjs", str(port), str(url.port), str(_ROUND_TRIP_MS)),
        stdout=subprocess.PIPE,
    )
    stack.push_async_callback(relay.wait)
    stack.callback(relay.kill)
    await relay.stdout.readline()
    return url.set(port=port).render_as_string(hide_password=False)


async def _rate(gateways: list[Gateway], options: argparse.Namespace) -> float:
    client = await gateways[0].tenant().client()
    job = vars(options) | {"ports": [gateway.port for gateway in gateways], "token": client.token}
    command = ("node", BENCH / "load/distance.mjs")
    return float(await asyncio.to_thread(subprocess.check_output, command, input=json.dumps(job).encode()))


async def _run(options: argparse.Namespace) -> None:
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(scratch_database("postgres"))
        for mutation, count in (await round_trips(database)).items():
            print(f"round trips in a lone {mutation}: {count}", flush=True)

        far, gateways = await _start_relay(stack, database), []
        for _ in range(_GATEWAYS):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            gateways.append(
                await stack.enter_async_context(aclosing(Gateway(folder, far, settings=_SETTINGS)))
            )
            await gateways[-1].start()
        rounds = [
            (await _rate(gateways[:1], options), await _rate(gateways, options))
            for _ in range(options.rounds)
        ]
    one, several = map(statistics.median, zip(*rounds, strict=True))
    print(f"tasks a second, {_ROUND_TRIP_MS} ms from the database: {one:,.0f} on one gateway", end="")
    print(f" and {several:,.0f} on {_GATEWAYS}, or {several / one:.2f} x")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.distance", description=__doc__)
    parser.add_argument("--clients", type=int, default=32, help="over all gateways, 32 by default")
    parser.add_argument("--rounds", type=int, default=3, help="3 by default")
    parser.add_argument("--seconds", type=float, default=4, help="of each round, 4 by default")
    asyncio.run(_run(parser.parse_args()))


if __name__ == "__main__":
    main()
