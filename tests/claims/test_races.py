"""Many claims at once: through two gateways on PostgreSQL, and through one on SQLite."""

import asyncio
from collections import defaultdict
from datetime import timedelta
from functools import partial

import pytest

from muster.fleet import expiry, holds
from muster.fleet.background.leader import Leader
from muster.fleet.jobs import SWEEP_SECONDS
from muster.store.queries.claims import CLAIMS
from muster.store.queries.due_rows import DueRows
from tests.execution.sites import new_owner, open_site
from tests.support.claims import (
    open_claims,
    ready_worker,
    refusal_counts,
    release,
    take_claim,
    try_claim,
    until_ended,
)
from tests.support.pools import instant, now
from tests.support.workers import report
from tests.workers.steps import READINESS_STREAM

CLAIM_CHANGES = """{
    changes(first: 500, filter: {topics: [CLAIM]}) {
        changes { ... on ClaimChanged { claim { id } claimState } }
    }
}"""


async def test_a_hundred_racing_claims_win_exactly_the_three_slots(backend, database, embed_gateway):
    near = await (await embed_gateway(database)).tenant().client()
    far = near.via(await embed_gateway(database)) if backend == "postgres" else near
    await ready_worker(near, "w", maxConcurrent=3)

    async with far.subscribe(READINESS_STREAM) as stream:
        answers = await asyncio.gather(*(try_claim(door, workerId="w") for door in [near, far] * 50))

        won = [answer["claim"] for answer in answers if answer["claim"]]
        assert [refusal_counts(answer) for answer in answers if answer["error"]] == [{"AT_CAPACITY": 1}] * 97
        assert await open_claims(near, "w") == {claim["id"] for claim in won}
        assert len(won) == 3

        for claim in won:
            await release(near, claim)
        await report(near, "w", 2, ready=False)  # Marks the end, so that an extra change would show.
        reasons = [change["eligibility"]["reason"] for change in await stream.take(3)]
        assert reasons == ["AT_CAPACITY", None, "NOT_READY"]


async def test_racing_claims_by_filter_fill_every_slot_and_no_more(client):
    for name in "abc":
        await ready_worker(client, name, maxConcurrent=2)

    answers = await asyncio.gather(*(try_claim(client, filter={}) for _ in range(20)))

    assert sorted(answer["claim"]["worker"]["id"] for answer in answers if answer["claim"]) == list("aabbcc")
    assert [refusal_counts(answer) for answer in answers if answer["error"]] == [{"AT_CAPACITY": 3}] * 14


async def test_a_release_that_races_expiry_ends_the_claim_once(client):
    await ready_worker(client, "w")
    staying = await take_claim(client, workerId="w")

    async def release_late(seconds):
        claim = await take_claim(client, workerId="w", ttlSeconds=1)
        await asyncio.sleep(instant(claim["expiresAt"]) + seconds - now())
        return await release(client, claim)

    async def release_once_expired():
        claim = await take_claim(client, workerId="w", ttlSeconds=1)
        await until_ended(client, claim)
        return await release(client, claim)

    # Spread over one sweep, so that releases land on both sides of it.
    racing = (release_late(SWEEP_SECONDS * step / 20) for step in range(20))
    ended = await asyncio.gather(*racing, release_once_expired())

    assert ended[-1]["state"] == "EXPIRED"
    logged = defaultdict(list)
    for change in (await client.query(CLAIM_CHANGES))["changes"]["changes"]:
        logged[change["claim"]["id"]].append(change["claimState"])
    for claim in ended:
        assert claim["state"] in ("RELEASED", "EXPIRED")
        assert logged[claim["id"]] == ["ACTIVE", claim["state"]]
    assert await open_claims(client, "w") == {staying["id"]}


@pytest.mark.parametrize("order", [("RELEASED", "EXPIRED"), ("EXPIRED", "RELEASED")], ids="-".join)
async def test_of_a_release_and_a_sweep_that_arrive_together_the_first_ends_the_claim(database, order):
    owner = new_owner()
    async with open_site(database) as site:
        leader = Leader(site.store, fence=1)
        leader.uptime.note_write(site.store.clock.time - timedelta(seconds=1))
        await site.register(owner, "w")
        await site.report(owner, "w", 1)
        taken = await site.mutate(owner, "claimWorker", "claim { id }", key="k", workerId="w", ttlSeconds=1)
        site.store.clock.time += timedelta(seconds=1)

        async def sweep():
            await site.store.writer.submit(
                owner.tenant, partial(expiry.expire, site.fleet, leader, CLAIMS, DueRows(50))
            )

        endings = {
            "RELEASED": holds.release_claim(site.fleet, owner, taken["claim"]["id"]),
            "EXPIRED": sweep(),
        }
        await asyncio.gather(*(endings[state] for state in order))

        changes = (await site.query(owner, CLAIM_CHANGES))["changes"]["changes"]
        assert [change["claimState"] for change in changes] == ["ACTIVE", order[0]]
