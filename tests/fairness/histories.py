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
