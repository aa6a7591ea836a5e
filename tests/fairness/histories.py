"""Long histories of tasks, made in SQL by copying one task that went through the API."""

import sqlalchemy as sa

from muster.store import tables
from tests.support.databases import sql_transaction


def padded(prefix, number):
    """An id that sorts before any that Muster makes today."""
    return prefix + sa.cast(1_000_000_000 + number, sa.Text)


async def copy_row(database, table, tenant, where, count, changes):
    """Adds `count` copies of a row. `changes` is given the copy's number, and returns its own columns."""
    numbers = sa.select(sa.literal_column("1", sa.Integer).label("n")).cte(recursive=True)
    numbers = numbers.union_all(sa.select(numbers.c.n + 1).where(numbers.c.n < count))
    own = changes(numbers.c.n)
    columns = [own.get(column.name, sa.column(column.name)) for column in table.c]
    copies = sa.select(*columns).select_from(table.join(numbers, sa.true()))
    async with sql_transaction(database) as connection:
        rows = copies.where(table.c.tenant == tenant, where)
        await connection.execute(table.insert().from_select(table.c.keys(), rows))


async def copy_task(database, tenant, task_id, count, series="0"):
    def own(number):
        copy_id = padded(f"tsk_00{series}", number)
        delegation_id = sa.column("delegation_id", sa.Text) + copy_id
        return {"id": copy_id, "search_text": copy_id + "X", "delegation_id": delegation_id}

    await copy_row(database, tables.work, tenant, tables.work.c.id == task_id, count, own)
    labels = tables.task_labels
    await copy_row(
        database, labels, tenant, labels.c.task_id == task_id, count, lambda n: {"task_id": own(n)["id"]}
    )


async def copy_queue(database, tenant, task_id, count):
    """Adds `count` queues like the task's, each with one task like it."""
    tasks, queues = tables.work.c, tables.task_queues.c
    its_queue = sa.select(tasks.queue_id).where(tasks.id == task_id).scalar_subquery()

    def of_queue(number):
        return {"id": padded("queue", number), "queued": sa.literal_column("1")}

    def of_task(number):
        return {
            "id": padded("tsk_00Q", number),
            **dict.fromkeys(("queue_id", "line"), padded("queue", number)),
        }

    await copy_row(database, tables.task_queues, tenant, queues.id == its_queue, count, of_queue)
    await copy_row(database, tables.work, tenant, tasks.id == task_id, count, of_task)


async def copy_run(database, tenant, run_id, count, start, seconds, also=lambda _number: {}):
    """Adds `count` runs like an ended one, each with a claim and a task of its own.

    `seconds` is given the copy's number, and says how long after `start` it ended. Each ran for a second.
    `also` gives further columns of the tasks.
    """

    def after(later):
        if database.startswith("postgresql"):
            return sa.literal(start, sa.DateTime(timezone=True)) + later * sa.text("interval '1 second'")
        return sa.func.strftime("%Y-%m-%dT%H:%M:%S.000000+00:00", int(start.timestamp()) + later, "unixepoch")

    def of_run(number):
        times = {"began_at": after(seconds(number) - 1), "ended_at": after(seconds(number))}
        ids = {"id": "run_00", "work_id": "tsk_00R", "claim_id": "clm_00", "key": "key"}
        return times | {name: padded(prefix, number) for name, prefix in ids.items()}

    def of_claim(number):
        run = of_run(number)
        return {"id": run["claim_id"], "run_id": run["id"], "ended_at": run["ended_at"]}

    def of_task(number):
        run = of_run(number)
        ids = {"id": run["work_id"], "run_id": run["id"], "delegation_id": padded("dlg_00R", number)}
        return ids | also(number)

    for table, column, changes in [
        (tables.runs, "id", of_run),
        (tables.claims, "run_id", of_claim),
        (tables.work, "run_id", of_task),
    ]:
        await copy_row(database, table, tenant, table.c[column] == run_id, count, changes)
