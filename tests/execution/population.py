"""A tenant with some of everything, and the arguments that lead to it."""

import asyncio

from muster.fleet.background.leader import TERM, Leader
from muster.fleet.holds import revoke_lease
from muster.fleet.pools import admin
from muster.fleet.pools.driver_calls import DriverCalls
from muster.fleet.pools.reconciler import Reconciler
from muster.model.paging import page_cursor
from muster.model.pools import DeclaredPool, PoolSettings, Recipe
from muster.store.queries import duties
from muster.store.tables import workers
from tests.support.databases import sql_transaction
from tests.support.documents import Values

# No background work runs, so a call that waited would wait for ever.
NO_WAITING = {"wait": [False], "waitMs": [0]}


async def populate(site, owner):
    """Return the `Values` for documents about the tenant."""
    start = str(await site.store.head(owner.tenant))
    pin = await _add_workers(site, owner)
    middle = str(await site.store.head(owner.tenant))
    leases, machine = await _add_leases(site, owner)
    claim = await site.mutate(owner, "claimWorker", "claim { id }", key="claim", workerId="queue")
    delegations, messages, runs = await _add_delegations(site, owner)
    task = await site.mutate(owner, "submitTask", "task { id }", key="task", selector={}, body=1, priority=-1)
    tasks = [task["task"]["id"]]
    await _add_broken_workers(site, owner)

    claims, worker_ids = [claim["claim"]["id"]], ["agent", "queue", "clerk", "paused", "overloaded", "absent"]
    ids_by_owner = {
        "node": [*worker_ids, *leases, machine, *claims, *delegations, *messages, *runs, *tasks],
        "lease ReleaseLeaseInput": leases,
        "claim ReleaseClaimInput": claims,
        "RenewInput": leases + claims,
        "delegation FollowUpDelegationInput StopDelegationInput": delegations,
        "task UpdateTaskInput CancelTaskInput": tasks,
        "CancelMessageInput": messages,
        "ContinueRunInput SettleRunInput": runs,
        "RegisterWorkerInput": ["queue", "new", "newer", ""],
    }
    samples = {
        **{f"{name}.id": ids for names, ids in ids_by_owner.items() for name in names.split()},
        **{name: [value] for name, value in pin.items()},
        **{
            f"{name}.after": [page_cursor("id", "agent"), "no cursor"]
            for name in ("workers", "leases", "delegations")
        },
        **NO_WAITING,
        "ID": worker_ids,
        "parentId": delegations,
        "taskId": tasks,
        "taskIds": tasks,
        "parentRunId": runs,
        "runId": runs,
        "entityIds": ids_by_owner["node"],
        "key": ["claim", "lease", *"abcdefghijklmnop"],
        "pool": ["default", "default", "absent"],
        "name": ["default", "default", "absent"],
        "ref": ["queue", "clerk", "gpu", "new", "newer"],
        "capabilities": ["gpu"],
        "first": [1, 2, 3, 5, 50, 50, 50, 0, 501],
        "expectedVersion": [1, 1, 2, 3],
        "intervalMs": [50, 250, 250, 49],
        "ttlSeconds": [60, 300, 0],
        "String": ["queue", "", 'é "quoted"\n'],
        "Int": [0, 1, 2, 5, -1],
        "BigInt": [1, "7", 2**40, str(2**62)],
        "Boolean": [True, False],
        "Cursor": [start, start, start, middle, middle, f"{'0' * 8}-{'0' * 12}-{'0' * 12}"],
        "DateTime": ["2030-01-01T23:59:00Z", "2030-01-02T01:59:00+02:00", "2020-01-01T00:00:00Z"],
        "JSON": [{"task": [1, 2.5, None, {"deep": True}]}, "text", 0, []],
    }
    return Values(samples, always=NO_WAITING)


async def _add_workers(site, owner):
    selection = "definition { definitionId version hash }"
    published = await site.mutate(
        owner, "publishDefinition", selection, definitionId="reviewer", version="1", content="Review it."
    )
    pin = published["definition"]
    subject = {"kind": "AGENT_DEFINITION", "ref": "reviewer"}
    await site.register(owner, "agent", kind="AI_AGENT", subject=subject, definition=pin, maxConcurrent=9)
    capabilities = [{"ref": "gpu", "hash": pin["hash"]}]
    await site.register(owner, "queue", displayName="Büro", capabilities=capabilities, readinessTtlSeconds=60)
    await site.register(owner, "paused", maxConcurrent=0)
    await site.mutate(owner, "setWorkerStatus", id="paused", expectedVersion=1, status="PAUSED", note="Rest")
    await site.mutate(owner, "putRecipient", ref="clerk", available=True, current=1)
    await site.register(owner, "clerk", kind="HUMAN", subject={"kind": "RECIPIENT", "ref": "clerk"})
    await site.report(owner, "agent", 1)
    await site.report(owner, "queue", 1)
    return pin


async def _add_leases(site, owner):
    settings = PoolSettings(Recipe("fake", {}), min=1)
    await admin.declare(site.fleet, [DeclaredPool(owner.tenant, "default", settings)])
    leader = Leader(site.store, await duties.hold(site.store, "population", TERM))
    pool_reconciler = Reconciler(leader, DriverCalls(site.store, probe_rest_seconds=0), revoke_lease)
    for _step in ("decide on a machine", "provision it"):
        await pool_reconciler.start_due_jobs()
        while pool_reconciler.jobs:
            await asyncio.wait(pool_reconciler.jobs.values())
    selection = "lease { id machine { id } }"
    active, waiting = [
        (await site.mutate(owner, "acquireLease", selection, key=key, wait=False))["lease"]
        for key in ("lease", "waiting")
    ]
    return [active["id"], waiting["id"]], active["machine"]["id"]


async def _add_delegations(site, owner):
    selection = "delegation { id } message { id }"

    async def start(key, **fields):
        return await site.mutate(
            owner, "startDelegation", selection, key=key, workerId="agent", body={"task": key}, **fields
        )

    async def begin(key):
        return (await site.mutate(owner, "beginRun", "run { id }", key=key, workerId="agent"))["run"]["id"]

    parent = await start("parent", grant={"tools": ["search"], "maxDepth": 2}, budget={"tokens": 2**40})
    run = await begin("parent")
    await site.mutate(owner, "continueRun", key="progress", id=run, update=[1, None], usage={"tokens": 5})
    await site.mutate(owner, "saveStep", runId=run, name="draft", value={"text": [1, None]})
    child = await start("child", parentRunId=run, budget={"tokens": 10})
    child_run = await begin("child")
    await site.mutate(owner, "settleRun", id=child_run, outcome="COMPLETED", result={"found": 1.5})
    started = [parent, child, await start("waiting")]
    delegations, messages = ([each[part]["id"] for each in started] for part in ("delegation", "message"))
    return delegations, messages, [run, child_run]


async def _add_broken_workers(site, owner):
    """One whose load no `Int!` can hold, and one whose changes lead to no `Worker!`."""
    await site.register(owner, "overloaded")
    await site.register(owner, "vanished")
    in_tenant = workers.c.tenant == owner.tenant
    async with sql_transaction(site.database) as connection:
        await connection.execute(
            workers.update()
            .where(in_tenant, workers.c.id == "overloaded")
            .values(open_claims=2**30, recipient_load=2**30)
        )
        await connection.execute(workers.delete().where(in_tenant, workers.c.id == "vanished"))
