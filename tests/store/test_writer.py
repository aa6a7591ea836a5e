"""Group commit: commands share a transaction, and the result is that of applying them one by one."""

import asyncio
import random
import sqlite3
from contextlib import asynccontextmanager
from dataclasses import replace

import asyncpg
import pytest
import sqlalchemy as sa

from muster.model.callers import Caller
from muster.model.changes import ChangeFilter, WorkerAction, WorkerChanged
from muster.model.errors import ErrorCode, Fault, FaultCode, Refusal, refusal
from muster.model.limits import Limits
from muster.model.subjects import Recipient
from muster.store import log, tables
from muster.store.queries.subjects import RECIPIENTS
from muster.store.store import open_store
from muster.store.writer import MAX_BATCH
from tests.store.connections import use_every_connection

TENANT = "acme"


def step(name):
    """A command that raises a shared counter, logs its name and returns the new count."""

    async def command(tx):
        counter = await tx.get(RECIPIENTS, "counter") or Recipient("counter", True)
        tx.put(RECIPIENTS, replace(counter, current=counter.current + 1))
        tx.log(WorkerChanged(tx.stamp(), name, WorkerAction.UPDATED, ()))
        return counter.current + 1

    return command


async def refuses(_tx):
    raise refusal(ErrorCode.CONFLICT, "Refused.")


async def writes_and_refuses(tx):
    await step("undone")(tx)
    await refuses(tx)


async def sends_and_refuses(tx):
    await step("undone")(tx)
    await tx.scalar(RECIPIENTS.count)  # A query sends the buffered writes to the database.
    await refuses(tx)


async def writes_and_crashes(tx):
    await step("undone")(tx)
    raise ZeroDivisionError


async def breaks_a_constraint(tx):
    """The database objects only at the end of the batch, long after this command has returned."""
    await step("undone")(tx)
    tx.defer(
        tables.recipients.insert(), {"tenant": TENANT, "ref": "counter", "available": True, "current": 0}
    )


@pytest.fixture
async def store(database, monkeypatch):
    monkeypatch.setattr("muster.store.writer.MAX_BATCH_SECONDS", 3_600)  # So that no stall splits a batch.
    async with open_store(database) as store:
        await store.head(TENANT)
        yield store


@pytest.fixture
def commits(store):
    """The number of commands in each commit from now on."""
    sizes = []
    store.writer.observers.append(lambda commit: sizes.append(commit.commands))
    return sizes


def submit(store, *commands):
    return [store.writer.submit(TENANT, command) for command in commands]


async def stored(store):
    """The names in the log, which must have no gap and agree with the counter and the head."""
    reader = store.reader(TENANT)
    start, head = (await log.oldest_stamp(reader)).cursor, await store.head(TENANT)
    changes = (await log.read(reader, start, head, ChangeFilter(), 10_000)).changes
    counter = await reader.get(RECIPIENTS, "counter")
    assert [change.cursor.position for change in changes] == list(range(1, head.position + 1))
    assert (counter.current if counter else 0) == len(changes)
    return [change.entity_id for change in changes]


@asynccontextmanager
async def commit_in_progress(store):
    """Keeps a transaction open after its write, `held`. Yields the answer that its caller awaits."""
    began, may_end = asyncio.Event(), asyncio.Event()

    async def hold(tx):
        await step("held")(tx)
        await tx.scalar(RECIPIENTS.count)
        began.set()
        await may_end.wait()

    [answer] = submit(store, hold)
    await began.wait()
    try:
        yield answer
    finally:
        may_end.set()


async def test_commands_that_arrive_during_a_commit_share_the_next_in_order(store, commits):
    names = [f"step-{number}" for number in range(20)]
    async with commit_in_progress(store):
        answers = [store.writer.submit(TENANT, step(name), actor=f"by-{name}") for name in names]
    seen = []
    store.writer.observers.append(lambda commit: seen.extend(commit.changes))
    results = await asyncio.gather(*answers)

    assert commits == [1, 20]
    assert [(each.value, each.cursor.position) for each in results] == [(n, n) for n in range(2, 22)]
    assert [change.actor for change in seen] == [None, *(f"by-{name}" for name in names)]
    assert await stored(store) == ["held", *names]


async def test_a_long_queue_is_split_and_keeps_its_order(store, commits):
    names = [f"step-{number}" for number in range(2 * MAX_BATCH + 1)]
    await asyncio.gather(*submit(store, *map(step, names)))
    assert max(commits) <= MAX_BATCH
    assert await stored(store) == names


async def test_nothing_is_answered_or_visible_before_the_commit(store):
    async with commit_in_progress(store) as answer:
        assert await stored(store) == []
        assert not answer.done()
    await answer
    assert await stored(store) == ["held"]


async def test_a_refusal_costs_its_neighbours_no_second_commit(store, commits):
    answers = submit(store, step("before"), refuses, step("after"))
    await asyncio.gather(*answers, return_exceptions=True)
    assert commits == [3]


@pytest.mark.parametrize(
    ("failing", "error"),
    [
        (refuses, Refusal),
        (writes_and_refuses, Refusal),
        (sends_and_refuses, Refusal),
        (writes_and_crashes, ZeroDivisionError),
        (breaks_a_constraint, (sqlite3.IntegrityError, asyncpg.IntegrityConstraintViolationError)),
    ],
)
async def test_a_failing_command_leaves_nothing_and_spares_its_neighbours(store, commits, failing, error):
    answers = submit(store, failing, step("a"), failing, failing, step("b"), failing)
    outcomes = await asyncio.gather(*answers, return_exceptions=True)

    assert [isinstance(outcomes[index], error) for index in (0, 2, 3, 5)] == [True] * 4
    assert [outcomes[index].value for index in (1, 4)] == [1, 2]
    assert await stored(store) == ["a", "b"]

    await asyncio.gather(*submit(store, step("c"), step("d")))
    assert commits[-1] == 2, "commands share commits again"


async def test_a_failing_observer_does_not_fail_the_commit(store):
    store.writer.observers.append(lambda commit: 1 / 0)
    await asyncio.gather(*submit(store, step("a")))
    assert await stored(store) == ["a"]


async def test_callers_that_go_away_do_not_break_the_transaction(store):
    async with commit_in_progress(store) as running:
        queued, patient = submit(store, step("abandoned"), step("awaited"))
        running.cancel()
        queued.cancel()
    await patient
    assert await stored(store) == ["held", "abandoned", "awaited"]


async def test_cancelling_at_any_point_leaks_no_connection(store):
    async def use(name):
        await store.get(TENANT, RECIPIENTS, "counter")
        await store.writer.submit(TENANT, step(name))
        await store.reader(TENANT).scalar(RECIPIENTS.count)
        await store.snapshot(TENANT, log.head)
        return name

    chance = random.Random(7)
    tasks = [asyncio.create_task(use(f"step-{number}")) for number in range(200)]
    for task in chance.sample(tasks, 150):
        await asyncio.sleep(chance.random() / 1000)
        task.cancel()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)

    assert {type(outcome) for outcome in outcomes} == {str, asyncio.CancelledError}
    await use("last")
    assert {outcome for outcome in outcomes if isinstance(outcome, str)} <= set(await stored(store))
    for pool in store.database.pools:
        await use_every_connection(pool)


async def test_a_full_queue_refuses_its_tenant_at_once_and_recovers(database):
    async with open_store(database, Limits(write_queue=3)) as store:
        async with commit_in_progress(store):
            admitted = submit(store, step("a"), writes_and_crashes)
            with pytest.raises(Fault, match=r"limits\.write_queue") as overload:
                store.write(Caller(TENANT, "hasty", ()), step("surplus"))
            bystander = store.write(Caller("another", "modest", ()), step("served"))
        assert overload.value.code is FaultCode.OVERLOADED
        await bystander
        await asyncio.gather(*admitted, return_exceptions=True)
        await asyncio.gather(*submit(store, *map(step, "bcd")))
        assert await stored(store) == ["held", *"abcd"]


async def test_closing_the_store_finishes_the_queued_writes(database):
    async with open_store(database) as store:
        submit(store, *map(step, "abc"))
    async with open_store(database) as store:
        assert await stored(store) == [*"abc"]


async def test_two_stores_on_one_database_lose_no_update(database):
    async def write(store):
        return [(await store.writer.submit(TENANT, step("step"))).value for _ in range(15)]

    async with open_store(database) as first, open_store(database) as second:
        counts = await asyncio.gather(*map(write, [first, second] * 2))
        assert sorted(count for each in counts for count in each) == list(range(1, 61))
        assert len(await stored(first)) == 60


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
async def test_one_tenant_does_not_wait_for_another(store):
    async with commit_in_progress(store) as held:
        assert (await store.writer.submit("other", step("a"))).value == 1
        assert not held.done()


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
async def test_a_lost_connection_is_unavailable_and_the_next_write_works(store):
    async def loses_its_connection(tx):
        await tx.scalar(sa.select(sa.func.pg_terminate_backend(sa.func.pg_backend_pid())))

    outcomes = await asyncio.gather(
        *submit(store, step("lost"), loses_its_connection), return_exceptions=True
    )
    assert [outcome.code for outcome in outcomes] == [FaultCode.UNAVAILABLE] * 2
    await asyncio.gather(*submit(store, step("next")))
    assert await stored(store) == ["next"]
