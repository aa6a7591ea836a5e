"""Deployments that share one PostgreSQL database, each in a schema of its own."""

from urllib.parse import quote

import pytest
from sqlalchemy import text

from muster.model.errors import SetupError
from muster.store.store import open_store
from tests.support.databases import sql_transaction
from tests.support.pgbouncer import running_pgbouncer
from tests.support.workers import register

WORKERS = "{ workers { nodes { id } } }"


@pytest.fixture
async def database(postgres, cleanup):
    return await cleanup.enter_async_context(postgres.database())


async def schemas_with_tables(database):
    async with sql_transaction(database) as connection:
        return set(
            await connection.scalars(text("SELECT schemaname FROM pg_tables WHERE tablename = 'workers'"))
        )


@pytest.mark.parametrize(
    ("query", "schema"),
    [
        ("schema=muster", "muster"),
        ("currentSchema=muster", "muster"),
        ("schema=" + quote('Front "desk"; --'), 'Front "desk"; --'),
        ("options=-csearch_path%3Dmade", "made"),
    ],
)
async def test_the_tables_go_in_the_schema_that_is_asked_for(database, query, schema):
    async with sql_transaction(database) as connection:
        await connection.execute(text("CREATE SCHEMA made"))

    async with open_store(f"{database}?{query}"):
        assert await schemas_with_tables(database) == {schema}


@pytest.mark.parametrize("through_a_pooler", [False, True])
async def test_deployments_in_one_database_share_nothing(database, embed_gateway, cleanup, through_a_pooler):
    url = await cleanup.enter_async_context(running_pgbouncer(database)) if through_a_pooler else database
    clients = {}
    for schema, query in {"public": "", "staging": "?schema=staging"}.items():
        clients[schema] = await (await embed_gateway(url + query)).tenant("default").client()

    for schema, client in clients.items():
        await register(client, schema)

    for schema, client in clients.items():
        assert await client.query(WORKERS) == {"workers": {"nodes": [{"id": schema}]}}
    assert await schemas_with_tables(database) == set(clients)


async def schema_in_use(address):
    async with open_store(address) as store:
        return store.database.schema


async def execute(database, statement):
    async with sql_transaction(database) as connection:
        return await connection.execute(text(statement))


@pytest.mark.parametrize("through_a_pooler", [False, True])
@pytest.mark.parametrize("parameter", ["schema", "currentSchema"])
async def test_a_schema_named_after_the_role_may_not_hide_a_deployment(
    database, cleanup, parameter, through_a_pooler
):
    url = await cleanup.enter_async_context(running_pgbouncer(database)) if through_a_pooler else database
    await schema_in_use(url)

    with pytest.raises(SetupError, match=r"'muster' would hide .* 'public'"):
        await schema_in_use(f"{url}?{parameter}=muster")

    assert not (await execute(database, "SELECT 1 FROM pg_namespace WHERE nspname = 'muster'")).all()
    assert await schema_in_use(url) == "public"


@pytest.mark.parametrize("query", ["schema={}", "options=-csearch_path%3D{}", "search_path={}"])
async def test_only_a_schema_that_comes_earlier_in_the_search_path_is_refused(database, query):
    await schema_in_use(database)
    name = database.rpartition("/")[2]
    await execute(database, f"""ALTER DATABASE {name} SET search_path = "a, b", early, public, late""")
    for schema in ("early", "late"):
        await execute(database, f"CREATE SCHEMA {schema}")

    with pytest.raises(SetupError, match="would hide"):
        await schema_in_use(f"{database}?{query.format('early')}")

    assert await schema_in_use(f"{database}?{query.format('late')}") == "late"
    assert await schemas_with_tables(database) == {"public", "late"}


async def test_another_schema_is_begun_beside_tables_of_the_first_release_only_on_request(database):
    await schema_in_use(database)
    await execute(database, "COMMENT ON TABLE muster_revision IS NULL")  # As that release left it.

    with pytest.raises(SetupError, match="currentSchema"):
        await schema_in_use(f"{database}?schema=fleet")

    assert await schemas_with_tables(database) == {"public"}
    assert await schema_in_use(f"{database}?currentSchema=fleet") == "fleet"


async def test_a_plain_address_finds_a_deployment_in_the_schema_of_its_role(database):
    await schema_in_use(f"{database}?schema=muster")

    assert await schema_in_use(database) == "muster"
    assert await schema_in_use(f"{database}?currentSchema=public") == "public"
