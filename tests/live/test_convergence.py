"""Whatever is written, through whichever gateway, a live query ends equal to the same query asked afresh."""

import asyncio
import secrets
from contextlib import AsyncExitStack
from itertools import pairwise
from random import Random

import pytest
from graphql import build_client_schema, get_introspection_query, get_named_type

from tests.support.live import following
from tests.support.waiting import eventually
from tests.support.webhooks import IDLE, allowing

pytestmark = pytest.mark.heavy

NAMES = [f"w{number}" for number in range(8)]
LEAST_ROUNDS, MOST_ROUNDS = 3, 30
ROW = """nodes {
    id displayName status owningPrincipal drainDeadline labels { key value }
    eligibility { reason } concurrency { current }
}"""
QUERIES = [
    f'{{ workers(filter: {{labels: [{{key: "zone", values: ["a"]}}]}}, first: 3) {{ totalCount {ROW} }} }}',
    f"{{ workers(filter: {{canBid: true}}, orderBy: DISPLAY_NAME, descending: true) {{ {ROW} }} }}",
    "{ workers(orderBy: LAST_SEEN_AT, first: 4) { nodes { id lastSeenAt } } }",
    "{ workers(filter: {archived: true}) { nodes { id } } }",
    '{ workerStats(filter: {capabilities: ["gpu"]}) { total canBid } }',
    "{ tasks(orderBy: QUEUE) { nodes { id state waitingOn { reason } } } taskQueues { queued } }",
    "{ workerStats { total canBid refusals { reason count } } }",
    "{ pool { state refusing queue { totalCount nodes { id queuePosition } } } }",
    "{ delegations(filter: {states: [STARTING, ACTIVE]}) { nodes { id state pendingMessage { body } } } }",
    "{ throttles { name maxRunning } schedules { nodes { name lastTask { id } } } webhooks { name url } }",
    '{ cursor tokens { nodes { id revokedAt } } recipient(ref: "desk") { current } }',
]


class Writes:
    """Random input for every mutation. `made` keeps the ids that earlier ones returned."""

    def __init__(self, random):
        self.random = random
        self.made = {
            kind: ["none"] for kind in ("lease", "claim", "delegation", "message", "run", "token", "task")
        }
        self.versions = dict.fromkeys(NAMES, 1)
        self.pin = {"definitionId": "d", "version": "0", "hash": "none"}
        self.fence = 0
        self.succeeded = set()

    def inputs(self):
        choose, name = self.random.choice, self.random.choice(NAMES)
        self.fence += 1

        def recent(kind):
            return {"id": choose(self.made[kind][-3:])}

        key, lasting = {"key": secrets.token_hex(8)}, {"ttlSeconds": 600}
        worker = {"id": name, "kind": "AI_AGENT", "subject": {"kind": "EXTERNAL_SYSTEM", "ref": name}}
        profile = {
            "displayName": choose([None, "Ant", "bee"]),
            "labels": [{"key": "zone", "value": choose("ab")}],
            "capabilities": choose([[], [{"ref": "gpu", "hash": "1"}]]),
        }
        versioned = {"id": name, "expectedVersion": self.versions[name]}
        some = {"filter": {"ids": self.random.sample(NAMES, 2)}}
        status = {"status": choose(["ACTIVE"] * 6 + ["PAUSED", "DISABLED"])}
        task = {"selector": {"capabilities": choose([["gpu"], ["none"]])}, "body": self.fence}
        return {
            "registerWorker": worker,
            "registerWorkers": [worker],
            "applyWorkers": [worker | profile | {"definition": self.pin}],
            "updateWorker": versioned | profile,
            "setWorkerStatus": versioned | status,
            "rePinWorkerDefinition": versioned | {"definition": self.pin},
            "reportWorkerReadiness": {"id": name, "fence": self.fence, "ready": self.random.random() < 0.9},
            "setWorkersStatus": some | status,
            "drainWorkers": {"filter": {"ids": [name]}, "deadlineSeconds": 600},
            "archiveWorkers": {"filter": {"ids": [name]}},
            "adoptWorkers": some,
            "publishDefinition": {"definitionId": "d", "version": str(self.fence), "content": "Work."},
            "putRecipient": {"ref": "desk", "current": self.random.randrange(9)},
            "refreshRecipients": ["desk"],
            "acquireLease": key | lasting | {"wait": False, "timeoutMs": 600_000, "priority": choose([0, 1])},
            "renewLease": recent("lease"),
            "releaseLease": recent("lease"),
            "drainPool": {"name": "spare"},
            "resumePool": {"name": "spare"},
            "claimWorker": key | lasting | {"filter": {}},
            "renewClaim": recent("claim"),
            "releaseClaim": recent("claim"),
            "startDelegation": key | {"workerId": name, "body": self.fence},
            "followUpDelegation": key | recent("delegation") | {"body": self.fence},
            "cancelMessage": recent("message"),
            "stopDelegation": key | recent("delegation") | {"waitMs": 0},
            "beginRun": key | lasting | {"workerId": name},
            "continueRun": key | recent("run"),
            "settleRun": recent("run") | {"outcome": choose(["COMPLETED", "ABORTED"])},
            "beginRuns": key | lasting | {"workerId": name, "count": 2},
            "settleRuns": [recent("run") | {"outcome": "COMPLETED"}],
            "submitTask": key | task,
            "submitTasks": [key | task],
            "updateTask": recent("task") | {"priority": choose([0, 1])},
            "cancelTask": recent("task"),
            "cancelTasks": {"filter": {"ids": [recent("task")["id"]]}},
            "retryTasks": {"filter": {"ids": [recent("task")["id"]]}},
            "sendTaskMessage": key | recent("task") | {"body": self.fence},
            "saveStep": {"runId": recent("run")["id"], "name": "step"},
            "putThrottle": {"name": choose("ab"), "maxRunning": self.random.randrange(9)},
            "deleteThrottle": {"name": choose("ab")},
            "putSchedule": {"name": choose("ab"), "cron": "0 0 29 2 *", "overlap": "ALLOW", "task": task},
            "triggerSchedule": key | {"name": choose("ab")},
            "deleteSchedule": {"name": choose("ab")},
            "putWebhook": {"name": choose("ab"), "url": f"http://127.0.0.1/{self.fence}"} | IDLE,
            "deleteWebhook": {"name": choose("ab")},
            "createToken": {"principal": "reader", "scopes": ["READ"]},
            "createWorkerToken": {"workerId": name},
            "createTaskToken": {"taskId": recent("task")["id"]},
            "revokeToken": recent("token"),
        }

    async def write(self, client, fields, mutation):
        argument, argument_type, selection = fields[mutation]
        call = f"made: {mutation}({argument}: $given) {{ {selection} }}"
        document = f"mutation ($given: {argument_type}) {{ {call} }}"
        payload = (await client.query(document, given=self.inputs()[mutation]))["made"]
        if payload == []:  # A batch that found no work.
            return
        payload = payload[0] if isinstance(payload, list) else payload
        if payload.pop("error") is None:
            self.succeeded.add(mutation)
        for kind, made in payload.items():
            if made and kind == "worker":
                self.versions[made["id"]] = made["recordVersion"]
            elif made and kind == "definition":
                self.pin = made
            elif made:
                self.made[kind].append(made["id"])


def mutation_fields(schema, made):
    """For each mutation: its first argument, that argument's type, and a selection of what it makes."""
    wanted = dict.fromkeys(made, "id") | {
        "worker": "id recordVersion",
        "definition": "definitionId version hash",
    }
    fields = {}
    for name, field in schema.mutation_type.fields.items():
        argument, declared = next(iter(field.args.items()))
        payload = get_named_type(field.type).fields
        parts = [
            f"{kind} {{ {wanted[kind]} }}"
            for kind in wanted
            if kind in payload and payload[kind].type.name != "String"
        ]
        fields[name] = argument, str(declared.type), " ".join(["error { code }", *parts])
    return fields


async def test_live_queries_end_equal_to_fresh_ones_and_never_repeat(embed_gateway, database):
    pools = {name: {"worker_pool": {"driver": "fake", "min": 1, "max": 1}} for name in ("default", "spare")}
    here, there = [await embed_gateway(database, settings={"pools": pools} | allowing()) for _ in range(2)]
    owner, rival = [await here.tenant("default").client(name) for name in ("owner", "rival")]
    clients = [owner, owner.via(there)]
    random = Random(1)
    writes = Writes(random)
    fields = mutation_fields(build_client_schema(await owner.query(get_introspection_query())), writes.made)
    assert set(fields) == set(writes.inputs()), "Every mutation must be tried."
    await eventually(lambda: has_a_machine(owner))

    async def write_some(client, mutations):
        for mutation in mutations:
            await writes.write(client, fields, mutation)
            if mutation == "adoptWorkers":
                await rival.mutate("adoptWorkers", filter={"ids": [random.choice(NAMES)]})
                await client.mutate("adoptWorkers", filter={"owners": ["rival"]})

    async with AsyncExitStack() as stack:
        lives = [
            (selection, await stack.enter_async_context(following(client, selection)))
            for selection in QUERIES
            for client in clients
        ]
        await write_some(owner, ["publishDefinition", *["applyWorkers", "reportWorkerReadiness"] * 16])
        for number in range(MOST_ROUNDS):
            # The two writers race, so chance decides how soon each query has moved.
            unmoved = [selection for selection, live in lives if len(live.answers) <= 2]
            if number >= LEAST_ROUNDS and writes.succeeded == set(fields) and not unmoved:
                break
            often = ["applyWorkers", "reportWorkerReadiness", "acquireLease", "startDelegation", "beginRun"]
            plans = [random.sample([*fields, *often * 2], len(fields) + 2 * len(often)) for _ in clients]
            await asyncio.gather(*map(write_some, clients, plans))
            for selection, live in lives:
                await until_current(live, owner, selection)

    assert writes.succeeded == set(fields)
    assert unmoved == []
    for selection, live in lives:
        assert all(earlier != later for earlier, later in pairwise(live.answers)), selection


async def until_current(live, client, selection):
    """A pool may still be moving by itself, so the query is asked again for each answer."""
    while (fresh := await client.query(selection)) != live.answers[-1]:
        try:
            await live.next()
        except TimeoutError:
            assert live.answers[-1] == fresh


async def has_a_machine(client):
    return (await client.query("{ pool { machines { state } } }"))["pool"]["machines"] == [{"state": "IDLE"}]
