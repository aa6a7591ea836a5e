"""Pages, counts and scrapes of tasks cost no more than their work, whatever the planner's statistics."""

import asyncio
from datetime import timedelta

import pytest
import sqlalchemy as sa

from muster.fleet.metrics import take_census
from muster.store import tables
from muster.store.queries import task_lists
from tests.execution.sites import new_owner, open_site
from tests.fairness.histories import copy_queue, copy_task
from tests.fairness.plans import effort_of, statements_with_arguments
from tests.fairness.test_lookups_by_key import USES_TO_KEEP_A_PLAN
from tests.operations.probes import scrape
from tests.support.databases import sql_transaction
from tests.support.delegations import keyed
from tests.support.tasks import submit
from tests.support.waiting import eventually
from tests.support.workers import labelled

PAGE = """query ($filter: TaskFilter, $order: TaskOrder! = NEWEST, $after: String) {
    tasks(filter: $filter, orderBy: $order, after: $after, first: 5) {
        nodes { id } pageInfo { hasNextPage endCursor }
    }
}"""
COUNTS = """query ($filter: TaskFilter) {
    tasks(filter: $filter) { totalCount }
    taskStats(filter: $filter) { total waitSeconds { max } runSeconds { max } }
}"""
HISTORY = 6_000
"""More than a page looks at outside a scan."""


async def submitted(site, owner, **fields):
    fields = keyed({"selector": {}, "body": "job"} | fields)
    return (await site.mutate(owner, "submitTask", "task { id }", **fields))["task"]["id"]


async def finished(site, owner, worker_id, outcome="COMPLETED", **fields):
    task_id = await submitted(site, owner, **fields)
    run = (await site.mutate(owner, "beginRun", "run { id }", **keyed({"workerId": worker_id})))["run"]
    await site.mutate(owner, "settleRun", id=run["id"], outcome=outcome)
    return task_id


async def with_workers(site, *names):
    owner = new_owner()
    for name in names:
        await site.register(owner, name)
        await site.report(owner, name, 1)
    return owner


async def effort(site, reading):
    """Returns what `reading` gives, and the effort of its statements."""
    with statements_with_arguments() as sent:
        answer = await reading
    return answer, sum([await effort_of(site.store, *each) for each in sent])


async def analyse(database):
    if database.startswith("postgresql"):
        async with sql_transaction(database) as connection:
            await connection.exec_driver_sql("ANALYZE")


async def all_ids(site, owner, wanted, order):
    found, info = [], {"hasNextPage": True, "endCursor": None}
    while info["hasNextPage"]:
        page = (await site.query(owner, PAGE, filter=wanted, order=order, after=info["endCursor"]))["tasks"]
        found, info = found + [node["id"] for node in page["nodes"]], page["pageInfo"]
    return found


@pytest.mark.heavy
@pytest.mark.parametrize("is_analysed", [False, True], ids=["no statistics", "stale statistics"])
async def test_a_filter_costs_the_same_after_a_longer_history(database, is_analysed):
    async with open_site(database) as site:
        owner, clock = await with_workers(site, "usual", "rare"), site.store.clock
        oldest = await finished(site, owner, "usual")
        clock.time += timedelta(seconds=1)
        usual = await finished(site, owner, "usual", labels=labelled(team="usual"))
        between = clock.time.isoformat()
        clock.time += timedelta(seconds=1)
        rare = {"labels": labelled(team="rare", urgent=""), "selector": {"ids": ["rare"]}}
        failed = [await finished(site, owner, "rare", "FAILED", **rare) for _ in range(7)]
        queued = await submitted(site, owner, title=f"Again: {oldest}")
        [queue] = (await site.query(owner, "{ taskQueues { id } }"))["taskQueues"]
        expected = [
            ({"ids": [oldest, queued, "absent"]}, [oldest, queued]),
            ({"states": ["FAILED", "QUEUED"]}, [*failed, queued]),
            ({"states": ["QUEUED"]}, [queued]),
            ({"labels": [{"key": "team", "values": ["rare", "absent"]}]}, failed),
            ({"labels": [{"key": "urgent"}]}, failed),
            ({"labels": [{"key": "team", "values": ["usual"]}, {"key": "urgent"}]}, []),
            ({"search": oldest.lower()}, [oldest, queued]),
            ({"search": failed[3][:-1]}, [each for each in failed if each[:-1] == failed[3][:-1]]),
            ({"endReasons": ["RUN_FAILED"]}, failed),
            ({"submittedAfter": between}, [*failed, queued]),
            ({"endedAfter": between}, failed),
            ({"endedBefore": between}, [oldest]),
            ({"workerId": "rare"}, failed),
            ({"queueId": queue["id"], "states": ["QUEUED"]}, [queued]),
            ({"parentId": "absent"}, []),
            ({"hasParent": True}, []),
            ({"search": "again", "submittedAfter": between}, [queued]),
        ]
        if is_analysed:
            await analyse(database)

        async def check(wanted, ids):
            assert await all_ids(site, owner, wanted, "OLDEST") == ids, wanted
            assert await all_ids(site, owner, wanted, "NEWEST") == ids[::-1], wanted
            assert sorted(await all_ids(site, owner, wanted, "QUEUE")) == ids, wanted
            counts = await site.query(owner, COUNTS, filter=wanted)
            assert counts["tasks"]["totalCount"] == counts["taskStats"]["total"] == len(ids), wanted

        async def efforts(series):
            await copy_task(database, owner.tenant, usual, 1_000, series)
            return [(await effort(site, check(*each)))[1] for each in expected]

        shorter, longer = await efforts("A"), await efforts("B")

    # A pass over the history would add at least 1,000.
    assert [each for (each, _), a, b in zip(expected, shorter, longer, strict=True) if b - a >= 500] == []


@pytest.mark.heavy
async def test_a_page_of_a_common_label_passes_over_no_other_task(database):
    async with open_site(database) as site:
        owner = await with_workers(site, "w")
        bearer = await finished(site, owner, "w", labels=labelled(team="old"))
        await copy_task(database, owner.tenant, bearer, HISTORY, "A")
        await copy_task(database, owner.tenant, await finished(site, owner, "w"), HISTORY, "B")
        wanted = {"labels": [{"key": "team", "values": ["old"]}]}

        answer, cost = await effort(site, site.query(owner, PAGE, filter=wanted))

    newest_copies = [f"tsk_00A{1_000_000_000 + HISTORY - n}" for n in range(4)]
    assert [node["id"] for node in answer["tasks"]["nodes"]] == [bearer, *newest_copies]
    assert cost < HISTORY / 2


@pytest.mark.parametrize("is_analysed", [False, True], ids=["no statistics", "stale statistics"])
async def test_tasks_with_no_parent_are_found_without_passing_over_children(database, is_analysed):
    async with open_site(database) as site:
        owner, wanted = await with_workers(site, "w"), {"hasParent": False}
        parent = await submitted(site, owner)
        run = (await site.mutate(owner, "beginRun", "run { id }", **keyed({"workerId": "w"})))["run"]
        if is_analysed:
            await analyse(database)
        await copy_task(database, owner.tenant, await submitted(site, owner, parentRunId=run["id"]), HISTORY)

        ids, page_cost = await effort(site, all_ids(site, owner, wanted, "NEWEST"))
        counts, count_cost = await effort(site, site.query(owner, COUNTS, filter=wanted))

    assert (ids, counts["taskStats"]["total"]) == ([parent], 1)
    assert page_cost + count_cost < HISTORY / 2


async def test_pages_and_counts_are_whole_where_no_index_narrows_them(database):
    async with open_site(database) as site:
        owner = await with_workers(site, "w")
        needles = [await finished(site, owner, "w", title="Needle") for _ in range(7)]
        site.store.clock.time += timedelta(seconds=1)
        await copy_task(database, owner.tenant, await finished(site, owner, "w"), HISTORY)
        since = (site.store.clock.time - timedelta(hours=1)).isoformat()

        for more in ({}, {"states": ["COMPLETED"]}, {"endedAfter": since}):
            wanted = {"search": "needle"} | more
            assert await all_ids(site, owner, wanted, "OLDEST") == needles
            assert await all_ids(site, owner, wanted, "NEWEST") == needles[::-1]
            assert (await site.query(owner, COUNTS, filter=wanted))["taskStats"]["total"] == 7
            assert (await site.query(owner, COUNTS, filter=more))["taskStats"]["total"] == HISTORY + 8


async def test_pages_and_scrapes_do_not_wait_for_statistics(embed_gateway, database, monkeypatch):
    gateway = await embed_gateway(database)
    clients = [await gateway.tenant().client() for _ in range(8)]
    begun, go_on = [], asyncio.Event()
    await submit(clients[0], title="first")

    async def held_up(_reader, _wanted):
        begun.append(True)
        await go_on.wait()

    monkeypatch.setattr(task_lists, "wait_seconds", held_up)
    slow = [asyncio.create_task(each.query("{ taskStats { waitSeconds { p95 } } }")) for each in clients]
    await eventually(lambda: len(begun) == len(clients))
    try:
        page = await clients[0].query(
            '{ tasks(filter: {search: "FIRST"}) { totalCount } taskQueues { queued } workerStats { total } }'
        )
        assert page == {
            "tasks": {"totalCount": 1},
            "taskQueues": [{"queued": 1}],
            "workerStats": {"total": 0},
        }
        assert (await scrape(gateway, clients[0].headers))("muster_queued_work", kind="TASK") == 1
    finally:
        go_on.set()
        await asyncio.gather(*slow)


async def test_the_statistics_of_many_tenants_leave_connections_for_pages(postgres):
    asleep = sa.select(sa.func.pg_advisory_xact_lock_shared(1))
    waiting = sa.text("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
    async with postgres.database() as database, open_site(database) as site:
        async with sql_transaction(database) as holder:
            await holder.execute(sa.select(sa.func.pg_advisory_xact_lock(1)))
            slow = [site.store.statistics(f"t{n}", lambda reader: reader.rows(asleep)) for n in range(20)]
            await eventually(lambda: holder.scalar(waiting))

            assert (await site.query(new_owner(), PAGE))["tasks"]["nodes"] == []
        await asyncio.gather(*slow)


@pytest.mark.heavy
@pytest.mark.parametrize("analysed_at", [None, 0, 60])
async def test_a_scrape_and_the_list_of_queues_read_a_few_rows_for_each_queue(postgres, analysed_at):
    queues = 500
    async with postgres.database() as database, open_site(database) as site:
        owner = new_owner()

        async def look():
            census = await take_census(site.fleet, owner.tenant, [], 60)
            await site.query(owner, "{ taskQueues { queued oldestQueuedAt } }")
            return census.queued[owner.tenant].tasks.count

        if analysed_at == 0:
            await analyse(database)
        tasks = await asyncio.gather(*(submitted(site, owner) for _ in range(60)))
        if analysed_at == 60:
            await analyse(database)
        for _ in range(USES_TO_KEEP_A_PLAN):
            await effort(site, look())
        await copy_queue(database, owner.tenant, tasks[0], queues)

        count, rows = await effort(site, look())

    assert count == 60 + queues
    assert rows < 10 * queues


@pytest.mark.parametrize("is_analysed", [False, True], ids=["no statistics", "stale statistics"])
async def test_a_scrape_reads_no_ended_work(database, is_analysed):
    async with open_site(database) as site:
        owner = await with_workers(site, "w")
        if is_analysed:
            await analyse(database)
        task_id = await finished(site, owner, "w")
        await submitted(site, owner)

        async def cost():
            return (await effort(site, take_census(site.fleet, owner.tenant, [], 60)))[1]

        for _ in range(USES_TO_KEEP_A_PLAN):
            before = await cost()
        await copy_task(database, owner.tenant, task_id, 1_000)
        async with sql_transaction(database) as connection:
            for table in (tables.leases, tables.machines):
                await connection.execute(*ended_rows(table, owner.tenant, site.store.clock.now()))

        assert await cost() - before < 500


def ended_rows(table, tenant, now):
    def value(column):
        kind = column.type.compile(sa.dialects.postgresql.dialect())
        return "ENDED" if kind.startswith("TEXT") else now if kind.startswith("TIMESTAMP") else False

    row = {column.name: value(column) for column in table.c if not column.nullable}
    raw = sa.table(table.name, *(sa.column(column.name) for column in table.c))
    return raw.insert(), [row | {"tenant": tenant, "id": f"row-{n}", "ended_at": now} for n in range(1_000)]
