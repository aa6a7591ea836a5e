"""Commands that keep running while a test acts."""

import asyncio
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager

from tests.support.gateway import MUSTER
from tests.support.programs import environment
from tests.support.waiting import PATIENCE


async def line_of(pipe):
    return (await asyncio.wait_for(pipe.readline(), PATIENCE)).decode()


async def ending_of(process):
    stdout, stderr = await asyncio.wait_for(process.communicate(), PATIENCE)
    return process.returncode, stdout.decode(), stderr.decode()


def stop_reading(process):
    """Closes the pipe of its standard output, as `head` would."""
    process._transport.get_pipe_transport(1).close()


@asynccontextmanager
async def running(client, *args):
    env = environment({"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token})
    process = await asyncio.create_subprocess_exec(
        MUSTER, *args, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()
