"""Counts a commit's round trips, and times one tenant's tasks on gateways that are far from the database."""

import asyncio
import json
import subprocess
import tempfile
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

import sqlalchemy as sa

from bench.report import Figures, medians
from bench.rows import DISTANCE, GATEWAYS, ONE_GATEWAY, ROUND_TRIP_MS
from bench.scratch import scratch_database
from bench.servers import BENCH
from tests.support.gateway import Gateway
from tests.support.programs import free_port
from tests.support.round_trips import round_trips

_LONGER = 2
"""Its rounds are so many times as long as others, since a commit takes tens of milliseconds."""
_PATIENCE_SECONDS = 60
_SETTINGS = {"gateway": {"limits": {"requests_per_second": 1_000_000}}}


async def _start_relay(stack: AsyncExitStack, database: str) -> str:
    """Gives the database's address from afar."""
    url, port = sa.make_url(database), free_port()
    relay = await asyncio.create_subprocess_exec(
        *("node", BENCH / "load/relay.mjs", str(port), str(url.port), str(ROUND_TRIP_MS)),
        stdout=subprocess.PIPE,
    )
    stack.push_async_callback(relay.wait)
    stack.callback(relay.kill)
    await relay.stdout.readline()
    return url.set(port=port).render_as_string(hide_password=False)


async def _rate(gateways: list[Gateway], job: dict[str, float]) -> Figures | None:
    client = await gateways[0].tenant().client()
    text = json.dumps(job | {"ports": [gateway.port for gateway in gateways], "token": client.token})
    command, patience = ("node", BENCH / "load/distance.mjs"), job["seconds"] + _PATIENCE_SECONDS
    try:
        rate = await asyncio.to_thread(
            subprocess.check_output, command, input=text.encode(), timeout=patience
        )
    except subprocess.SubprocessError as error:
        print(f"{DISTANCE:10}{len(gateways)} of {GATEWAYS} gateways failed: {error}", flush=True)
        return None
    print(f"{DISTANCE:10}{len(gateways)} of {GATEWAYS:<9}{float(rate):12,.0f}/s", flush=True)
    return {"rate": float(rate)}


async def measure(names: list[str], clients: int, rounds: int, seconds: float) -> dict[str, Figures | None]:
    """Each server's medians. Muster's also have the round trips of its lone commits."""
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(scratch_database("postgres"))
        counts = (await round_trips(database)).values()
        far, gateways = await _start_relay(stack, database), []
        for _ in range(GATEWAYS):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            gateways.append(
                await stack.enter_async_context(aclosing(Gateway(folder, far, settings=_SETTINGS)))
            )
            await gateways[-1].start()
        job = {"clients": clients, "seconds": _LONGER * seconds, "warm_up": seconds}
        rates = {name: [] for name in names}
        for _ in range(rounds):
            for name in names:
                rates[name].append(await _rate(gateways[:1] if name == ONE_GATEWAY else gateways, job))
    results = {name: medians(each) for name, each in rates.items()}
    if ours := results.get("muster"):
        ours |= {"fewest_round_trips": min(counts), "most_round_trips": max(counts)}
    return results
