"""A call that waits is cheap, ends with its caller, and is woken only when it is its turn."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from muster.fleet.wakeups import waiters
from muster.fleet.wakeups.wait_queues import WaitQueues
from tests.fairness.watching import abandon, statements_of, until_quiet, until_sockets
from tests.support.delegations import Desk
from tests.support.waiting import eventually

FOR_EVER = 2_000_000_000
POLL = """mutation ($input: BeginRunInput!) { beginRun(input: $input) { run { id } error { code } } }"""
VIEWER = "{ viewer { tenant } }"


@pytest.fixture
def serve(embed_gateway, database):
    async def serve(**limits):
        one_slot = {"tenant": "acme", "worker_pool": {"max": 1, "warm": 1}}
        settings = {"gateway": {"limits": limits}, "pools": {"small": one_slot, "other": one_slot}}
        return (await embed_gateway(database, settings=settings)).tenant("acme")

    return serve


def poll(desk, key, **extra):
    fields = {"key": key, "workerId": desk.worker_id, "waitMs": FOR_EVER}
    return asyncio.create_task(desk.client.request(POLL, input=fields, **extra))


@asynccontextmanager
async def parked(desks):
    """A poll for each of `desks`, a hundred to a WebSocket."""
    client = desks[0].client
    async with AsyncExitStack() as stack:
        for number, desk in enumerate(desks):
            if number % 100 == 0:
                socket = await stack.enter_async_context(client.socket())
            fields = {"key": f"{len(desks)}-{number}", "workerId": desk.worker_id, "waitMs": FOR_EVER}
            payload = {"query": POLL, "variables": {"input": fields}}
            await socket.send({"type": "subscribe", "id": str(number), "payload": payload})
        await until_sockets(client.gateway, len(desks) + 1 + number // 100)
        yield
    await until_sockets(client.gateway, 0)


def attempts(statements):
    """The commits that look for delegations to run. Each commit starts by locking its tenant."""
    commits = "\n".join(statements).split("tenants.mark, tenants.written_at")
    return sum("work.line = parent.value" in commit for commit in commits)


async def lease(client, pool):
    return (await client.mutate("acquireLease", "lease { id }", key=pool, pool=pool))["lease"]["id"]


async def test_a_waiting_call_holds_no_budget_and_ends_with_its_connection(serve):
    tenant = await serve(pending_bytes=3_000_000)
    desk, gateway = await Desk.open(await tenant.client()), tenant.gateway

    polls = []
    for number in range(1, 7):
        polls.append(poll(desk, str(number), padding="x" * 1_000_000))
        await until_sockets(gateway, number)
    await desk.client.query(VIEWER, padding="x" * 1_000_000)
    await abandon(polls)

    await until_sockets(gateway, 0)
    # A call that has stopped waiting is in progress again, until it has ended in its tenant's turn.
    await eventually(lambda: not gateway.app.service.admission.pending.total)
    assert (await desk.read(await desk.start()))["state"] == "STARTING"


async def test_a_waiting_call_ends_with_its_token(serve):
    tenant = await serve()
    desk = await Desk.open(await tenant.client())
    waiting = poll(desk, "only")
    await until_sockets(tenant.gateway, 1)

    await (await tenant.gateway.tokens()).revoke(desk.client.token_id)

    assert (await waiting)["errors"][0]["extensions"]["code"] == "UNAUTHENTICATED"


async def test_a_tenant_whose_polls_fill_the_sockets_is_refused_and_another_is_served(serve):
    tenant = await serve(sockets=4)
    desk = await Desk.open(await tenant.client())
    bystander = await Desk.open(await tenant.gateway.tenant().client())
    polls = [poll(desk, str(number)) for number in range(4)]
    await until_sockets(tenant.gateway, 4)

    [error] = (await poll(desk, "surplus"))["errors"]
    served = poll(bystander, "modest")
    await until_sockets(tenant.gateway, 5)
    await bystander.start()

    assert error["extensions"]["code"] == "OVERLOADED"
    assert "limits.sockets" in error["message"]
    assert (await served)["data"]["beginRun"]["run"]
    await abandon(polls)


async def test_one_job_costs_no_more_with_a_thousand_polls_than_with_ten(serve):
    tenant = await serve()
    client, costs = await tenant.client(), []
    for count in (10, 1_000):
        desk = await Desk.open(client)
        async with parked([desk] * count):
            with statements_of(tenant) as statements:
                await desk.until(await desk.start(), "ACTIVE")
                await until_quiet(tenant.gateway)
        costs.append(attempts(statements))

    assert costs == [2, 2]  # One takes the job, and the next finds that there is no more.


async def test_a_freed_slot_wakes_one_worker_and_a_lease_in_another_pool_none(serve):
    tenant = await serve()
    client = await tenant.client()
    blocker = await lease(client, "small")
    desks = [await Desk.open(client) for _ in range(8)]
    work = [await desk.start(pool="small") for desk in desks]

    async with parked(desks[::-1]):
        await until_quiet(tenant.gateway)
        with statements_of(tenant) as statements:
            await client.mutate("releaseLease", id=await lease(client, "other"))
            await until_quiet(tenant.gateway)
            assert attempts(statements) == 0

            await client.mutate("releaseLease", id=blocker)
            await desks[0].until(work[0], "ACTIVE")  # The oldest work, though its poll came last.
            await until_quiet(tenant.gateway)
            assert attempts(statements) in (1, 2)  # The next worker may look too.


async def test_a_turn_is_passed_on_until_the_work_or_the_slots_run_out(serve):
    tenant = await serve()
    desk = await Desk.open(await tenant.client(), maxConcurrent=0)
    for _ in range(4):
        await desk.start()
    polls = [poll(desk, str(number)) for number in range(5)]
    await until_sockets(tenant.gateway, 5)

    await desk.client.mutate("updateWorker", id=desk.worker_id, expectedVersion=1, maxConcurrent=3)

    await eventually(lambda: sum(each.done() for each in polls) == 3)
    await until_sockets(tenant.gateway, 2)
    await abandon(polls)


async def test_a_lost_wake_up_only_delays_the_work(serve, monkeypatch):
    monkeypatch.setattr(WaitQueues, "on_changes", lambda _lines, _changes: None)
    monkeypatch.setattr(waiters, "RECHECK_SECONDS", 0.2)
    tenant = await serve()
    desk = await Desk.open(await tenant.client())
    waiting = poll(desk, "only")
    await until_sockets(tenant.gateway, 1)

    await desk.start()

    assert (await waiting)["data"]["beginRun"]["run"]
