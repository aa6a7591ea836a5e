"""Finding and running other programs."""

import asyncio
import os
import secrets
import shutil
import socket
from contextlib import suppress
from dataclasses import dataclass

import pytest


@dataclass(frozen=True)
class Finished:
    returncode: int
    stdout: str
    stderr: str


def require_program(name, also_in=()):
    """Return a program's path, or skip the test. Under CI, conftest turns every skip into a failure."""
    path = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *map(str, also_in)]))
    if path is None:
        pytest.skip(f"needs the program `{name}`, which is not installed")
    return path


def environment(extra=None):
    """This process's variables, and `extra`."""
    return os.environ | {name: str(value) for name, value in (extra or {}).items()}


async def run_program(*command, env=None, timeout=60, **options):
    """Run a program to its end. `env` adds variables; `options` are those of `subprocess.Popen`."""
    process = await asyncio.create_subprocess_exec(
        *map(str, command),
        env=environment(env),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        **options,
    )
    try:
        stdout, stderr = await asyncio.wait_for(process.communicate(), timeout)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return Finished(process.returncode, stdout.decode(), stderr.decode())


def succeeded(finished):
    """Return the standard output of a program that must have exited with 0."""
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def free_port():
    """One below the range that Linux hands out by itself, so that nothing takes it before it is used."""
    while True:
        port = secrets.choice(range(10_000, 32_000))
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def dead_proxy():
    """Variables under which a program fails if it calls loopback through a proxy."""
    return {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": "", "NO_PROXY": ""}
