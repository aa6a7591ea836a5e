"""A gateway follows a step of PostgreSQL's clock."""

import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import asyncpg
import pytest

from muster.store.store import open_store
from tests.chaos.clock import SteppedClock
from tests.chaos.faults import DAY
from tests.support.postgres import running_cluster
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.heavy


@pytest.fixture
def clock(cleanup):
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    folder.chmod(0o711)
    return SteppedClock(folder / "clock")


@pytest.fixture
async def cluster(clock, cleanup):
    return await cleanup.enter_async_context(running_cluster(await clock.environment()))


async def test_a_write_has_the_corrected_time_before_the_clock_is_next_synchronised(clock, cluster, cleanup):
    clock.step(DAY)
    store = await cleanup.enter_async_context(open_store(cluster.url()))

    async def days_ahead(tx):
        return round((tx.now - datetime.now(UTC)) / timedelta(days=1))

    assert (await store.writer.submit("tenant", days_ahead)).value == 1
    clock.step(-DAY)
    assert (await store.writer.submit("tenant", days_ahead)).value == 0


async def test_a_timer_that_fires_while_the_clock_is_read_does_not_hang_the_backend(cluster, cleanup):
    connection = await asyncpg.connect(cluster.url(), command_timeout=PATIENCE)
    cleanup.callback(connection.terminate)
    endless = "SELECT count(clock_timestamp()) FROM (SELECT generate_series(1, 1000000000)) AS numbers"

    for _ in range(300):
        with pytest.raises(asyncpg.QueryCanceledError):
            await connection.execute(f"SET statement_timeout = 2; {endless}")
