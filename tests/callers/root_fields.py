"""One case for each root field of the schema, and the things that the cases name.

To add a field: have `populate` make what it acts on, and add a line to a table. `$name` stands for
the entry of that name in what `populate` returns.
"""

import json
from string import Template
from typing import NamedTuple
from unittest.mock import ANY

from tests.support.claims import take_claim
from tests.support.pools import declare
from tests.support.workers import WORKER_FIELDS, register, report

DENIED = {"error": {"code": "PERMISSION_DENIED"}}
NOT_FOUND = {"error": {"code": "NOT_FOUND"}}
SUCCEEDED = {"error": None}
OUTCOME = "{ error { code } }"
TALLY = "{ changed skipped }"
NOBODY = {"changed": 0, "skipped": 0}


class Case(NamedTuple):
    """`scopes`: any one of them admits a caller that has those in `also`.

    `stranger_sees`: the answer in another, empty tenant.
    """

    scopes: str
    call: str
    stranger_sees: object = ANY
    also: str = ""


async def populate(client, pools):
    """Make one of everything. `pools` gathers the gateway's pools, as one left out would be drained."""
    agent = {"definitionId": "private-definition", "version": "1"}
    published = await client.mutate("publishDefinition", "definition { hash }", **agent, content="private")
    await register(
        client,
        "private-agent",
        kind="AI_AGENT",
        subject={"kind": "AGENT_DEFINITION", "ref": agent["definitionId"]},
        definition=agent | published["definition"],
    )
    await report(client, "private-agent", 1)
    await client.mutate("putRecipient", ref="private-desk", available=True, maxConcurrent=7)
    await register(client, kind="QUEUE", subject={"kind": "RECIPIENT", "ref": "private-desk"})
    await client.mutate("setWorkerStatus", id="private-desk", expectedVersion=1, status="DISABLED")
    await register(client, "private-spare")
    tenant = (await client.query("{ viewer { tenant } }"))["viewer"]["tenant"]
    pool = f"pool-of-{tenant}"
    pools[pool] = {"tenant": tenant}
    await declare(client, pool, {"pools": pools})
    acquired = await client.mutate("acquireLease", "lease { id }", key="private-key", pool=pool)
    work = {"key": "private-key", "workerId": "private-agent"}
    claim = await take_claim(client, **work, ttlSeconds=600)
    started = await client.mutate(
        "startDelegation", "delegation { id } message { id }", **work, body="private"
    )
    begun = await client.mutate("beginRun", "run { id }", **work, ttlSeconds=600)
    nobody = {"ids": []}
    submitted = await client.mutate(
        "submitTask", "task { id }", key="private-key", selector=nobody, body="private"
    )
    batched = await client.mutate("submitTask", "task { id }", key="private-batch", selector=nobody, body=1)
    cancelled = await client.mutate("submitTask", "task { id }", key="private-end", selector=nobody, body=1)
    await client.mutate("cancelTask", id=cancelled["task"]["id"])
    for name in ("hidden-throttle", "used-throttle"):
        await client.mutate("putThrottle", name=name, maxRunning=1)
    await client.mutate(
        "submitTask", key="throttled", selector=nobody, body=1, throttles=[{"name": "used-throttle"}]
    )
    made = await client.mutate("createWorkerToken", "token { id }", workerId="private-agent")
    for name in ("private-schedule", "private-doomed"):
        task = {"selector": nobody, "body": "private"}
        await client.mutate("putSchedule", name=name, cron="0 0 1 1 *", task=task, paused=True)
        hook = {"url": "http://127.0.0.1/private", "document": "subscription { changes { cursor } }"}
        await client.mutate("putWebhook", name=name, **hook, paused=True)
    return {
        "task": submitted["task"]["id"],
        "throttle": "hidden-throttle",
        "used_throttle": "used-throttle",
        "batched": batched["task"]["id"],
        "cancelled": cancelled["task"]["id"],
        "token": made["token"]["id"],
        "claim": claim["id"],
        "delegation": started["delegation"]["id"],
        "message": started["message"]["id"],
        "run": begun["run"]["id"],
        "pool": pool,
        "lease": acquired["lease"]["id"],
        "worker": "private-agent",
        "spare": "private-spare",
        "definition": agent["definitionId"],
        "hash": published["definition"]["hash"],
        "recipient": "private-desk",
    }


# Every write but a report that only advances the fence, or a renewal, moves the cursor.
EVERYTHING = f"""{{
    cursor
    workers {{ nodes {{ {WORKER_FIELDS} }} }}
    definitions(definitionId: $definition) {{ version content }}
    recipient(ref: $recipient) {{ available maxConcurrent current }}
    pool(name: $pool) {{ state leases {{ nodes {{ id state expiresAt }} }} }}
    claim(id: $claim) {{ state expiresAt }}
    task(id: $task) {{ state priority }}
    schedules {{ nodes {{ name paused }} }}
    webhooks {{ name url paused }}
    throttles {{ name maxRunning }}
    tokens(first: 500) {{ nodes {{ id revokedAt }} }}
    delegation(id: $delegation) {{
        state messages {{ state }} run {{ abortRequested claim {{ expiresAt }} }}
    }}
}}"""

SUBJECT = "{kind: AGENT_DEFINITION, ref: $definition}"
PIN = '{definitionId: $definition, version: "1", hash: $hash}'
SAME_ID = '{id: $worker, kind: HUMAN, subject: {kind: HUMAN_PRINCIPAL, ref: "reviewer"}}'
VERSIONED = "id: $worker, expectedVersion: 1"
DISABLED = "filter: {ids: [$recipient]}"
POOLED_TASK = '{key: "pooled", selector: {ids: []}, body: 1, pool: $pool}'
KEY = 'key: "private-key"'
SCHEDULE = 'name: "private-schedule"'
DOOMED = 'name: "private-doomed"'
RARE_JOB = 'cron: "0 0 29 2 *", task: {selector: {ids: []}, body: 1}'
# Each use of a case must find the schedule again. It takes DISPATCH, which is therefore tried last.
PUT_BACK = f"putSchedule(input: {{{DOOMED}, {RARE_JOB}}}) {OUTCOME}"
IDLE_HOOK = 'url: "http://127.0.0.1/", document: "subscription { changes { cursor } }", paused: true'
HOOK_BACK = f"putWebhook(input: {{{DOOMED}, {IDLE_HOOK}}}) {OUTCOME}"

QUERIES = {
    "viewer": Case("READ", "{ tenant }"),
    "node": Case("READ", "(id: $worker) { id }", None),
    "cursor": Case("READ", ""),
    "changes": Case("READ", "{ changes { cursor } }", {"changes": []}),
    "recentChanges": Case("READ", "{ cursor }", []),
    "worker": Case("READ", "(id: $worker) { id }", None),
    "workerBySubject": Case("READ", f"(subject: {SUBJECT}) {{ id }}", None),
    "workers": Case("READ", "{ totalCount nodes { id } }", {"totalCount": 0, "nodes": []}),
    "workerStats": Case("READ", "{ total canBid }", {"total": 0, "canBid": 0}),
    "bidEligibility": Case("READ", "(workerId: $worker) { canBid }", None),
    "authorizeBid": Case(
        "READ", "(workerId: $worker) { capabilityHash error { code } }", DENIED | {"capabilityHash": None}
    ),
    "recipient": Case("READ", "(ref: $recipient) { ref }", None),
    "definitions": Case("READ", "(definitionId: $definition) { content }", []),
    "pool": Case("READ", "(name: $pool) { name }", None),
    "pools": Case("READ", "{ name }", []),
    "lease": Case("READ", "(id: $lease) { id }", None),
    "tokens": Case(
        "MANAGE_ACCESS WRITE", "(first: 2) { nodes { workerId } }", {"nodes": [{"workerId": None}]}
    ),
    "task": Case("READ", "(id: $task) { id }", None),
    "tasks": Case("READ", "(filter: {forWorker: $worker}) { asOf }"),
    "taskQueues": Case("READ", "{ queued }", []),
    "taskStats": Case("READ", "{ total }", {"total": 0}),
    "impact": Case("READ", "(filter: {}) { workers openRuns }", {"workers": 0, "openRuns": 0}),
    "schedule": Case("READ", '(name: "private-schedule") { body }', None),
    "schedules": Case("READ", "{ totalCount nodes { id } }", {"totalCount": 0, "nodes": []}),
    "webhooks": Case("READ", "{ url }", []),
    "throttles": Case("READ", "{ name }", []),
    "usage": Case(
        "READ",
        '(from: "2000-01-01T00:00:00Z", to: "2999-01-01T00:00:00Z") { rows { runs } }',
        {"rows": [{"runs": 0}]},
    ),
    "claim": Case("READ", "(id: $claim) { id }", None),
    "delegation": Case("READ", "(id: $delegation) { id }", None),
    "delegations": Case("READ", "{ totalCount nodes { id } }", {"totalCount": 0, "nodes": []}),
}

MUTATIONS = {
    "registerWorker": Case("WRITE", f"(input: {SAME_ID}) {{ created }}", {"created": True}),
    "registerWorkers": Case("WRITE", f"(inputs: [{SAME_ID}]) {{ created }}", [{"created": True}]),
    "applyWorkers": Case("WRITE", f"(inputs: [{SAME_ID}]) {{ outcome }}", [{"outcome": "CREATED"}]),
    "setWorkersStatus": Case("WRITE MODERATE", f"(input: {{{DISABLED}, status: PAUSED}}) {TALLY}", NOBODY),
    "drainWorkers": Case("WRITE MODERATE", f"(input: {{{DISABLED}, deadlineSeconds: 0}}) {TALLY}", NOBODY),
    "archiveWorkers": Case("WRITE MODERATE", "(input: {filter: {ids: [$spare]}}) { cursor }"),
    "adoptWorkers": Case("MANAGE_ACCESS", f"(input: {{{DISABLED}}}) {TALLY}", NOBODY, also="WRITE"),
    "updateWorker": Case("WRITE", f"(input: {{{VERSIONED}, maxConcurrent: 1}}) {OUTCOME}", DENIED),
    "setWorkerStatus": Case("WRITE MODERATE", f"(input: {{{VERSIONED}, status: PAUSED}}) {OUTCOME}", DENIED),
    "rePinWorkerDefinition": Case("WRITE", f"(input: {{{VERSIONED}, definition: {PIN}}}) {OUTCOME}", DENIED),
    "reportWorkerReadiness": Case(
        "WRITE", f"(input: {{id: $worker, fence: 2, ready: true}}) {OUTCOME}", DENIED
    ),
    "createToken": Case("MANAGE_ACCESS", '(input: {principal: "owner", scopes: [READ]}) { secret }'),
    "createWorkerToken": Case("WRITE", f"(input: {{workerId: $worker}}) {OUTCOME}", DENIED),
    "createTaskToken": Case("READ", f"(input: {{taskId: $task}}) {OUTCOME}", NOT_FOUND),
    "revokeToken": Case("MANAGE_ACCESS WRITE DISPATCH", f"(input: {{id: $token}}) {OUTCOME}", NOT_FOUND),
    "publishDefinition": Case(
        "DIRECTORY",
        f'(input: {{definitionId: $definition, version: "1", content: "other"}}) {OUTCOME}',
        SUCCEEDED,
    ),
    "putRecipient": Case(
        "DIRECTORY",
        "(input: {ref: $recipient, current: 3}) { recipient { maxConcurrent } }",
        {"recipient": {"maxConcurrent": None}},
    ),
    "refreshRecipients": Case("DIRECTORY", "(refs: [$recipient]) { cursor }"),
    "acquireLease": Case("DISPATCH", f"(input: {{{KEY}, pool: $pool}}) {OUTCOME}", NOT_FOUND),
    "renewLease": Case("DISPATCH", f"(input: {{id: $lease}}) {OUTCOME}", NOT_FOUND),
    "releaseLease": Case("DISPATCH MODERATE", f"(input: {{id: $lease}}) {OUTCOME}", NOT_FOUND),
    "drainPool": Case("ADMIN", f"(input: {{name: $pool}}) {OUTCOME}", NOT_FOUND),
    "resumePool": Case("ADMIN", f"(input: {{name: $pool}}) {OUTCOME}", NOT_FOUND),
    "claimWorker": Case("DISPATCH", f"(input: {{{KEY}, workerId: $worker}}) {OUTCOME}", NOT_FOUND),
    "renewClaim": Case("DISPATCH", f"(input: {{id: $claim}}) {OUTCOME}", NOT_FOUND),
    "releaseClaim": Case("DISPATCH MODERATE", f"(input: {{id: $claim}}) {OUTCOME}", NOT_FOUND),
    "startDelegation": Case(
        "DISPATCH", f"(input: {{{KEY}, workerId: $worker, body: 1}}) {OUTCOME}", NOT_FOUND
    ),
    "followUpDelegation": Case(
        "DISPATCH MODERATE", f"(input: {{{KEY}, id: $delegation, body: 1}}) {OUTCOME}", NOT_FOUND
    ),
    "cancelMessage": Case("DISPATCH", f"(input: {{id: $message}}) {OUTCOME}", NOT_FOUND),
    "stopDelegation": Case(
        "DISPATCH MODERATE", f"(input: {{{KEY}, id: $delegation, waitMs: 0}}) {OUTCOME}", NOT_FOUND
    ),
    "submitTask": Case("DISPATCH", f"(input: {POOLED_TASK}) {OUTCOME}", NOT_FOUND),
    "submitTasks": Case("DISPATCH", f"(inputs: [{POOLED_TASK}]) {OUTCOME}", [NOT_FOUND]),
    "updateTask": Case(
        "DISPATCH WRITE MODERATE", f"(input: {{id: $task, priority: 1}}) {OUTCOME}", NOT_FOUND
    ),
    "cancelTask": Case("DISPATCH WRITE MODERATE", f"(input: {{id: $task}}) {OUTCOME}", NOT_FOUND),
    "cancelTasks": Case(
        "DISPATCH WRITE MODERATE", f"(input: {{filter: {{ids: [$batched]}}, dryRun: true}}) {TALLY}", NOBODY
    ),
    "retryTasks": Case(
        "DISPATCH WRITE MODERATE", f"(input: {{filter: {{ids: [$cancelled]}}, dryRun: true}}) {TALLY}", NOBODY
    ),
    "sendTaskMessage": Case(
        "DISPATCH WRITE MODERATE", f"(input: {{{KEY}, id: $task, body: 1}}) {OUTCOME}", NOT_FOUND
    ),
    "putSchedule": Case("DISPATCH MODERATE", f"(input: {{{SCHEDULE}, paused: true}}) {OUTCOME}", NOT_FOUND),
    "triggerSchedule": Case("DISPATCH MODERATE", f"(input: {{{KEY}, {SCHEDULE}}}) {OUTCOME}", NOT_FOUND),
    "deleteSchedule": Case("MODERATE DISPATCH", f"(input: {{{DOOMED}}}) {OUTCOME} {PUT_BACK}", NOT_FOUND),
    "putWebhook": Case("DISPATCH MODERATE", f"(input: {{{SCHEDULE}, paused: true}}) {OUTCOME}", NOT_FOUND),
    "deleteWebhook": Case("DISPATCH MODERATE", f"(input: {{{DOOMED}}}) {OUTCOME} {HOOK_BACK}", NOT_FOUND),
    "putThrottle": Case(
        "MODERATE",
        "(input: {name: $throttle}) { throttle { maxRunning } }",
        {"throttle": {"maxRunning": None}},
    ),
    "deleteThrottle": Case("MODERATE", f"(input: {{name: $used_throttle}}) {OUTCOME}", NOT_FOUND),
    "beginRun": Case("WRITE", f"(input: {{{KEY}, workerId: $worker}}) {OUTCOME}", DENIED),
    "beginRuns": Case("WRITE", f"(input: {{{KEY}, workerId: $worker, count: 2}}) {OUTCOME}", [DENIED]),
    "settleRuns": Case("WRITE", f"(inputs: [{{id: $run, outcome: FAILED}}]) {OUTCOME}", [NOT_FOUND]),
    "continueRun": Case("WRITE", f"(input: {{{KEY}, id: $run}}) {OUTCOME}", NOT_FOUND),
    "saveStep": Case("WRITE", f'(input: {{runId: $run, name: "draft"}}) {OUTCOME}', NOT_FOUND),
    "settleRun": Case("WRITE", f"(input: {{id: $run, outcome: FAILED}}) {OUTCOME}", NOT_FOUND),
}

# A stream's case selects each change's actor, and `populate` causes at least one such change.
SUBSCRIPTIONS = {
    "readinessChanges": Case("READ", "{ changes { actor } }"),
    "taskChanges": Case("READ", "{ changes { actor } }"),
    "leaseChanges": Case("READ", "{ changes { actor } }"),
    "changes": Case("READ", "{ changes { actor } }"),
}
LIVE = {"live": Case("READ", "{ log: changes(first: 1) { changes { actor } } }")}

CASES = {"query": QUERIES, "mutation": MUTATIONS, "subscription": SUBSCRIPTIONS | LIVE}


def fill(template, things):
    return Template(template).substitute({name: json.dumps(value) for name, value in things.items()})


def document(kind, field, things):
    return fill(f"{kind} {{ {field} {CASES[kind][field].call} }}", things)
