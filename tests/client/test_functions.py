"""A function as a worker."""

import asyncio
import logging
import secrets

import pytest

from muster.client import Failure, NotCompleted, RequestError, connect
from muster.client.transport import Timeouts
from tests.client.functions import reasons_of
from tests.support.tasks import read_task, until_task
from tests.support.waiting import eventually
from tests.support.workers import read
from tests.transport.wire import on_sqlite_alone


@pytest.fixture(autouse=True)
async def bot(muster):
    await muster.workers.register("bot", capabilities=["bot"], max_concurrent=3)


async def echo(run):
    return run.body


class Gate:
    """A worker's function that waits until it is opened."""

    def __init__(self):
        self.inside, self.cancelled, self.open = [], [], asyncio.Event()

    async def work(self, run):
        self.inside.append(run)
        try:
            await self.open.wait()
        except asyncio.CancelledError:
            self.cancelled.append(run)
            raise
        return "through"


async def test_what_it_returns_or_raises_settles_the_run(muster, caplog):
    async def work(run):
        match run.body, run.task.failures:
            case "flaky", 0 | 1:
                raise ConnectionError("no luck")
            case "bug", _:
                raise ValueError("no such ticket")
            case "hopeless", _:
                raise Failure({"why": "closed"}, retryable=False)
            case "unfit", _:
                return object()
        return {"after": run.task.failures}

    async def outcome(body, attempts):
        task = await muster.tasks.submit(body, attempts=attempts, backoff=0.01)
        try:
            return await task.result()
        except NotCompleted as error:
            return (await muster.tasks.get(task.id)).failures, error.result

    async with muster.workers.serving("bot", work):
        assert await outcome("flaky", 3) == {"after": 2}
        assert await outcome("bug", 2) == (2, {"error": "ValueError: no such ticket"})
        assert await outcome("hopeless", 5) == (1, {"why": "closed"})
        assert "JSON" in (await outcome("unfit", 1))[1]["error"]
    assert 'raise ValueError("no such ticket")' in caplog.text


async def test_it_keeps_to_its_concurrency_and_hands_back_when_it_stops(muster, client):
    gate = Gate()
    tasks = [await muster.tasks.submit(n) for n in range(3)]
    async with muster.workers.serving("bot", gate.work, concurrency=2):
        await eventually(lambda: len(gate.inside) == 2)
        assert (await tasks[2].waiting_on()).reason == "NOT_TAKEN"

    assert gate.cancelled == gate.inside
    assert [await reasons_of(client, task) for task in tasks] == [["HANDED_BACK"], ["HANDED_BACK"], []]
    assert (await muster.workers.get("bot")).refusal_detail == "stopped"


async def test_a_drain_lets_open_runs_finish_and_takes_no_more(muster, client):
    gate = Gate()
    first = await muster.tasks.submit(1)

    async def submit_another_and_open():
        async def is_unready():
            return not (await muster.workers.get("bot")).can_bid

        await eventually(is_unready)
        second = await muster.tasks.submit(2)
        gate.open.set()
        return second

    async with muster.workers.serving("bot", gate.work, drain=60):
        await eventually(lambda: gate.inside)
        meanwhile = asyncio.create_task(submit_another_and_open())

    assert await first.result() == "through"
    assert await reasons_of(client, await meanwhile) == []


async def test_a_cancelled_task_cancels_its_function(muster, client):
    gate = Gate()
    task = await muster.tasks.submit(1)
    async with muster.workers.serving("bot", gate.work, ttl=2):
        await eventually(lambda: gate.inside)
        await muster.tasks.cancel(task.id)
        await until_task(client, vars(task), "CANCELLED")
        await eventually(lambda: gate.cancelled == gate.inside)


async def test_progress_is_recorded_and_a_spent_budget_stops_it(muster, client):
    async def spend(run):
        for tokens in range(0, 1000, 4):
            await run.report({"step": tokens}, tokens=tokens)

    task = await muster.tasks.submit(1, budget={"tokens": 10})
    async with muster.workers.serving("bot", spend):
        with pytest.raises(NotCompleted, match="BUDGET_SPENT"):
            await task.result()
    [run] = (await read_task(client, vars(task), "runs { usage { tokens } }"))["runs"]
    assert int(run["usage"]["tokens"]) in (12, 16)  # The next report may be on its way.


async def test_waiting_for_children_holds_no_slot_and_needs_only_a_worker_token(muster, client):
    await muster.workers.register("ada", kind="HUMAN")
    secret = (await client.mutate("createWorkerToken", "secret", workerId="bot"))["secret"]

    async def ask_twice(run):
        answers = []
        for question in run.body:
            child = await run.tasks.submit(question, kinds=["HUMAN"])
            try:
                answers.append(await run.wait_for(child))
            except Exception as error:
                answers.append(error.state)
        return answers

    async def question(body):
        return next(iter([task async for task in muster.tasks.list() if task.body == body]), None)

    async with connect(client.gateway.url, secret) as own, own.workers.serving("bot", ask_twice):
        task = await muster.tasks.submit(["first?", "second?"], capabilities=["bot"])
        await until_task(client, vars(task), "SUSPENDED")
        assert (await muster.workers.get("bot")).load == 0
        await muster.tasks.cancel((await question("first?")).id)
        await eventually(lambda: question("second?"))
        async with muster.workers.serving("ada", echo):
            assert await task.result() == ["CANCELLED", "second?"]

    assert len([task async for task in muster.tasks.list()]) == 3


async def test_a_question_expires_by_when_it_was_first_asked(muster):
    async def work(run):
        with pytest.raises(NotCompleted) as raised:
            await run.wait_for(await run.tasks.submit("anyone?", kinds=["HUMAN"], expires_in=1))
        return raised.value.state

    async with muster.workers.serving("bot", work):
        assert await (await muster.tasks.submit("parent")).result() == "EXPIRED"


@on_sqlite_alone
@pytest.mark.parametrize(
    ("mistake", "advice"),
    [("other body", "same arguments"), ("an id", "await run.tasks.submit"), ("no await", "`await` missing")],
)
async def test_a_mistake_with_children_is_named(muster, mistake, advice):
    async def work(run):
        body = secrets.token_hex() if mistake == "other body" else "question"
        child = await run.tasks.submit(body, kinds=["HUMAN"], expires_in=1)
        if mistake == "no await":
            return run.wait_for(child)
        return await run.wait_for(child.id if mistake == "an id" else child)

    async with muster.workers.serving("bot", work):
        with pytest.raises(NotCompleted) as raised:
            # A retry calls it again even if the child expired before the first call could suspend.
            await (await muster.tasks.submit("parent", attempts=2, backoff=0)).result()
    assert advice in raised.value.result["error"]


async def test_a_child_that_is_awaited_within_the_run_does_not_start_it_again(muster, client):
    async def work(run):
        if isinstance(run.body, int):
            await run.report("halfway")
            return run.body * 2
        children = [await run.tasks.submit(n) for n in run.body] + [await run.delegations.start("bot", 5)]
        return await asyncio.gather(*(child.result() for child in children))

    async with muster.workers.serving("bot", work):
        task = await muster.tasks.submit([1, 2])
        assert await task.result() == [2, 4, 10]
    assert await reasons_of(client, task) == ["DONE"]


async def test_a_run_that_a_child_began_has_the_body_from_pages_back(muster):
    async def work(run):
        if run.body == "chatter":
            for step in range(60):
                await run.report(step)
            return None
        await run.wait_for(await run.tasks.submit("chatter"))
        return run.body

    async with muster.workers.serving("bot", work):
        assert await (await muster.tasks.submit("the question")).result() == "the question"


async def test_a_conversation_gets_an_answer_to_each_message(muster):
    async with muster.workers.serving("bot", echo):
        delegation = await muster.delegations.start("bot", "one", reusable=True)
        assert await delegation.result() == "one"
        assert await (await muster.delegations.send(delegation.id, "two")).result() == "two"

    assert [each.id async for each in muster.delegations.list(states=["IDLE"])] == [delegation.id]
    with pytest.raises(NotCompleted, match="STOPPED"):
        await (await muster.delegations.stop(delegation.id)).result()


@on_sqlite_alone
async def test_a_worker_that_is_turned_away_interrupts_the_block(muster, client):
    token = await client.mutate("createWorkerToken", "secret token { id }", workerId="bot")

    async def serve():
        async with connect(client.gateway.url, token["secret"]) as own, own.workers.serving("bot", echo):
            await client.mutate("revokeToken", id=token["token"]["id"])
            await asyncio.Event().wait()

    with pytest.raises(RequestError) as raised:
        await serve()
    assert raised.value.code == "UNAUTHENTICATED"


@on_sqlite_alone
@pytest.mark.parametrize("status", [500, 404, 403, 302, 200])
async def test_it_rides_out_whatever_a_proxy_answers(muster, client, relay, relayed, status):
    gate = Gate()
    task = await muster.tasks.submit(1)
    async with relayed.workers.serving("bot", gate.work):
        await eventually(lambda: gate.inside)
        relay.answer_with(status)
        gate.open.set()
        await eventually(lambda: relay.failed_attempts >= 4)
        relay.recover()
        assert await (await muster.tasks.submit(2)).result() == "through"
        assert await task.result() == "through"
    assert await reasons_of(client, task) == ["DONE"]


@on_sqlite_alone
async def test_it_polls_again_when_its_link_dies_in_silence(muster, relay, relayed, caplog):
    relayed.transport.timeouts = Timeouts(poll_wait=1, poll_margin=1)
    caplog.set_level(logging.INFO, "muster.client")
    async with relayed.workers.serving("bot", echo):
        assert await (await muster.tasks.submit(1)).result() == 1
        relay.fall_silent()
        relay.recover()
        assert await (await muster.tasks.submit(2)).result() == 2
    assert "Lost the gateway" in caplog.text


@pytest.mark.heavy
@on_sqlite_alone
async def test_a_worker_stays_ready_until_the_last_of_its_processes_stops(muster, client):
    await muster.workers.register("bot", readiness_ttl=4)
    start = (await client.query("{ cursor }"))["cursor"]
    first = muster.workers.serving("bot", echo)

    await first.__aenter__()
    async with muster.workers.serving("bot", echo):
        await first.__aexit__(None, None, None)
        assert await (await muster.tasks.submit(1)).result() == 1

    changes = await client.query(
        """query ($after: Cursor) { changes(after: $after, filter: {topics: [READINESS]}) {
            changes { ... on ReadinessChanged { readiness { ready } } }
        } }""",
        after=start,
    )
    first_report, *later = [change["readiness"]["ready"] for change in changes["changes"]["changes"]]
    assert (first_report, set(later)) == (True, {False})
    assert await read(client, "bot", "readiness { reason }") == {"readiness": {"reason": "stopped"}}
