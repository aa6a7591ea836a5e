"""Runs the manual's host application under a stock uvicorn."""

import asyncio
import sys
from contextlib import aclosing, asynccontextmanager

from tests.docs.manual import ROOT, blocks
from tests.support.client import Client
from tests.support.gateway import START_TIMEOUT, Endpoint
from tests.support.programs import environment, free_port, require_program, run_program, succeeded
from tests.support.waiting import eventually

PAGE = ROOT / "docs/how-to/embed-the-gateway.md"


@asynccontextmanager
async def embedding_host(folder, target="host:app"):
    """Yield its process, and a client with the first token."""
    [recipe] = [code for code in blocks("python", [PAGE]).values() if "Mount(" in code]
    (folder / "host.py").write_text(recipe)
    [making] = [
        line for script in blocks("sh", [PAGE]).values() for line in script.splitlines() if "openssl" in line
    ]
    require_program("openssl")
    succeeded(await run_program("sh", "-ec", making, cwd=folder))
    token = (folder / "first-token").read_text().strip()
    port, log = free_port(), folder / "log"
    with log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "uvicorn", target, "--port", str(port), "--http", "h11"),
            cwd=folder,
            env=environment(),
            stdout=output,
            stderr=output,
        )

    def is_serving():
        assert process.returncode is None, log.read_text()
        return "Uvicorn running" in log.read_text()

    try:
        await eventually(is_serving, START_TIMEOUT)
        endpoint = Endpoint(folder, None, None, port)
        endpoint.serve_at(f"http://127.0.0.1:{port}" + "/muster" * (target == "host:app"), port)
        async with aclosing(endpoint.http):
            yield process, Client(endpoint, token)
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
