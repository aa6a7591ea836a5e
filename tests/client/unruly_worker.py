"""A Python worker of either kind, which does what each task's body names."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
import time
from contextlib import suppress

from muster.client import connect, connect_sync


def pool():
    with multiprocessing.get_context("fork").Pool(2) as processes:  # Its exit sends them SIGTERM.
        return sum(processes.map(abs, [-1, -2]))


def fork():
    if not (child := os.fork()):
        sys.exit(3)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def terminate_a_child():
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
    child.start()
    child.terminate()
    child.join()
    return child.exitcode


def block():
    print("inside", flush=True)
    time.sleep(600)


def command():
    subprocess.run(["sh", "-c", "echo inside; exec sleep 600"], check=True)


def plain(run):
    return globals()[run.body]()


async def on_the_loop(run):
    if run.body != "swallow":
        return plain(run)
    print("inside", flush=True)
    while True:
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(600)


async def main():
    async with connect() as muster:
        await muster.workers.serve("bot", on_the_loop, drain=float(sys.argv[2]))


if sys.argv[1] == "plain":
    connect_sync().workers.serve("bot", plain, drain=float(sys.argv[2]))
else:
    asyncio.run(main())
