"""Databases on either backend, and direct SQL on them."""

import shutil
from contextlib import AsyncExitStack, asynccontextmanager

from sqlalchemy import NullPool, make_url
from sqlalchemy.ext.asyncio import create_async_engine

from muster.store.store import open_store
from tests.support.postgres import running_cluster

# On PostgreSQL a gateway follows the database's clock, to within half of a slow round trip.
CLOCK_ERROR = {"sqlite": 0, "postgres": 0.125}


class Databases(AsyncExitStack):
    """Makes databases. PostgreSQL starts when it is first needed, and stops on exit."""

    def __init__(self, tmp_path_factory):
        super().__init__()
        self._tmp_path_factory = tmp_path_factory
        self._cluster = None
        self._templates = {}

    async def cluster(self):
        if self._cluster is None:
            self._cluster = await self.enter_async_context(running_cluster())
        return self._cluster

    @asynccontextmanager
    async def empty(self, backend):
        """Yield what `--database` takes, for a database with no tables."""
        if backend == "sqlite":
            yield str(self._tmp_path_factory.mktemp("sqlite") / "muster.db")
        else:
            async with (await self.cluster()).database() as url:
                yield url

    @asynccontextmanager
    async def migrated(self, backend):
        """Like `empty`, but with Muster's tables. Copying a template is faster than migrating."""
        template = await self._template(backend)
        if backend == "sqlite":
            async with self.empty(backend) as path:
                yield shutil.copy(template, path)
        else:
            async with (await self.cluster()).database(template=make_url(template).database) as url:
                yield url

    async def _template(self, backend):
        if backend not in self._templates:
            template = await self.enter_async_context(self.empty(backend))
            async with open_store(template):
                pass
            self._templates[backend] = template
        return self._templates[backend]


@asynccontextmanager
async def sql_transaction(database):
    """Yield a SQLAlchemy connection that goes around Muster. It commits at the end."""
    if database.startswith("postgresql://"):
        url = make_url(database).set(drivername="postgresql+asyncpg")
    else:
        url = f"sqlite+aiosqlite:///{database}"
    async with create_async_engine(url, poolclass=NullPool).begin() as connection:
        yield connection
