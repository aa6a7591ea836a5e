"""The token of a run or lease, once the token that asked for it has been revoked or has expired."""

import asyncio
import time
from datetime import timedelta
from functools import partial

import pytest

from tests.callers.test_managing_tokens import VIEWER, has_ended, make
from tests.support.client import Client, StreamError
from tests.support.delegations import Desk, keyed, of_messages
from tests.support.live import following, live_document
from tests.support.tasks import read_task, submit, until_task
from tests.support.waiting import eventually
from tests.support.workers import change_many
from tests.tasks.test_family import begin_with_token

LONG = 60_000
SHORT_LIFE = 4
CONTINUING = 'mutation ($id: ID!) { continueRun(input: {key: "k", id: $id}) { cursor } }'
SUBMITTING = 'submitTask(input: {key: "k", selector: {}, body: 1, parentRunId: $id}) { cursor }'


async def revoke(client, doomed):
    assert (await client.mutate("revokeToken", id=doomed.token_id))["error"] is None


@pytest.fixture
async def owner(tenant):
    return await tenant.client(scopes=["WRITE", "DISPATCH"])


@pytest.fixture
async def desk(owner):
    return await Desk.open(owner)


@pytest.mark.parametrize(
    ("beginner", "ending"),
    [
        ("owner", "owner"),
        ("manager", "manager"),
        ("worker", "worker"),
        ("worker", "owner"),
        ("worker", "adoption"),
    ],
)
async def test_a_run_token_ends_at_once_with_the_token_that_began_the_run(
    tenant, client, owner, desk, beginner, ending
):
    bearers = {"owner": owner, "manager": await tenant.client()}
    bearers["worker"], _ = await make(owner, workerId=desk.worker_id)
    await submit(client)
    run, own = await begin_with_token(desk.seen_by(bearers[beginner]))
    await own.carry_on(run)

    if ending == "adoption":
        await change_many(await tenant.client("heir"), "adoptWorkers", {"ids": [desk.worker_id]})
    else:
        await revoke(client, bearers[ending])

    for document in (CONTINUING, f"mutation ($id: ID!) {{ {SUBMITTING} }}"):
        assert await own.client.error_code(document, id=run["id"]) == "UNAUTHENTICATED"
    assert (await client.query("{ tasks { totalCount } }"))["tasks"]["totalCount"] == 1


@pytest.mark.heavy
async def test_revocation_ends_a_run_tokens_wait_and_stream_and_the_work_goes_to_another_run(
    client, owner, desk
):
    task = await submit(client)
    begun = await owner.mutate("beginRun", "token run { id }", key="k", workerId=desk.worker_id, ttlSeconds=2)
    own = Client(owner.gateway, begun["token"])
    wait = CONTINUING.replace("id: $id", f"id: $id, waitMs: {LONG}")

    async with following(own, "{ viewer { principal } }", transport="sse") as live:
        waiting = asyncio.create_task(own.error_code(wait, id=begun["run"]["id"]))
        await revoke(client, owner)
        with pytest.raises(StreamError) as ending:
            await live.next()

    assert ending.value.code == await waiting == "UNAUTHENTICATED"
    await until_task(client, task, "QUEUED")


async def test_an_adoption_leaves_a_run_that_the_former_owner_began_with_its_own_token(tenant, client, desk):
    await submit(client)
    run, own = await begin_with_token(desk)

    await change_many(await tenant.client("heir"), "adoptWorkers", {"ids": [desk.worker_id]})

    assert (await own.settle(run))["outcome"] == "COMPLETED"


async def test_the_token_from_a_replay_ends_with_the_token_that_replayed(tenant, client, owner, desk):
    await submit(client)
    second, third = await tenant.client(), await tenant.client()
    run, of_owner = await begin_with_token(desk)
    _, of_second = await begin_with_token(desk.seen_by(second))

    await revoke(client, second)
    assert (await has_ended(of_owner.client), await has_ended(of_second.client)) == (False, True)

    await revoke(client, owner)
    _, of_third = await begin_with_token(desk.seen_by(third))
    assert await has_ended(of_owner.client)
    assert (await of_third.settle(run))["outcome"] == "COMPLETED"


@pytest.mark.heavy
async def test_after_expiry_a_run_token_continues_and_settles_and_does_nothing_else(tenant, client, desk):
    delegation = await desk.start()
    expiring = await tenant.client(lifetime=timedelta(seconds=SHORT_LIFE))
    run, own = await begin_with_token(desk.seen_by(expiring))
    waiting = asyncio.create_task(own.carry_on(run, waitMs=LONG))
    live = live_document("{ viewer { principal } }")

    async with own.client.socket() as socket, own.client.sse(live) as events:
        for stream in (await socket.subscribe(live), events):
            with pytest.raises(StreamError) as ending:
                await stream.next_batch()
            assert ending.value.code == "UNAUTHENTICATED"
        payload = {"query": CONTINUING, "variables": {"id": run["id"]}}
        await socket.send({"type": "subscribe", "id": "renewal", "payload": payload})
        assert (await socket.receive())["payload"]["data"]["continueRun"]["cursor"]

    for document in (
        VIEWER,
        f'{{ delegation(id: "{delegation["id"]}") {{ id }} }}',
        f"mutation ($id: ID!) {{ {SUBMITTING} }}",
        f"mutation ($id: ID!) {{ continueRun: {SUBMITTING} }}",
        CONTINUING.removesuffix("}") + f"...More }} fragment More on Mutation {{ {SUBMITTING} }}",
    ):
        (error,) = (await own.client.request(document, id=run["id"]))["errors"]
        assert error["extensions"]["code"] == "UNAUTHENTICATED", document
        assert "only continue and settle" in error["message"]
    assert (await client.query("{ tasks { totalCount } }"))["tasks"]["totalCount"] == 0

    await desk.follow_up(delegation, "second")
    assert of_messages(await waiting, "body") == ["first", "second"]
    await own.carry_on(run, update="nearly")
    assert (await own.settle(run, result="done"))["result"] == "done"
    assert await own.client.error_code(CONTINUING, id=run["id"]) == "UNAUTHENTICATED"


@pytest.mark.heavy
async def test_a_wait_does_not_carry_other_calls_past_the_expiry(tenant, client, desk):
    await submit(client)
    expiring = await tenant.client(lifetime=timedelta(seconds=SHORT_LIFE))
    run, own = await begin_with_token(desk.seen_by(expiring))
    wait = f'continueRun(input: {{key: "k", id: $id, waitMs: {LONG}}}) {{ cursor }}'

    code = await own.client.error_code(f"mutation ($id: ID!) {{ {wait} {SUBMITTING} }}", id=run["id"])

    assert code == "UNAUTHENTICATED"
    assert (await client.query("{ tasks { totalCount } }"))["tasks"]["totalCount"] == 1


@pytest.mark.heavy
async def test_a_token_that_has_expired_can_still_be_revoked_to_end_its_runs_tokens(client, owner, desk):
    await submit(client)
    expiring, _ = await make(owner, workerId=desk.worker_id, expiresInSeconds=SHORT_LIFE)
    run, own = await begin_with_token(desk.seen_by(expiring))
    await eventually(partial(has_ended, expiring))
    await own.carry_on(run)

    await revoke(client, expiring)

    assert await own.client.error_code(CONTINUING, id=run["id"]) == "UNAUTHENTICATED"


@pytest.mark.heavy
async def test_a_run_outlasts_the_jwt_that_began_it(trusting, provider):
    gateway = await trusting()
    client = await gateway.tenant("t").client()
    desk, task = await Desk.open(client), await submit(client)
    jwt = provider.sign(tenant="t", sub="owner", scope="write", exp=int(time.time()) + SHORT_LIFE)
    expiring = Client(gateway, jwt)
    run, own = await begin_with_token(desk.seen_by(expiring))

    await eventually(partial(has_ended, expiring))

    assert await has_ended(own.client)
    await own.carry_on(run)
    await own.settle(run)
    assert (await read_task(client, task))["state"] == "COMPLETED"


@pytest.mark.heavy
async def test_a_lease_token_ends_if_its_acquirer_is_revoked_and_not_if_that_expires(embed_gateway, database):
    pools = {"default": {"worker_pool": {"driver": "fake", "max": 2}}}
    tenant = (await embed_gateway(database, settings={"pools": pools})).tenant("default")

    async def lease_with(acquirer):
        payload = await acquirer.mutate("acquireLease", "token lease { id }", **keyed({}))
        return payload["lease"], Client(tenant.gateway, payload["token"])

    revoked = await tenant.client()
    _, of_revoked = await lease_with(revoked)
    expiring = await tenant.client(lifetime=timedelta(seconds=SHORT_LIFE))
    lease, of_expiring = await lease_with(expiring)
    assert not await has_ended(of_revoked)

    await revoke(revoked, revoked)

    for bearer in (of_revoked, expiring):
        await eventually(partial(has_ended, bearer))
    assert (await of_expiring.mutate("renewLease", id=lease["id"]))["error"] is None
