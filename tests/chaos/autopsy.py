"""What the servers were doing when they failed to catch up. It is gone once they are stopped."""

import asyncio
import signal
import sys
from collections import Counter
from pathlib import Path

import asyncpg

from tests.support.waiting import PATIENCE, eventually

LAST_LINES = 60
END = "That is all of the tasks."
SESSIONS = """
    SELECT pid, state, wait_event, pg_blocking_pids(pid) AS blocked_by,
        CAST(now() - xact_start AS text) AS open_for, left(query, 200) AS query
    FROM pg_stat_activity WHERE state <> 'idle'
"""


async def examine(deployment, history):
    """Return lines of text for each party."""
    calls = history.calls[-LAST_LINES:]
    found = {"the last calls": [f"{call.name}: {call.answer or call.failure}" for call in calls]}
    if deployment.cluster:
        found["PostgreSQL"] = await _examine_cluster(deployment.cluster)
    for number, gateway in enumerate(deployment.gateways):
        found[f"gateway {number}"] = await _examine_gateway(gateway)
    return found


async def _examine_cluster(cluster):
    connection = await asyncpg.connect(cluster.url(), command_timeout=PATIENCE)
    try:
        sessions = await connection.fetch(SESSIONS)
    finally:
        await connection.close()
    return [*cluster.log.read_text().splitlines()[-LAST_LINES:], *(str(dict(each)) for each in sessions)]


async def _examine_gateway(gateway):
    log = gateway.stderr()
    gateway.process.send_signal(signal.SIGUSR1)
    await eventually(lambda: END in gateway.stderr()[len(log) :])
    return [*log.splitlines()[-LAST_LINES:], *gateway.stderr()[len(log) :].splitlines()]


def list_tasks_on_request():
    """Runs in a gateway's own process."""
    signal.signal(signal.SIGUSR1, lambda *_: _list_tasks())


def _list_tasks():
    waits = Counter(" > ".join(_calls(task.get_coro())) for task in asyncio.all_tasks())
    lines = [f"{count} x {calls}" for calls, count in sorted(waits.items())]
    print(*lines, END, sep="\n", file=sys.stderr, flush=True)


def _calls(coroutine):
    while frame := getattr(coroutine, "cr_frame", None):
        yield f"{frame.f_code.co_qualname} ({Path(frame.f_code.co_filename).name}:{frame.f_lineno})"
        coroutine = coroutine.cr_await
