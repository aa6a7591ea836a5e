"""The token with which an end user follows one task. test_reach.py walks its fields."""

from contextlib import AsyncExitStack
from datetime import datetime, timedelta
from functools import partial

import pytest

from muster.fleet import retention
from muster.fleet.background.leader import TERM, Leader
from muster.store.queries import duties
from tests.execution.sites import new_owner, open_site
from tests.support.client import Client, StreamError
from tests.support.delegations import Desk, code_of
from tests.support.tasks import read_task, submit
from tests.support.waiting import eventually
from tests.transport.wire import on_each_transport

CHANGES = "subscription ($after: Cursor) { taskChanges(after: $after) { changes { taskAction update } } }"
LIVE = "subscription ($id: ID!) { live { task(id: $id) { progress } } }"
VIEWER = "{ viewer { taskId } }"


async def token_for(client, task, **fields):
    made = await client.mutate("createTaskToken", "secret token { id }", taskId=task["id"], **fields)
    assert made["error"] is None, made["error"]
    return Client(client.gateway, made["secret"], made["token"]["id"])


async def has_ended(bearer):
    return (await bearer.post(VIEWER)).status_code == 401


async def test_it_reads_why_its_task_waits_then_its_progress_and_result(client):
    task = await submit(client)
    user = await token_for(client, task)
    assert await user.query(VIEWER) == {"viewer": {"taskId": task["id"]}}
    assert await read_task(user, task, "waitingOn { reason }") == {
        "waitingOn": {"reason": "NO_MATCHING_WORKER"}
    }

    desk = await Desk.open(client)
    run = await desk.begin()
    await desk.carry_on(run, update="half")
    await desk.settle(run, result="done")

    shown = await read_task(user, task, "state progress result")
    assert shown == {"state": "COMPLETED", "progress": "half", "result": "done"}


async def test_a_failure_shows_its_reason_but_not_its_exception(client):
    desk, task = await Desk.open(client), await submit(client)
    await desk.settle(await desk.begin(), "FAILED", result={"error": "KeyError: sk-1"}, retryable=False)

    shown = await read_task(await token_for(client, task), task, "endReason result")

    assert shown == {"endReason": "RUN_FAILED", "result": None}
    assert (await read_task(client, task))["result"] == {"error": "KeyError: sk-1"}


@on_each_transport
async def test_two_users_with_one_document_each_get_their_own_task(client, transport):
    desk = await Desk.open(client, maxConcurrent=2)
    tasks = [await submit(client) for _ in range(2)]
    runs = [await desk.begin() for _ in tasks]
    async with AsyncExitStack() as stack:
        users = [await token_for(client, task) for task in tasks]
        streams = [await stack.enter_async_context(getattr(user, transport)(CHANGES)) for user in users]
        for number, run in enumerate(runs):
            await desk.carry_on(run, update=f"for {number}")
        for run in runs:
            await desk.settle(run)

        for number, stream in enumerate(streams):
            assert await stream.take(2) == [
                {"taskAction": "PROGRESSED", "update": f"for {number}"},
                {"taskAction": "ENDED", "update": None},
            ]


async def test_it_cannot_join_the_live_query_of_another_user(client):
    own, other = await submit(client), await submit(client)
    user, neighbour = await token_for(client, own), await token_for(client, other)

    async with neighbour.subscribe(LIVE, id=other["id"]):
        with pytest.raises(StreamError) as refusal:
            async with user.subscribe(LIVE, id=other["id"]):
                pass

    assert refusal.value.code == "FORBIDDEN"
    assert f"only follows the task {own['id']}" in str(refusal.value)


async def test_its_live_query_shows_a_new_reason_for_waiting(client):
    task = await submit(client)
    reason = "subscription ($id: ID!) { live { task(id: $id) { waitingOn { reason } } } }"

    async with (await token_for(client, task)).subscribe(reason, id=task["id"]) as live:
        await Desk.open(client)

        while (await live.next_batch())["task"]["waitingOn"]["reason"] != "NOT_TAKEN":
            pass


async def test_a_stream_of_endings_carries_nothing_else_whether_live_or_replayed(client):
    endings = (
        "subscription ($at: Cursor) { taskChanges(after: $at, actions: [ENDED]) { changes { taskId } } }"
    )
    start, desk = (await client.query("{ cursor }"))["cursor"], await Desk.open(client)
    async with client.subscribe(endings) as live:
        _, done = await submit(client, selector={"ids": []}), await submit(client)
        await desk.settle(await desk.begin())

        async with (await token_for(client, done)).subscribe(endings, at=start) as replayed:
            assert await live.take(1) == await replayed.take(1) == [{"taskId": done["id"]}]


@pytest.mark.parametrize("has_parent", ["true", "false"])
async def test_it_cannot_ask_whether_its_task_has_a_parent(client, has_parent):
    user = await token_for(client, await submit(client))

    with pytest.raises(StreamError, match="FORBIDDEN"):
        async with user.subscribe(f"subscription {{ taskChanges(hasParent: {has_parent}) {{ cursor }} }}"):
            pass


async def test_history_and_then_the_stream_give_every_update_once(client):
    desk, task = await Desk.open(client), await submit(client)
    run, user = await desk.begin(), await token_for(client, task)
    await desk.carry_on(run, update="one")
    history = (await read_task(user, task, "history { cursor ... on TaskChanged { update } }"))["history"]
    await desk.carry_on(run, update="two")

    async with user.subscribe(CHANGES, after=history[-1]["cursor"]) as stream:
        updates = [change["update"] for change in [*history, *await stream.take(1)]]

    assert updates == [None, None, "one", "two"]


async def test_only_those_who_may_read_the_body_make_one(tenant):
    submitter = await tenant.client("shop", ["DISPATCH"])
    task, agents = await submit(submitter), await tenant.client("agents", ["WRITE"])
    desk = await Desk.open(agents)
    worker = Client(
        tenant.gateway,
        (await agents.mutate("createWorkerToken", "secret", workerId=desk.worker_id))["secret"],
    )
    for stranger in (await tenant.client("reader", ["DISPATCH", "MANAGE_ACCESS"]), agents, worker):
        assert code_of(await stranger.mutate("createTaskToken", taskId=task["id"])) == "PERMISSION_DENIED"
    assert code_of(await worker.mutate("createTaskToken", taskId="tsk_none")) == "PERMISSION_DENIED"
    assert code_of(await submitter.mutate("createTaskToken", taskId="tsk_none")) == "NOT_FOUND"

    await desk.begin()

    for maker in (submitter, await tenant.client("moderator", ["MODERATE"]), agents, worker):
        assert await read_task(await token_for(maker, task), task, "state") == {"state": "RUNNING"}


async def test_one_that_a_run_makes_outlives_the_run_but_not_the_workers_owner(tenant, client):
    task, agents = await submit(client), await tenant.client("agents", ["WRITE"])
    desk = await Desk.open(agents)
    made = await agents.mutate("createWorkerToken", "secret", workerId=desk.worker_id)
    worker = Client(tenant.gateway, made["secret"])
    begun = await worker.mutate("beginRun", "token run { id }", key="k", workerId=desk.worker_id)
    user = await token_for(Client(tenant.gateway, begun["token"]), task)

    await desk.settle(begun["run"], result="done")
    assert await read_task(user, task, "result") == {"result": "done"}

    await client.mutate("revokeToken", id=agents.token_id)
    await eventually(partial(has_ended, user))


async def test_it_lasts_an_hour_but_no_longer_than_its_maker(tenant):
    async def life(maker):
        made = await maker.mutate("createTaskToken", "token { createdAt expiresAt }", taskId=task["id"])
        start, end = map(datetime.fromisoformat, made["token"].values())
        return end - start

    lasting = await tenant.client("shop", ["DISPATCH"])
    task = await submit(lasting)

    assert await life(lasting) == timedelta(hours=1)
    assert await life(await tenant.client("shop", ["DISPATCH"], timedelta(minutes=5))) < timedelta(minutes=5)


async def test_its_maker_revokes_it_and_no_list_shows_it(tenant, client):
    shop, rival = await tenant.client("shop", ["DISPATCH"]), await tenant.client("rival", ["DISPATCH"])
    user = await token_for(shop, await submit(shop))
    listed = (await client.query("{ tokens { nodes { id } } }"))["tokens"]["nodes"]

    assert {each["id"] for each in listed} == {each.token_id for each in (client, shop, rival)}
    assert code_of(await rival.mutate("revokeToken", id=user.token_id)) == "NOT_FOUND"
    assert await shop.mutate("revokeToken", id=user.token_id) == {"error": None}
    await eventually(partial(has_ended, user))


@pytest.fixture
def limited(embed_gateway, tmp_path):
    async def limited(**limits):
        gateway = await embed_gateway(str(tmp_path / "muster.db"), settings={"gateway": {"limits": limits}})
        return await gateway.tenant().client()

    return limited


async def test_the_limit_on_tokens_is_for_each_task(limited):
    client = await limited(task_tokens=2, tenant_tokens=2)
    task = await submit(client)
    first, _ = await token_for(client, task), await token_for(client, task)

    refused = await client.mutate("createTaskToken", taskId=task["id"])
    assert "limits.task_tokens" in refused["error"]["message"]
    await token_for(client, await submit(client))
    assert await client.mutate("createToken", principal="other", scopes=["READ"]) == {"error": None}
    await client.mutate("revokeToken", id=first.token_id)
    await token_for(client, task)


async def test_one_user_uses_up_neither_the_rate_of_another_nor_that_of_the_backend(limited):
    client = await limited(task_token_requests_per_second=1)
    greedy, other = [await token_for(client, await submit(client)) for _ in range(2)]

    async def is_refused():
        return 429 in [(await greedy.post(VIEWER)).status_code for _ in range(3)]

    await eventually(is_refused)
    assert [(await each.post(VIEWER)).status_code for each in (other, client, client, client)] == [200] * 4


async def test_one_tasks_users_hold_only_so_many_streams(limited):
    client = await limited(task_token_streams=2)
    task = await submit(client)
    greedy, again = await token_for(client, task), await token_for(client, task)
    other = await token_for(client, await submit(client))

    async def is_let_in():
        async with again.socket() as socket:
            return bool(await socket.subscribe(CHANGES))

    async with greedy.socket() as socket:
        await socket.subscribe(CHANGES)
        with pytest.raises(StreamError, match=r"limits\.task_token_streams"):
            await socket.subscribe(CHANGES)
        async with other.subscribe(CHANGES):
            pass
    await eventually(is_let_in)


async def test_end_users_who_fill_the_sockets_leave_their_tenant_its_reserve(limited):
    client = await limited(sockets=2)
    users = [await token_for(client, await submit(client)) for _ in range(2)]

    async with users[0].subscribe(CHANGES), users[1].subscribe(CHANGES), client.subscribe(CHANGES) as stream:
        await submit(client)
        assert await stream.take(1) == [{"taskAction": "SUBMITTED", "update": None}]


async def test_it_is_pruned_as_soon_as_it_has_expired(database):
    async with open_site(database) as site:
        owner = new_owner()
        task = (await site.mutate(owner, "submitTask", "task { id }", key="k", selector={}, body=1))["task"]
        made = [
            await site.mutate(owner, "createTaskToken", "secret", taskId=task["id"], expiresInSeconds=seconds)
            for seconds in (60, 600)
        ]
        site.store.clock.time += timedelta(seconds=61)

        await retention.prune(site.fleet, Leader(site.store, await duties.hold(site.store, "test", TERM)))

        assert [bool(await site.fleet.tokens.find(each["secret"])) for each in made] == [False, True]
