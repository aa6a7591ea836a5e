"""Shorthands for the registry's mutations."""

import secrets

WORKER_FIELDS = """
    id kind displayName status statusNote readinessTtlSeconds capabilityHash settlementAccountRef
    owningPrincipal recordVersion createdAt updatedAt
    subject { kind ref }
    definition { definitionId version hash }
    readiness { ready reason fence expiresAt }
    concurrency { maxConcurrent current }
    capabilities { ref hash }
    eligibility { canBid reason detail blockers }
"""


async def register(client, id=None, **fields):
    """Register a worker, by default over a new external system, and return it."""
    defaults = {
        "kind": "EXTERNAL_WORK_SYSTEM",
        "subject": {"kind": "EXTERNAL_SYSTEM", "ref": f"system-{secrets.token_hex(6)}"},
    }
    if id is not None:
        fields["id"] = id
    payload = await client.mutate("registerWorker", f"worker {{ {WORKER_FIELDS} }}", **defaults | fields)
    assert payload["error"] is None, payload["error"]
    return payload["worker"]


async def report(client, id, fence, ready=True, reason=None):
    """Report readiness and return the payload, which may hold a refusal."""
    selection = f"worker {{ {WORKER_FIELDS} }} cursor"
    return await client.mutate(
        "reportWorkerReadiness", selection, id=id, fence=fence, ready=ready, reason=reason
    )
