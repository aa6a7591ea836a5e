"""Shorthands for claims."""

import secrets

from tests.support.pools import LEASE_FIELDS, succeeded_with
from tests.support.waiting import eventually
from tests.support.workers import register, report

CLAIM_FIELDS = f"""
    id state holder capabilityHash settlementAccountRef acquiredAt expiresAt endedAt
    worker {{ id }} definition {{ definitionId version hash }} lease {{ {LEASE_FIELDS} }}
"""
CLAIM = f"claim {{ {CLAIM_FIELDS} }}"


async def ready_worker(client, id, **fields):
    await register(client, id, **fields)
    return succeeded_with(await report(client, id, 1), "worker")


async def try_claim(client, key=None, **fields):
    """Return the payload of claimWorker."""
    return await client.mutate("claimWorker", CLAIM, key=key or secrets.token_hex(8), **fields)


async def take_claim(client, key=None, **fields):
    claim = succeeded_with(await try_claim(client, key, **fields), "claim")
    assert claim["state"] == "ACTIVE"
    return claim


async def try_renew(client, claim, **fields):
    return await client.mutate("renewClaim", CLAIM, id=claim["id"], **fields)


async def release(client, claim):
    return succeeded_with(await client.mutate("releaseClaim", CLAIM, id=claim["id"]), "claim")


async def current(client, claim):
    document = f"query ($id: ID!) {{ claim(id: $id) {{ {CLAIM_FIELDS} }} }}"
    return (await client.query(document, id=claim["id"]))["claim"]


async def until_ended(client, claim):
    async def ended():
        latest = await current(client, claim)
        return latest["state"] != "ACTIVE" and latest

    return await eventually(ended)


async def open_claims(client, worker_id):
    """The ids of a worker's open claims, which must be all of its load."""
    document = "query ($id: ID!) { worker(id: $id) { concurrency { current } claims { id } } }"
    worker = (await client.query(document, id=worker_id))["worker"]
    assert worker["concurrency"]["current"] == len(worker["claims"])
    return {claim["id"] for claim in worker["claims"]}


def refusal_counts(payload):
    """Return the count for each reason, from an answer that must be REFUSED."""
    assert payload["claim"] is None, payload
    assert payload["error"]["code"] == "REFUSED", payload
    return {row["reason"]: row["count"] for row in payload["error"]["refusals"] if row["count"]}
