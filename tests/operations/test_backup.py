"""`muster backup`, and serving from what it wrote."""

import asyncio
import sqlite3
import stat
from contextlib import closing

from tests.operations.probes import registered_ids
from tests.streams.feeds import CHANGES_PAGE, READINESS, head, logged, register_many, worker_ids
from tests.support.gateway import complaint, run_cli
from tests.support.programs import succeeded
from tests.support.workers import register
from tests.transport.wire import on_sqlite_alone

pytestmark = on_sqlite_alone


async def test_a_backup_under_load_restores_whole_and_refuses_its_lost_future(
    client, embed_gateway, tmp_path
):
    copy = tmp_path / "copy.db"
    await register_many(client, 20)
    has_written, has_copied = asyncio.Event(), asyncio.Event()

    async def keep_writing():
        while not has_copied.is_set():
            await register(client)
            has_written.set()

    async with asyncio.TaskGroup() as writers:
        for _ in range(2):
            writers.create_task(keep_writing())
        await has_written.wait()
        succeeded(await run_cli("backup", copy, "--database", client.gateway.database))
        has_copied.set()
    await register(client, "lost")
    lost, history = await head(client), await logged(client)
    assert list(tmp_path.iterdir()) == [copy]
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    with closing(sqlite3.connect(copy)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

    restored = client.via(await embed_gateway(str(copy)))
    kept, workers = await logged(restored), await registered_ids(restored)
    assert kept == history[: len(kept)]
    assert len(workers) > 20
    assert sorted(change["worker"]["id"] for change in kept) == sorted(workers * 2)
    assert await restored.error_code(CHANGES_PAGE, after=lost) == "CURSOR_INVALID"

    # Once the new history is longer than the lost one, the cursor's position exists again.
    rewritten = []
    while len(kept) + 2 * len(rewritten) <= len(history):
        rewritten += await register_many(restored, 25, f"rewritten-{len(rewritten)}")
    assert await restored.error_code(CHANGES_PAGE, after=lost) == "CURSOR_INVALID"
    async with restored.subscribe(READINESS, after=kept[-1]["cursor"]) as stream:
        assert worker_ids(await stream.take(len(rewritten))) == rewritten


async def test_a_backup_overwrites_nothing(call_cli, gateway, tmp_path):
    earlier = tmp_path / "earlier.db"
    earlier.write_text("an earlier backup")

    assert "exists" in complaint(await call_cli("backup", earlier, "--database", gateway.database))
    assert earlier.read_text() == "an earlier backup"
