"""A gateway on a scratch database, with the simulation beside it."""

import logging
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import uvloop

from muster.cli.demo import availability, delegations, flow_control, holds, roster, tasks
from muster.cli.demo.scenes import keep_playing, mutate
from muster.client import connect
from muster.fleet.background.loops import Background
from muster.fleet.fleet import Fleet
from muster.gateway.server import process
from muster.gateway.server.logs import configure_logging
from muster.gateway.settings.gateway import Settings
from muster.model.callers import DEFAULT_TENANT, Scope

_POOLS = Path(__file__).with_name("pools.yaml")
_HEEDED_VARIABLES = ("MUSTER_HOST", "MUSTER_PORT")


def serve_demo(host: str | None, port: int | None) -> None:
    # The other variables may name a real database, directory or identity provider.
    for name in list(os.environ):
        if name.upper().startswith("MUSTER_") and name.upper() not in _HEEDED_VARIABLES:
            del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="muster-demo-") as scratch:
        settings = Settings.load(database=str(Path(scratch, "demo.db")), host=host, port=port)
        configure_logging(settings)
        logging.getLogger("muster.client").setLevel(logging.ERROR)  # The dashboard tells the story.
        uvloop.run(process.serve(settings, _POOLS, alongside=_simulation))


@asynccontextmanager
async def _simulation(fleet: Fleet, base_url: str) -> AsyncIterator[None]:
    operator_token, _ = await fleet.tokens.create(DEFAULT_TENANT, "operator", Scope)
    dispatcher_token, _ = await fleet.tokens.create(DEFAULT_TENANT, "dispatcher", [Scope.DISPATCH])
    url = f"{base_url}/graphql"
    async with connect(url, operator_token) as operator, connect(url, dispatcher_token) as dispatcher:
        await roster.register_all(operator)
        await flow_control.prepare(operator)
        person = await mutate(operator, "createWorkerToken", "secret", workerId=roster.DUTY_MANAGERS.ids[0])
        print(
            f"Open the dashboard: {base_url}/#token={operator_token}\n"
            f"Or, in another tab, do a person's tasks: {base_url}/#token={person['secret']}",
            flush=True,
        )
        playing = Background()
        try:
            for scene in (
                *availability.scenes(operator),
                *holds.scenes(dispatcher),
                *delegations.scenes(operator),
                *tasks.scenes(operator),
                *flow_control.scenes(operator),
            ):
                playing.start(keep_playing(scene))
            yield
        finally:
            await playing.close()
