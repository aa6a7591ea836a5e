"""Node, with this folder's packages, and a caller for it."""

import fcntl
from pathlib import Path

import pytest

from tests.support.programs import require_program, run_program, succeeded

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
async def node():
    program = require_program("node")
    lock_file, installed = HERE / "package-lock.json", HERE / "node_modules/.package-lock.json"
    with lock_file.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Parallel test processes share the folder.
        if not installed.exists() or installed.stat().st_mtime < lock_file.stat().st_mtime:
            install = [require_program("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
            succeeded(await run_program(*install, cwd=HERE, timeout=240))
    return program


@pytest.fixture
async def tenant(shared_gateway_on):
    """On one database only, since a client cannot tell them apart."""
    return (await shared_gateway_on("sqlite")).tenant()
