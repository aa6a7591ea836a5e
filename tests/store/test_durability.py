"""An acknowledged write survives a crash of PostgreSQL, whatever its default for commits."""

import pytest

from tests.operations.probes import registered_ids
from tests.support.pgbouncer import running_pgbouncer
from tests.support.postgres import running_cluster
from tests.support.workers import register

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("through_a_pooler", [False, True])
async def test_a_crash_loses_no_write_though_commits_are_asynchronous_by_default(
    embed_gateway, cleanup, through_a_pooler
):
    cluster = await cleanup.enter_async_context(running_cluster())
    url = await cleanup.enter_async_context(running_pgbouncer(cluster.url())) if through_a_pooler else None
    gateway = await embed_gateway(url or cluster.url())
    client = await gateway.tenant().client()
    await cluster.configure("wal_writer_delay", "10s")  # Or it might flush them in time by chance.
    await cluster.configure("synchronous_commit", "off")
    ids = [f"worker-{number}" for number in range(10)]

    for id in ids:
        await register(client, id)
    await cluster.restart(crash=True)

    assert await registered_ids(client.via(await embed_gateway(cluster.url()))) == ids
