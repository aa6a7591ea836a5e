"""Claims by filter that share a commit choose as they would one by one, from one reading of the ranking."""

import asyncio
import random

import pytest

from muster.fleet.claims.claim import claim_worker
from muster.fleet.workers.edit import report_worker_readiness
from muster.model.claims import ClaimRequest
from muster.model.errors import Refusal
from muster.model.worker_requests import WorkerFilter
from muster.model.workers import WorkerKind
from tests.execution.sites import new_owner, open_site
from tests.support.statements import statements_sent

KINDS = (WorkerKind.QUEUE, WorkerKind.HUMAN)
FILTERS = [WorkerFilter(), *(WorkerFilter(kinds=(kind,)) for kind in KINDS)]


@pytest.fixture
async def site(database):
    async with open_site(database) as site:
        yield site


async def fleet_of(site, ceilings):
    owner = new_owner()
    for number, ceiling in enumerate(ceilings):
        await site.register(owner, f"w{number}", kind=KINDS[number % 2].name, maxConcurrent=ceiling)
        await site.report(owner, f"w{number}", 1)
    return owner


async def claim(site, owner, number, wanted):
    try:
        request = ClaimRequest(worker_id=None, filter=wanted, pool=None, ttl_seconds=60)
        return (await claim_worker(site.fleet, owner, f"key-{number}", request)).value.worker_id
    except Refusal:
        return None


@pytest.mark.parametrize("seed", range(4))
async def test_claims_and_reports_in_one_commit_end_as_they_do_one_by_one(site, seed):
    chance = random.Random(seed)
    ceilings = [chance.choice([1, 2, 5, None]) for _ in range(8)]
    script = [
        chance.choice(FILTERS)
        if chance.random() < 0.85
        else (f"w{chance.randrange(8)}", chance.random() < 0.6)
        for _ in range(60)
    ]

    async def do(owner, number, step):
        if isinstance(step, WorkerFilter):
            return await claim(site, owner, number, step)
        await report_worker_readiness(site.fleet, owner, step[0], 2 + number, ready=step[1], reason=None)
        return None

    alone, together = await fleet_of(site, ceilings), await fleet_of(site, ceilings)
    expected = [await do(alone, *step) for step in enumerate(script)]

    assert await asyncio.gather(*(do(together, *step) for step in enumerate(script))) == expected
    assert len(set(expected)) > 5


async def test_more_claims_in_a_commit_cost_no_more_statements(site, monkeypatch):
    monkeypatch.setattr("muster.store.writer.MAX_BATCH_SECONDS", 60)

    async def cost_of(count):
        owner = await fleet_of(site, [None] * 30)
        with statements_sent() as sent:
            chosen = await asyncio.gather(*(claim(site, owner, n, FILTERS[1 + n % 2]) for n in range(count)))
        assert all(chosen)
        return len(sent)

    assert await cost_of(30) == await cost_of(6)
