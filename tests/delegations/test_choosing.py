"""A worker lists the delegations that wait for it, and takes the one that it chooses."""

import pytest

from tests.support.client import Client
from tests.support.delegations import Desk, code_of
from tests.support.tasks import read_task, submit
from tests.support.workers import read

ONE = "query ($id: ID!) { delegation(id: $id) { messages { body } } }"


@pytest.fixture
async def own(client, desk):
    """The desk, through its worker's own token."""
    made = await client.mutate("createWorkerToken", "secret", workerId=desk.worker_id)
    return desk.seen_by(Client(client.gateway, made["secret"]))


async def waiting(desk, first=50):
    selection = f"waitingDelegations(first: {first}) {{ pendingMessage {{ body }} }}"
    worker = await read(desk.client, desk.worker_id, selection)
    return [each["pendingMessage"]["body"] for each in worker["waitingDelegations"]]


async def test_a_worker_lists_its_waiting_delegations_in_order_and_takes_any(client, desk, own, child_desk):
    await child_desk.start("another's")
    task = await submit(client)
    await desk.settle(await desk.begin(), disposition="WAITING")
    await client.mutate("sendTaskMessage", key="wake", id=task["id"], body="a task that is kept for it")
    _, second, _ = [await desk.start(body) for body in ("one", "two", "three")]
    assert await waiting(own) == ["one", "two", "three"]
    assert await waiting(own, first=2) == ["one", "two"]

    run = await own.begin(key="mine", delegationId=second["id"])

    assert run["delegation"]["id"] == second["id"]
    assert (await own.begin(key="mine", delegationId=second["id"]))["id"] == run["id"]
    assert await waiting(own) == ["one", "three"]


async def test_a_named_delegation_that_cannot_be_taken_gives_no_other_work(client, desk, own, child_desk):
    task = await submit(client)
    await desk.settle(await desk.begin(), disposition="WAITING")
    of_task = (await read_task(client, task))["delegation"]
    delegation, run = await desk.running()
    await desk.start("other work")
    named = {"delegationId": delegation["id"]}

    assert code_of(await own.try_begin(**named)) == "CONFLICT"
    await desk.settle(run)
    idle = await own.try_begin(**named)
    assert (idle["run"], idle["error"]) == (None, None)
    await desk.stop(delegation)
    assert code_of(await own.try_begin(**named)) == "ENDED"
    assert code_of(await own.try_begin(delegationId=(await child_desk.start())["id"])) == "NOT_FOUND"
    for wrong in ({"delegationId": of_task["id"]}, named | {"waitMs": 1}, named | {"taskId": task["id"]}):
        assert code_of(await own.try_begin(**wrong)) == "INVALID_INPUT"


async def test_a_workers_token_reads_a_delegation_only_while_it_is_that_workers(client, desk, own):
    await submit(client, "job")
    run = await own.begin()
    moved = run["delegation"]["id"]
    assert await own.client.query(ONE, id=moved) == {"delegation": {"messages": [{"body": "job"}]}}

    await own.settle(run, "ABORTED", requeue=True)
    other = await Desk.open(client)
    await other.begin()

    for foreign in (moved, (await other.start())["id"], "dlg_missing"):
        answer = await own.client.request(f'{{ delegation(id: "{foreign}") {{ id }} }}')
        assert [error["extensions"]["code"] for error in answer["errors"]] == ["FORBIDDEN"]
