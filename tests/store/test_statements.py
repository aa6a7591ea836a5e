"""Statements are compiled once for each shape, and run by the driver."""

import asyncio
import contextlib
import gc
import weakref
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from muster.store.store import open_store
from muster.store.tables import duties
from tests.store.connections import use_every_connection
from tests.support.waiting import eventually

WHEN = datetime(2030, 1, 2, 3, 4, 5, 6, UTC)
HOLDERS = sa.select(duties.c.name, duties.c.holder, duties.c.fence, duties.c.expires_at).order_by(
    duties.c.name
)
on_postgres = pytest.mark.parametrize("backend", ["postgres"], indirect=True)


@pytest.fixture
async def db(database):
    async with open_store(database) as store:
        rows = [{"name": name, "holder": "nobody", "fence": 1, "expires_at": WHEN} for name in "ab"]
        await store.database.write(lambda connection: connection.execute_many(duties.insert(), rows))
        yield store.database


async def test_statements_of_one_shape_each_keep_their_own_values(db):
    a, b = (sa.select(duties.c.name).where(duties.c.name == name) for name in "ab")

    async def in_turn(connection):
        return [await connection.scalar(statement) for statement in (a, b, a, b)]

    assert await db.read(in_turn) == [*"abab"]


async def test_one_update_sets_whichever_columns_each_use_names(db):
    update = duties.update().where(duties.c.name == sa.bindparam("of_name"))

    async def in_turn(connection):
        uses = ({"of_name": "a", "holder": "me"}, {"of_name": "b", "fence": 7}, {"of_name": "c", "fence": 9})
        return [await connection.execute(update, use) for use in uses]

    assert await db.write(in_turn) == [1, 1, 0]
    stored = await db.read(lambda connection: connection.rows(HOLDERS))
    assert list(map(tuple, stored)) == [("a", "me", 1, WHEN), ("b", "nobody", 7, WHEN)]


async def test_a_parameter_that_is_left_out_is_an_error_and_not_null(db):
    statement = HOLDERS.where(duties.c.name == sa.bindparam("wanted"))

    with pytest.raises(KeyError, match="wanted"):
        await db.read(lambda connection: connection.rows(statement))


async def test_a_list_that_would_make_a_statement_for_each_length_is_refused(db):
    with pytest.raises(TypeError, match="one_of"):
        await db.read(lambda connection: connection.rows(HOLDERS.where(duties.c.name.in_(["a", "b"]))))


@pytest.mark.parametrize("kind", ["of a new shape", "of no shape"])
async def test_statements_that_are_made_for_one_use_are_not_kept(db, monkeypatch, kind):
    monkeypatch.setattr("muster.store.database.statements.SHAPES_KEPT", 5)

    async def use_once(number):
        listed = sa.values(sa.column("n", sa.Integer), name="listed").data([(number,)]).cte()
        statement = sa.select(listed.c.n if kind == "of no shape" else sa.literal_column(str(number)))
        assert await db.read(lambda connection: connection.scalar(statement)) == number
        return weakref.ref(statement)

    used = [await use_once(number) for number in range(30)]
    gc.collect()

    assert sum(each() is not None for each in used) <= 5


@on_postgres
async def test_a_transaction_that_hid_a_failure_is_not_taken_for_committed(db):
    async def hide_a_failure(connection):
        await connection.execute(duties.delete())
        with contextlib.suppress(Exception):
            await connection.fetch_sql("SELECT 1 / 0")

    with pytest.raises(RuntimeError, match="rolled back"):
        await db.write(hide_a_failure)


@on_postgres
async def test_a_statement_that_is_given_up_stops_in_the_database_too(db):
    sleepers = sa.text(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
    )

    async def sleeping(count):
        return await db.read(lambda connection: connection.scalar(sleepers)) == count

    sleep = db.pools.reads.run(lambda connection: connection.fetch_sql("SELECT pg_sleep(600)"), commit=False)
    asking = asyncio.create_task(sleep)
    await eventually(lambda: sleeping(1))

    asking.cancel()

    await eventually(lambda: sleeping(0))
    await use_every_connection(db.pools.reads)
