"""Messages that are sent to a function's task or delegation."""

import asyncio
import itertools

import pytest

from muster.client.transport import Timeouts
from tests.client.functions import answer_questions, reasons_of, result_of, until_state
from tests.support.gateway import run_cli
from tests.support.programs import succeeded
from tests.support.tasks import read_task
from tests.support.waiting import eventually
from tests.transport.wire import on_sqlite_alone


@pytest.fixture(autouse=True)
async def bot(muster):
    await muster.workers.register("bot", capabilities=["bot"])


def submit(muster):
    return muster.tasks.submit("job", capabilities=["bot"])


async def states_of_messages(client, task):
    return [each["state"] for each in (await read_task(client, vars(task), "messages { state }"))["messages"]]


async def test_an_operator_steers_a_running_function(muster, client):
    def work(run):
        return [run.body, *(message.body for message in itertools.islice(run.inbox, 3))]

    task = await submit(muster)
    await task.send("early")
    async with muster.workers.serving("bot", work):
        await until_state(muster, task, "RUNNING")
        env = {"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token}
        succeeded(await run_cli("tasks", "send", task.id, "shorter, please", env=env))
        await task.send({"stop": True})
        assert await result_of(task) == ["job", "early", "shorter, please", {"stop": True}]

    assert await reasons_of(client, task) == ["DONE"]
    assert await states_of_messages(client, task) == ["SETTLED"] * 4


@on_sqlite_alone
async def test_a_long_talk_stays_within_the_queue_and_a_time_out_drops_no_message(muster):
    heard = []

    async def work(run):
        while len(heard) < 150:
            try:
                heard.append((await asyncio.wait_for(anext(run.inbox), 0.003)).body)
            except TimeoutError:
                heard.extend(message.body for message in await run.inbox.pending())

    async with muster.workers.serving("bot", work):
        task = await submit(muster)
        for number in range(150):
            await task.send(number)
            await eventually(lambda number=number: len(heard) > number - 40)
        await result_of(task)
    assert heard == list(range(150))


async def test_a_message_to_a_suspended_task_leaves_its_body_and_is_read_in_every_later_call(muster):
    calls = []

    async def work(run):
        calls.append(run.body)
        answer = await run.wait_for(await run.tasks.submit(f"{run.body}?", kinds=["HUMAN"]))
        return [answer, *(message.body for message in await run.inbox.pending())]

    async with muster.workers.serving("bot", work):
        task = await submit(muster)
        await until_state(muster, task, "SUSPENDED")
        await task.send("a note")
        await eventually(lambda: len(calls) == 2)
        await until_state(muster, task, "SUSPENDED")
        await answer_questions(muster, 1)
        assert await result_of(task) == ["re job?", "a note"]
    assert calls == ["job"] * 3


@pytest.mark.parametrize(("listens", "results"), [(False, [None]), (True, [[], ["late"]])])
async def test_a_late_message_calls_again_only_a_function_that_listens(muster, listens, results):
    returned, has_looked, may_end = [], asyncio.Event(), asyncio.Event()

    async def work(run):
        result = [message.body for message in await run.inbox.pending()] if listens else None
        has_looked.set()
        await may_end.wait()
        returned.append(result)

    async with muster.workers.serving("bot", work):
        task = await submit(muster)
        await eventually(has_looked.is_set)
        await task.send("late")
        may_end.set()
        await result_of(task)
    assert returned == results


@on_sqlite_alone
async def test_a_function_may_suspend_until_it_is_told_something(muster):
    def work(run):
        if not (messages := run.inbox.pending()):
            run.suspend()
        return messages[0].body

    async with muster.workers.serving("bot", work):
        task = await submit(muster)
        await until_state(muster, task, "SUSPENDED")
        await task.send("go")
        assert await result_of(task) == "go"


@on_sqlite_alone
async def test_a_listener_that_is_left_behind_ends_with_the_call(muster):
    listeners = []

    async def work(run):
        async def listen():
            return [message.body async for message in run.inbox]

        listeners.append(asyncio.create_task(listen()))
        await run.report("listening")

    async with muster.workers.serving("bot", work):
        await result_of(await submit(muster))
    assert await listeners[0] == []


async def test_a_delegation_is_called_once_for_each_input_with_steps_of_its_own(muster):
    seen = []
    delegation = await muster.delegations.start("bot", "one", reusable=True)
    for body in ("two", "three"):
        await muster.delegations.send(delegation.id, body)

    async with muster.workers.serving("bot", lambda run: seen.append(run.step("draft", lambda: run.body))):
        await result_of(delegation)
    assert seen == ["one", "two", "three"]


@pytest.mark.parametrize("reusable", [True, False])
async def test_a_delegation_finishes_one_input_before_the_next(muster, reusable):
    calls, finished = [], []

    def work(run):
        calls.append(run.body)
        finished.append(run.wait_for(run.tasks.submit(run.body, kinds=["HUMAN"])))
        return finished[-1]

    async def is_waiting(after_calls):
        return len(calls) >= after_calls and (await muster.delegations.get(delegation.id)).state == "IDLE"

    async with muster.workers.serving("bot", work):
        delegation = await muster.delegations.start("bot", "one", reusable=reusable)
        await eventually(lambda: is_waiting(1))
        await muster.delegations.send(delegation.id, "two")
        await eventually(lambda: is_waiting(2))
        assert await answer_questions(muster, 1) == ["one"]
        await eventually(lambda: is_waiting(4))
        assert await answer_questions(muster, 1) == ["two"]
        assert await result_of(delegation) == "re two"
    assert finished == ["re one", "re two"]


async def test_a_report_does_not_repeat_a_delegations_finished_call(muster):
    calls = []

    def work(run):
        calls.append(run.body)
        run.tasks.submit("for your information", kinds=["HUMAN"])
        return "filed"

    async with muster.workers.serving("bot", work):
        delegation = await muster.delegations.start("bot", "one", reusable=True)
        assert await result_of(delegation) == "filed"
        await answer_questions(muster, 1)
        assert await result_of(delegation) == "filed"
    assert calls == ["one"]


@on_sqlite_alone
async def test_an_input_that_a_delegation_reads_from_its_inbox_gets_no_call_of_its_own(muster):
    calls = []
    delegation = await muster.delegations.start("bot", "one", reusable=True)
    for body in ("two", "three", "four"):
        await muster.delegations.send(delegation.id, body)

    async with muster.workers.serving("bot", lambda run: calls.append([run.body, next(run.inbox).body])):
        await result_of(delegation)
    assert calls == [["one", "two"], ["three", "four"]]


@on_sqlite_alone
async def test_a_stop_during_an_outage_keeps_the_answer_of_a_delegation_with_children(
    muster, relay, relayed, wire, caplog
):
    relayed.transport.timeouts = Timeouts(shutdown=0.1)

    def is_saving():  # The bookmark is saved once the function has returned.
        return any("bookmark" in each["input"]["name"] for each in wire.of("saveStep"))

    async def work(run):
        await run.tasks.submit("for your information", kinds=["HUMAN"])
        relay.cut()
        return "filed"

    async def recover():
        try:
            await eventually(lambda: "Waiting for the gateway to take 1 results" in caplog.text)
        finally:
            relay.recover()

    delegation = await muster.delegations.start("bot", "one", reusable=True)
    async with relayed.workers.serving("bot", work):
        await eventually(is_saving)
        recovering = asyncio.create_task(recover())

    await recovering
    assert await result_of(delegation) == "filed"


@on_sqlite_alone
async def test_a_turn_of_a_long_conversation_reads_one_bookmark(muster, wire):
    def work(run):
        if run.body == 0:
            run.tasks.submit("for your information", kinds=["HUMAN"])
        return run.body

    delegation = await muster.delegations.start("bot", 0, reusable=True)
    for number in range(1, 10):
        await muster.delegations.send(delegation.id, number)
    async with muster.workers.serving("bot", work):
        assert await result_of(delegation) == 9
    prefixes = [each["prefix"] for each in wire.of("steps")]
    assert prefixes.count("muster/bookmark/") == 1  # Only the first turn asks for them all.


@on_sqlite_alone
async def test_calls_that_a_run_has_finished_are_not_repeated_when_it_is_handed_back(muster):
    calls, finished, is_first_worker = [], [], True

    async def work(run):
        calls.append(run.body)
        if run.body == "ask":
            await run.wait_for(await run.tasks.submit("May I?", kinds=["HUMAN"]))
        if run.body == "slow" and is_first_worker:
            await asyncio.Event().wait()
        finished.append(run.body)

    async def is_waiting_with(count):
        return len(calls) == count and (await muster.delegations.get(delegation.id)).state == "IDLE"

    async with muster.workers.serving("bot", work):
        delegation = await muster.delegations.start("bot", "ask", reusable=True)
        for count, body in enumerate(["two", "slow"], 1):
            await eventually(lambda count=count: is_waiting_with(count))
            await muster.delegations.send(delegation.id, body)
        await eventually(lambda: is_waiting_with(3))
        await answer_questions(muster, 1)
        await eventually(lambda: "slow" in calls)
    is_first_worker = False
    async with muster.workers.serving("bot", work):
        await result_of(delegation)

    assert finished == ["ask", "two", "slow"]
