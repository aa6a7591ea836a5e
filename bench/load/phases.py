"""The row `jobs` for a queue in Python, in the way of phases.mjs. It needs only uvloop."""

import asyncio
import json
import math
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvloop

WARM_UP_SHARE = 0.1

Job = dict[str, Any]
times_done: Counter[int] = Counter()
"""Each job counts its number here."""


@dataclass(frozen=True)
class Queue:
    submit: Callable[[int], Awaitable[object]]
    """Returns once the job with this number is durable."""
    drain: Callable[[int], Awaitable[object]]
    """Does so many jobs, and returns once every end is durable."""
    is_finished: Callable[[], Awaitable[bool]]
    """Asks the queue's own records."""


def measure(open_queue: Callable[[Job], AbstractAsyncContextManager[Queue]]) -> None:
    """Reads and writes as main.mjs does."""

    async def warm_then_measure(job: Job) -> dict[str, float]:
        async with open_queue(job) as queue:
            await _run_both(job, queue, math.ceil(job["jobs"] * WARM_UP_SHARE))
            return await _run_both(job, queue, job["jobs"])

    json.dump(uvloop.run(warm_then_measure(json.load(sys.stdin))), sys.stdout)


async def _run_both(job: Job, queue: Queue, count: int) -> dict[str, float]:
    numbers, latencies, server = iter(range(count)), [], job.get("pid", os.getpid())

    async def produce() -> None:
        for number in numbers:
            sent_at = time.perf_counter()
            await queue.submit(number)
            latencies.append(time.perf_counter() - sent_at)

    times_done.clear()
    began, own_cpu, server_cpu = time.perf_counter(), time.process_time(), _cpu_seconds(server)
    await asyncio.gather(*(produce() for _ in range(job["clients"])))
    submitted = time.perf_counter()
    await queue.drain(count)
    ended = time.perf_counter()
    own_cpu, server_cpu = time.process_time() - own_cpu, _cpu_seconds(server) - server_cpu
    assert times_done == Counter(range(count)), "A job was not done exactly once."
    assert await queue.is_finished(), "A job is not recorded as finished."
    latencies.sort()
    client = {"client_cpu_us": 1e6 * own_cpu / count, "load_share": own_cpu / (ended - began)}
    return {
        "rate": count / (ended - began),
        "submit_rate": count / (submitted - began),
        "work_rate": count / (ended - submitted),
        "p50_ms": 1_000 * latencies[count // 2],
        "p99_ms": 1_000 * latencies[count * 99 // 100],
        "cpu_us": 1e6 * server_cpu / count,
        "memory_mib": int(re.search(r"VmRSS:\s*(\d+)", _proc(server, "status"))[1]) / 1_024,
        **(client if "pid" in job else {}),
    }


def _cpu_seconds(pid: int) -> float:
    user, system = _proc(pid, "stat").rpartition(") ")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _proc(pid: int, name: str) -> str:
    return Path(f"/proc/{pid}/{name}").read_text()
