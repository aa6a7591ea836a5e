"""Starts `muster` as a real process in a fraction of the time, by forking one that has done the imports."""

import asyncio
import contextlib
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

from muster.cli import main

_ROOT = str(Path(__file__).parents[2])
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        __name__,
        "tests.support.warm",
        *(f"muster.cli.{name}" for name in ("config", "serve", "tokens")),
        *(f"sqlalchemy.dialects.{name}" for name in ("postgresql.asyncpg", "sqlite.aiosqlite")),
        "aiosqlite",
    ]
)


@contextlib.contextmanager
def _tests_importable():
    """The fork server finds this module in its working folder, or in newer Pythons by our `sys.path`."""
    sys.path.append(_ROOT)
    try:
        with contextlib.chdir(_ROOT):
            yield
    finally:
        sys.path.pop()


def _become_muster(args, cwd, env, stdout, stderr, patch):
    sys.path.remove(_ROOT)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    # A new interpreter would act on these two variables by itself.
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    time.tzset()
    for descriptor, path in ((1, stdout), (2, stderr)):
        with path.open("ab") as file:
            os.dup2(file.fileno(), descriptor)
    sys.argv = ["muster", *args]
    if patch:
        patch()
    main()


class ForkedMuster:
    """As much of `asyncio.subprocess.Process` as tests use. `stdout` and `stderr` are files to append to."""

    def __init__(self, args, *, cwd, env, stdout, stderr, patch=None):
        arguments = ([str(each) for each in args], cwd, env, stdout, stderr, patch)
        self._process = _FORKS.Process(target=_become_muster, args=arguments)
        with _tests_importable():
            self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    async def wait(self):
        while self.returncode is None:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return self.returncode
