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


async def report(client, id, fence, ready=True, reason=None, **fields):
    """Report readiness and return the payload, which may hold a refusal."""
    selection = f"worker {{ {WORKER_FIELDS} }} cursor"
    return await client.mutate(
        "reportWorkerReadiness", selection, id=id, fence=fence, ready=ready, reason=reason, **fields
    )


def labelled(**labels):
    return [{"key": key, "value": value} for key, value in labels.items()]


async def apply(client, *workers, dry_run=False):
    """Return a payload for each. By default a worker is a queue over the external system of its id."""
    document = """mutation ($inputs: [ApplyWorkerInput!]!, $dryRun: Boolean!) {
        applyWorkers(inputs: $inputs, dryRun: $dryRun) {
            outcome fields { field before after } worker { id status recordVersion } error { code message }
        }
    }"""
    inputs = [
        {"kind": "QUEUE", "subject": {"kind": "EXTERNAL_SYSTEM", "ref": each.get("id")}} | each
        for each in workers
    ]
    return (await client.query(document, inputs=inputs, dryRun=dry_run))["applyWorkers"]


async def listed(client, wanted=None):
    document = "query ($filter: WorkerFilter) { workers(filter: $filter, first: 500) { nodes { id } } }"
    return [node["id"] for node in (await client.query(document, filter=wanted))["workers"]["nodes"]]


async def read(client, id, selection):
    return (await client.query(f"query ($id: ID!) {{ worker(id: $id) {{ {selection} }} }}", id=id))["worker"]


async def change_many(client, mutation, wanted, **fields):
    """Return how many were changed, and how many skipped."""
    payload = await client.mutate(mutation, "changed skipped", filter=wanted, **fields)
    assert payload["error"] is None, payload["error"]
    return payload["changed"], payload["skipped"]
