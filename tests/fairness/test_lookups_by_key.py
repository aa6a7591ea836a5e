"""On PostgreSQL, a row is found by its key alone, even by a plan that was made while the table was empty."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from muster.model.subjects import Subject, SubjectKind
from muster.store import bulk_writes, tables
from muster.store.queries import queues, workers
from muster.store.queries.claims import CLAIMS
from muster.store.queries.idempotency import USED_KEYS
from muster.store.queries.pools import LEASES, MACHINES, POOLS
from muster.store.queries.queues import best_at_anchors
from muster.store.queries.subjects import RECIPIENTS
from muster.store.queries.tokens import TOKENS
from muster.store.queries.work import MESSAGES, RUNS, UPDATES, WORK
from muster.store.queries.workers import WORKERS
from muster.store.reader import TENANT
from muster.store.store import open_store
from muster.store.transaction import Transaction
from tests.execution.sites import new_owner, open_site
from tests.fairness.plans import ROWS_READ

pytestmark = pytest.mark.heavy

KEYED = (CLAIMS, WORK, MESSAGES, RUNS, UPDATES, USED_KEYS, LEASES, MACHINES, POOLS)
KEYED += (RECIPIENTS, TOKENS, WORKERS)
ROWS = 200
ROWS_UPDATED = sa.text("SELECT pg_stat_get_xact_tuples_updated(oid) FROM pg_class WHERE relname = :table")
# PostgreSQL plans a statement afresh five times, and may then keep a plan.
USES_TO_KEEP_A_PLAN = 7


def filling(table, tenant, numbers):
    def value(column, number):
        kind = column.type.compile(sa.dialects.postgresql.dialect())
        if kind.startswith("TEXT"):
            return f"row-{number}"
        return datetime.now(UTC) if kind.startswith("TIMESTAMP") else kind == "BOOLEAN" or number

    columns = [column for column in table.c if not column.nullable]
    raw = sa.table(table.name, *(sa.column(column.name) for column in columns))
    rows = [{column.name: value(column, n) for column in columns} | {"tenant": tenant} for n in numbers]
    return raw.insert(), rows


async def look_up_and_update(connection, records, key):
    """Returns the rows found and the rows updated."""
    name = str(records.table.primary_key.columns[1].name)
    lookup = records.select_by_keys.with_only_columns(records.c[name])
    found = await connection.rows(lookup, {TENANT.key: "acme", "keys": [key]})
    before = await connection.scalar(ROWS_UPDATED, {"table": records.table.name})
    update = bulk_writes.update(connection, records, "acme", [{f"of_{name}": key, name: key}])
    await bulk_writes.send(connection, [update])
    return [key for (key,) in found], await connection.scalar(
        ROWS_UPDATED, {"table": records.table.name}
    ) - before


@pytest.mark.parametrize("analysed_at", [None, 0, 3])
async def test_a_lookup_and_an_update_each_read_one_row(postgres, analysed_at):
    async def rows_read(connection, records):
        table = records.table
        if analysed_at:
            await connection.execute_many(*filling(table, "before", range(-analysed_at, 0)))
        if analysed_at is not None:
            await connection.fetch_sql(f"ANALYZE {table.name}")
        for _ in range(USES_TO_KEEP_A_PLAN):
            await look_up_and_update(connection, records, "absent")
        await connection.execute_many(*filling(table, "acme", range(ROWS)))
        before = await connection.scalar(ROWS_READ, {"table": table.name})
        assert await look_up_and_update(connection, records, "row-99") == (["row-99"], 1)
        return await connection.scalar(ROWS_READ, {"table": table.name}) - before

    async def of_each_table(connection):
        return {records.table.name: await rows_read(connection, records) for records in KEYED}

    async with postgres.database() as database, open_store(database) as store:
        assert await store.database.write(of_each_table) == {records.table.name: 2 for records in KEYED}


async def test_a_missing_key_finds_neither_the_next_key_nor_the_next_tenant(postgres):
    async def attempts(connection):
        await connection.execute_many(*filling(RECIPIENTS.table, "acme", [2]))
        await connection.execute_many(*filling(RECIPIENTS.table, "beta", [3]))
        return [await look_up_and_update(connection, RECIPIENTS, f"row-{n}") for n in (1, 2, 3)]

    async with postgres.database() as database, open_store(database) as store:
        assert await store.database.write(attempts) == [([], 0), (["row-2"], 1), ([], 0)]


async def test_a_worker_is_found_by_its_subject_without_reading_others_of_its_kind(postgres):
    owner, subject = new_owner(), Subject(SubjectKind.EXTERNAL_SYSTEM, "w-7")

    async def rows_read(tx):
        before = await tx.connection.scalar(ROWS_READ, {"table": "workers"})
        found = await workers.by_subjects(tx, [subject, replace(subject, ref="absent")])
        assert list(found) == [subject]
        return await tx.connection.scalar(ROWS_READ, {"table": "workers"}) - before

    async with postgres.database() as database, open_site(database) as site:
        await asyncio.gather(*(site.register(owner, f"w-{number}") for number in range(ROWS)))
        assert (await site.store.write(owner, rows_read)).value == 2


async def read_a_front(tx):
    await queues.fronts(tx, ["shared"], 2)


async def read_the_best_queues(tx):
    await best_at_anchors(tx, ["shared"], 2)


async def remove_the_tokens_of_a_run(tx):
    tx.remove_children(TOKENS, "run_id", "row-99")
    await tx.finish()


@pytest.mark.parametrize("analysed_at", [None, 0, 3])
async def test_a_kept_plan_reads_only_the_children_that_it_wants(postgres, analysed_at):
    cases = [
        (tables.work, {"line": "shared"}, read_a_front),
        (tables.queue_anchors, {"anchor": "shared"}, read_the_best_queues),
        (tables.tokens, {"run_id": tables.tokens.c.id}, remove_the_tokens_of_a_run),
    ]

    async def rows_read(connection, table, parents, use):
        async def fill(tenant, numbers):
            await connection.execute_many(*filling(table, tenant, numbers))
            await connection.execute(table.update().values(parents).where(table.c.tenant == tenant))

        async def once():
            await use(await Transaction.begin("acme", connection, store.clock))

        if analysed_at:
            await fill("before", range(-analysed_at, 0))
        if analysed_at is not None:
            await connection.fetch_sql(f"ANALYZE {table.name}")
        for _ in range(USES_TO_KEEP_A_PLAN):
            await once()
        await fill("acme", range(ROWS))
        before = await connection.scalar(ROWS_READ, {"table": table.name})
        await once()
        return await connection.scalar(ROWS_READ, {"table": table.name}) - before

    async def of_each_table(connection):
        return {case[0].name: await rows_read(connection, *case) for case in cases}

    async with postgres.database() as database, open_store(database) as store:
        read = await store.database.write(of_each_table)

    assert all(0 < count < 10 for count in read.values()), read
