"""Scenes in which a dispatcher claims workers and leases machines."""

from collections.abc import Iterator
from functools import partial

from muster.cli.demo.scenes import Scene, rng, sleep_between
from muster.client import Client

_WANTED_CAPABILITIES = ("build", "build", "build", "approve", "deploy", "review", "support", "translate")
# Pool, group and priority. `default` has four slots.
_JOBS = (
    ("default", "hotfix", 10),
    *[("default", "pull-requests", 5)] * 3,
    *[("default", "nightly", 0)] * 4,
    ("gpu", "evaluation", 0),
)
_POISONED_SHARE = 0.05


def scenes(client: Client) -> Iterator[Scene]:
    for capability in _WANTED_CAPABILITIES:
        yield partial(_claim, client, capability)
    for job in _JOBS:
        yield partial(_lease, client, *job)


async def _claim(client: Client, capability: str) -> None:
    async with client.claims.acquire(capabilities=[capability]):
        await sleep_between(5, 20)


async def _lease(client: Client, pool: str, group: str, priority: int) -> None:
    async with client.leases.acquire(pool, group=group, priority=priority) as lease:
        await sleep_between(5, 14)
        if rng.random() < _POISONED_SHARE:
            await lease.poison("Out of memory")
