"""Today's gateway on a release's database, before it serves."""

from sqlalchemy import text

from tests.support.databases import sql_transaction
from tests.support.gateway import START_TIMEOUT
from tests.support.waiting import eventually

WAITING = "waiting for every older gateway to stop"


async def until_logged(gateway, words):
    await eventually(lambda: words in gateway.stderr(), START_TIMEOUT)


async def probe(gateway, name):
    return await gateway.http.get(f"{gateway.base_url}/{name}")


async def scalar(database, query):
    async with sql_transaction(database) as connection:
        return await connection.scalar(text(query))


async def revision(database):
    return await scalar(database, "SELECT version_num FROM muster_revision")
