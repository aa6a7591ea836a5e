"""Scenes in which tasks queue, are tried again, escalate, and wait for a person."""

from collections.abc import Iterator
from functools import partial
from itertools import count

from muster.cli.demo.roster import DUTY_MANAGERS, ENGINEERS, REFUNDERS, TRIAGERS
from muster.cli.demo.scenes import Scene, call_a_model, rng, serve, sleep_between
from muster.client import Client, Failure, Json, NotCompleted, Run

_COMPLAINTS = ("Cannot sign in", "Invoice is wrong", "Export is slow", "Lost a password", "Page is blank")
_TICKETS_AT_ONCE = 8
# Tasks expire, so that none pile up behind a worker that the viewer has paused.
_LIFE_SECONDS = 300

_numbers = count(1001)


def scenes(client: Client) -> Iterator[Scene]:
    for role, perform in ((TRIAGERS, _triage), (ENGINEERS, _respond), (REFUNDERS, _refund)):
        for worker_id in role.ids:
            yield partial(serve, client, worker_id, perform)
    for story in (_burst_of_tickets, _incident, _refund_request, _release, _request_that_nobody_matches):
        yield partial(story, client)


async def _burst_of_tickets(client: Client) -> None:
    """Submits more tickets than the agents have slots for. The first fails once."""
    for index in range(_TICKETS_AT_ONCE):
        ticket, complaint = next(_numbers), rng.choice(_COMPLAINTS)
        await client.tasks.submit(
            {"ticket": ticket, "text": complaint, "isFlaky": index == 0},
            title=f"Ticket {ticket}: {complaint}",
            labels={"desk": "support"},
            capabilities=["triage"],
            attempts=3,
            backoff=4,
            expires_in=_LIFE_SECONDS,
        )
    await sleep_between(20, 28)


async def _triage(run: Run) -> Json:
    await sleep_between(4, 8)
    await call_a_model(run, 800, 2_500)
    match run.body:  # The viewer may send a body of any shape.
        case {"isFlaky": True} if run.task and not run.task.failures:
            raise Failure({"error": "The model is overloaded."})
    return {"severity": rng.choice(("low", "medium", "high"))}


async def _incident(client: Client) -> None:
    """No agent can take it, so it goes to a person."""
    await client.tasks.submit(
        {"alert": "Replication is behind"},
        title=f"Incident {next(_numbers)}: replication is behind",
        labels={"desk": "operations"},
        capabilities=["incident"],
        kinds=["AI_AGENT"],
        escalations=[{"after": 12, "to": {"capabilities": ["incident"]}, "priority": 10}],
        expires_in=_LIFE_SECONDS,
    )
    await sleep_between(25, 40)


async def _respond(_run: Run) -> str:
    await sleep_between(8, 14)
    return "Restarted the replica."


async def _refund_request(client: Client) -> None:
    order = next(_numbers)
    await client.tasks.submit(
        {"order": order, "euros": rng.randint(20, 400)},
        title=f"Refund order {order}",
        labels={"desk": "billing"},
        capabilities=["refund"],
        expires_in=2 * _LIFE_SECONDS,
    )
    await sleep_between(90, 120)


async def _refund(run: Run) -> Json:
    question = await run.tasks.submit(
        {"question": "May this be refunded?", **run.body},
        title="Sign off a refund",
        choices=["Approve", "Decline"],
        labels={"desk": "billing"},
        capabilities=DUTY_MANAGERS.capabilities,
        expires_in=_LIFE_SECONDS,
    )
    try:
        answer = await run.wait_for(question)
    except NotCompleted:
        return {"refunded": False, "answer": None}
    return {"refunded": answer == "Approve", "answer": answer}


async def _release(client: Client) -> None:
    await client.tasks.submit(
        {"changes": "Faster exports, and a fix for signing in", "tests": "All have passed"},
        title=f"Release {next(_numbers)}",
        capabilities=DUTY_MANAGERS.capabilities,
        choices=["Ship now", "Ship tomorrow", "Hold"],
        expires_in=_LIFE_SECONDS,
    )
    await sleep_between(150, 200)


async def _request_that_nobody_matches(client: Client) -> None:
    await client.tasks.submit(
        "Translate the terms of service into Welsh.",
        title="Translate the terms into Welsh",
        capabilities=["translate"],
        worker_labels={"language": "cy"},
        expires_in=_LIFE_SECONDS,
    )
    await sleep_between(_LIFE_SECONDS, _LIFE_SECONDS)
