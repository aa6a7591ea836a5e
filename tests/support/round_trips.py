"""Counts the round trips to PostgreSQL of a lone write, on the wire."""

import itertools
import math
from collections import defaultdict
from contextlib import asynccontextmanager

import sqlalchemy as sa

from tests.execution.sites import new_owner, open_site
from tests.support.links import open_link
from tests.support.tasks import FOR_HELPERS, able

_REPEATS = 10


@asynccontextmanager
async def relayed(database, delay=0):
    """Yields a link to the database, and the address that leads through it."""
    url = sa.make_url(database)
    async with open_link(url.port, delay) as link:
        yield link, url.set(port=link.port).render_as_string(hide_password=False)


async def round_trips(database):
    """By mutation, once its statements are prepared. Each includes what its answer reads."""
    fewest, keys, owner = defaultdict(lambda: math.inf), map(str, itertools.count()), new_owner()
    async with relayed(database) as (link, address), open_site(address) as site:

        async def write(mutation, selection="__typename", **fields):
            before = link.sends
            payload = await site.mutate(owner, mutation, selection, **fields)
            fewest[mutation] = min(fewest[mutation], link.sends - before)
            return payload

        await site.register(owner, "w", capabilities=able("help"))
        for fence in range(1, _REPEATS + 1):
            await write("reportWorkerReadiness", "worker { id }", id="w", fence=fence, ready=True)
            await write("submitTask", "task { id }", key=next(keys), selector=FOR_HELPERS, body="job")
            begun = await write("beginRun", "run { id task { body } }", key=next(keys), workerId="w")
            await write("continueRun", key=next(keys), id=begun["run"]["id"], update="half")
            await write("settleRun", id=begun["run"]["id"], outcome="COMPLETED", result="done")
    return dict(fewest)
