"""One run: a deployment, its clients and its faults, and the history that they leave."""

import asyncio
import tempfile
from contextlib import AsyncExitStack, aclosing, suppress
from pathlib import Path
from random import Random

from sqlalchemy import select

from muster.store.tables import duties
from tests.chaos.caller import OWNER, PRINCIPALS, Caller
from tests.chaos.faults import Faults
from tests.chaos.history import CEILING, MACHINES, SLOTS_PER_MACHINE, History
from tests.chaos.workload import POOL, RECIPIENTS, Workload, keep_subscribing
from tests.support.databases import sql_transaction
from tests.support.directory import Directory
from tests.support.gateway import Gateway
from tests.support.postgres import running_cluster
from tests.support.waiting import PATIENCE, eventually

TENANT = "chaos"
CLIENTS = 48
LOG_PAGE = """query ($after: Cursor) { changes(after: $after, first: 200) { cursor changes {
    cursor
    ... on WorkerChanged { workerAction worker { id } }
    ... on ReadinessChanged { workerId readiness { fence } }
    ... on ClaimChanged { claimState claim { id holder worker { id } } }
    ... on LeaseChanged { leaseState lease { id holder machine { id } } }
    ... on MachineChanged { machineState machine { id } }
    ... on DelegationChanged { delegationAction update message { id body } run { id } }
} } }"""
WORKER_PAGE = """query ($after: String) {
    workers(first: 500, after: $after) { nodes { id readiness { fence } } pageInfo { endCursor } }
}"""


async def run(backend, seed, operations, fault_count):
    """Return the history, and the faults by kind. The seed fixes the plan of faults, but not their timing."""
    async with AsyncExitStack() as stack:
        directory = stack.enter_context(Directory())
        for ref in RECIPIENTS:
            directory.put(TENANT, ref, maxConcurrent=CEILING)
        cluster = await stack.enter_async_context(running_cluster()) if backend == "postgres" else None
        gateways = await start_gateways(stack, cluster, directory)
        clients = {name: await gateways[0].tenant(TENANT).client(name) for name in PRINCIPALS}
        reader = clients[OWNER]
        history = History(start=(await reader.query("{ cursor }"))["cursor"])

        random = Random(seed)
        faults = Faults(gateways, cluster, directory, TENANT, random)
        plan = faults.plan(fault_count)
        ports = [gateway.port for gateway in gateways]
        tokens = {name: client.token for name, client in clients.items()}
        callers = [Caller(history, ports, tokens, random) for _ in range(2 * CLIENTS)]
        for caller in callers:
            stack.callback(caller.disconnect)

        async with asyncio.TaskGroup() as group:
            subscribers = []
            for transport in ("subscribe", "sse"):
                openers = [getattr(reader.via(gateway), transport) for gateway in gateways]
                subscribers.append(group.create_task(keep_subscribing(history, transport, openers, random)))
            await work_through_faults(Workload(random), callers, operations, faults, plan)
            await read_outcome(history, reader)
            for subscriber in subscribers:
                subscriber.cancel()
        for gateway in gateways:
            assert gateway.process.returncode is None, f"a gateway exited by itself:\n{gateway.output()}"
        return history, faults.counts


async def start_gateways(stack, cluster, directory):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="muster-chaos-")))
    pool = {
        "max": MACHINES,
        "max_in_flight": SLOTS_PER_MACHINE,
        "co_residence": True,
        "reap_interval_ms": 1000,
    }
    settings = {
        "gateway": {
            "recipients": {"url": directory.url, "timeout_ms": 500, "poll_ms": 500},
            "expiry_grace_ms": 500,
            "public_metrics": True,
        },
        "pools": {POOL: {"tenant": TENANT, "worker_pool": pool}},
    }
    database = cluster.url() if cluster else str(folder / "muster.db")
    gateways = []
    for number in range(3 if cluster else 1):
        (home := folder / str(number)).mkdir()
        gateways.append(await stack.enter_async_context(aclosing(Gateway(home, database, settings=settings))))
    await asyncio.gather(*(gateway.start() for gateway in gateways))
    return gateways


async def work_through_faults(workload, callers, operations, faults, plan):
    """Spread the faults evenly over the answered operations, and work until the last has healed."""

    async def answered(count):
        await eventually(lambda: sum(caller.answered for caller in callers) >= count, timeout=120)

    await workload.prepare(callers[0])
    async with asyncio.TaskGroup() as clients:
        for caller, rival in zip(callers[::2], callers[1::2], strict=True):
            clients.create_task(workload.keep_working(caller, rival))
        async with asyncio.TaskGroup() as injections:
            for number, fault in enumerate(plan, 1):
                await answered(operations * number // (len(plan) + 1))
                injections.create_task(faults.inject(fault))
        await answered(operations)
        workload.finishing = True


async def read_outcome(history, reader):
    async def serving():
        return "errors" not in await reader.request("{ cursor }")

    await eventually(serving)
    async with sql_transaction(reader.gateway.database) as connection:
        history.duty_handovers = await connection.scalar(select(duties.c.fence)) - 1
    after = None
    while (page := (await reader.query(WORKER_PAGE, after=after))["workers"])["nodes"]:
        history.fences |= {node["id"]: int(node["readiness"]["fence"] or 0) for node in page["nodes"]}
        after = page["pageInfo"]["endCursor"]

    cursor = history.start
    while (batch := (await reader.query(LOG_PAGE, after=cursor))["changes"])["changes"]:
        history.log += batch["changes"]
        cursor = batch["cursor"]

    def caught_up():
        return all(
            any(cursor in subscription.cursors for subscription in subscriptions)
            for subscriptions in history.subscribers.values()
        )

    with suppress(AssertionError):  # The stream checker reports a subscriber that never gets there.
        await eventually(caught_up, 2 * PATIENCE)
