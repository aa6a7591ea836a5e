"""Empty databases on either backend, and direct SQL on them."""

from contextlib import AsyncExitStack, asynccontextmanager

from sqlalchemy import NullPool, make_url
from sqlalchemy.ext.asyncio import create_async_engine

from tests.support.postgres import running_cluster

# On PostgreSQL a gateway follows the database's clock, to within half of a slow round trip.
CLOCK_ERROR = {"sqlite": 0, "postgres": 0.125}


class Databases(AsyncExitStack):
    """Makes databases. PostgreSQL starts when it is first needed, and stops on exit."""

    def __init__(self, tmp_path_factory):
        super().__init__()
        self._tmp_path_factory = tmp_path_factory
        self._cluster = None

    async def cluster(self):
        if self._cluster is None:
            self._cluster = await self.enter_async_context(running_cluster())
        return self._cluster

    @asynccontextmanager
    async def empty(self, backend):
        """Yield what `--database` takes."""
        if backend == "sqlite":
            yield str(self._tmp_path_factory.mktemp("sqlite") / "muster.db")
        else:
            async with (await self.cluster()).database() as url:
                yield url


@asynccontextmanager
async def sql_transaction(database):
    """Yield a SQLAlchemy connection that goes around Muster. It commits at the end."""
    if database.startswith("postgresql://"):
        url = make_url(database).set(drivername="postgresql+asyncpg")
    else:
        url = f"sqlite+aiosqlite:///{database}"
    async with create_async_engine(url, poolclass=NullPool).begin() as connection:
        yield connection
