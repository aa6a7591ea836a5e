"""Scenes in which workers drop out and come back."""

from collections.abc import Iterator
from functools import partial

from muster.cli.demo.roster import (
    BUILDERS,
    DUTY_MANAGERS,
    EDGE_PROBES,
    ROLES,
    SELF_REPORTING,
    TRIAL_AGENTS,
    Role,
    set_ready,
)
from muster.cli.demo.scenes import Scene, mutate, rng, sleep_between
from muster.client import Client, Json

_ABSENT_AT_ONCE = 6
_STATUS = "query ($id: ID!) { worker(id: $id) { status statusNote recordVersion } }"
_SUSPENSIONS = (
    ("deploy-bot-1", "PAUSED", "Waiting for the release window"),
    ("review-agent-2", "PAUSED", "Its prompt is under review"),
    ("ticket-desk-3", "DISABLED", "Rotating its credentials"),
    (BUILDERS.ids[-1], "DISABLED", "Being reimaged"),
    # A pin cannot be taken away, so UNPINNED_DEFINITION comes and goes behind a pause.
    (TRIAL_AGENTS.ids[0], "PAUSED", "Between evaluations"),
)


def scenes(client: Client) -> Iterator[Scene]:
    roles = [role for role in ROLES if role not in (EDGE_PROBES, DUTY_MANAGERS, *SELF_REPORTING)]
    workers = [(role, worker_id) for role in roles for worker_id in role.ids]
    for share in range(_ABSENT_AT_ONCE):
        yield partial(_be_absent, client, workers[share::_ABSENT_AT_ONCE])
    for worker_id in EDGE_PROBES.ids:
        yield partial(_send_late_heartbeat, client, worker_id)
    for suspension in _SUSPENSIONS:
        yield partial(_suspend, client, *suspension)


async def _be_absent(client: Client, candidates: list[tuple[Role, str]]) -> None:
    role, worker_id = rng.choice(candidates)
    await set_ready(client, role, worker_id, ready=False)
    await sleep_between(4, 16)
    await set_ready(client, role, worker_id, ready=True)


async def _send_late_heartbeat(client: Client, worker_id: str) -> None:
    await sleep_between(10, 40)
    await set_ready(client, EDGE_PROBES, worker_id, ready=True)


async def _suspend(client: Client, worker_id: str, status: str, note: str) -> None:
    """Lifts only its own suspension, so that a status which the viewer has set stays."""

    async def read() -> Json:
        worker: Json = (await client.execute(_STATUS, {"id": worker_id}))["worker"]
        return worker

    set_status = partial(mutate, client, "setWorkerStatus", id=worker_id)
    worker = await read()
    if worker["status"] == "ACTIVE":
        await set_status(expectedVersion=worker["recordVersion"], status=status, note=note)
    await sleep_between(15, 40)
    worker = await read()
    if (worker["status"], worker["statusNote"]) == (status, note):
        await set_status(expectedVersion=worker["recordVersion"], status="ACTIVE")
    await sleep_between(5, 25)
