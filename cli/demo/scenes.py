"""Helpers for the demo's scenes. A scene is one simulated activity, which is repeated for ever."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from typing import NoReturn

from muster.client import Client, Failure, HoldLost, Json, MusterError, Outage, PayloadError, Run
from muster.fleet.background.loops import surviving

log = logging.getLogger(__name__)

Scene = Callable[[], Awaitable[None]]

rng = random.Random()  # noqa: S311


async def keep_playing(scene: Scene) -> NoReturn:
    while True:
        with surviving("A scene of the demo"):
            try:
                await scene()
            except (PayloadError, HoldLost, Outage) as error:
                # The viewer may pause, stop, revoke or drain anything at any time.
                log.debug("A scene of the demo was cut short: %s", error)
        await sleep_between(1, 4)


async def sleep_between(least_seconds: float, most_seconds: float) -> None:
    await asyncio.sleep(rng.uniform(least_seconds, most_seconds))


async def call_a_model(run: Run, least_tokens: int, most_tokens: int) -> None:
    tokens = rng.randint(least_tokens, most_tokens)
    await run.spend(tokens=tokens, cost_micros=12 * tokens)


async def serve(client: Client, worker_id: str, perform: Callable[[Run], Awaitable[object]]) -> None:
    async def work(run: Run) -> object:
        try:
            return await perform(run)
        except Failure:
            raise
        except MusterError as error:  # The viewer may stop or revoke anything at any time.
            raise Failure({"error": str(error)}) from None

    async with client.workers.serving(worker_id, work, ttl=30):
        await asyncio.Event().wait()


async def mutate(client: Client, mutation: str, selection: str = "", **fields: object) -> Json:
    """Calls a mutation that the client has no method for, and returns its payload."""
    input_type = f"{mutation[0].upper()}{mutation[1:]}Input"
    document = f"""
        mutation ($input: {input_type}!) {{
            {mutation}(input: $input) {{ {selection} error {{ code message }} }}
        }}
    """
    return await client.mutate(document, fields)
