"""Registers a worker of each subject kind, and watches every refusal reason come and go.

    pip install 'gql[httpx,websockets]'
    export MUSTER_URL=http://127.0.0.1:8080/graphql
    export MUSTER_TOKEN=...   # with the write and directory scopes
    python examples/readiness_tour.py

Each run makes workers of its own, so it can be repeated. It changes no others.
"""

import asyncio
import os
import re
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any
from urllib.parse import urlsplit

import httpx
from gql import Client, GraphQLRequest
from gql.client import AsyncClientSession
from gql.transport.exceptions import TransportError
from gql.transport.httpx import HTTPXAsyncTransport
from gql.transport.websockets import WebsocketsTransport

Json = dict[str, Any]

MONITOR = """
subscription Monitor($ids: [ID!]) {
  readinessChanges(filter: {workerIds: $ids}) {
    changes {
      workerId
      eligibility { canBid detail blockers }
      previousEligibility { blockers }
    }
  }
}
"""
WORKER = "worker { id kind subject { kind } recordVersion }"


class RefusedError(Exception):
    """The gateway answered a mutation with the payload's `error`."""


class Registry:
    """The mutations that the tour uses. Remembers each worker's version for the next write."""

    def __init__(self, session: AsyncClientSession) -> None:
        self.session = session
        self.versions: dict[str, int] = {}

    async def mutate(self, name: str, selection: str, **values: Any) -> Json:
        document = f"""mutation ($input: {name[0].upper()}{name[1:]}Input!) {{
          payload: {name}(input: $input) {{ {selection} error {{ code message }} }}
        }}"""
        request = GraphQLRequest(document, variable_values={"input": values})
        payload: Json = (await self.session.execute(request))["payload"]
        if error := payload["error"]:
            raise RefusedError(f"{name}: {error['code']}: {error['message']}")
        if worker := payload.get("worker"):
            self.versions[worker["id"]] = worker["recordVersion"]
        return payload

    async def register(self, worker_id: str, kind: str, subject_kind: str, **values: Any) -> None:
        subject = {"kind": subject_kind, "ref": worker_id}
        payload = await self.mutate(
            "registerWorker", WORKER, id=worker_id, kind=kind, subject=subject, **values
        )
        worker = payload["worker"]
        print(f"registered {worker['id']}: {worker['kind']} over {worker['subject']['kind']}")

    async def change(self, name: str, worker_id: str, **values: Any) -> None:
        version = self.versions[worker_id]
        await self.mutate(name, WORKER, id=worker_id, expectedVersion=version, **values)

    async def report_ready(self, worker_id: str) -> None:
        await self.mutate("reportWorkerReadiness", WORKER, id=worker_id, fence=1, ready=True)

    async def put_recipient(self, ref: str, **values: Any) -> None:
        await self.mutate("putRecipient", "recipient { ref }", ref=ref, **values)

    async def publish(self, definition_id: str, content: str) -> Json:
        payload = await self.mutate(
            "publishDefinition",
            "definition { definitionId version hash }",
            definitionId=definition_id,
            version="1",
            content=content,
        )
        pin: Json = payload["definition"]
        return pin


async def act(registry: Registry, ids: list[str]) -> None:
    queue, reviewer, candidate, on_call, builder = ids

    pin = await registry.publish(reviewer, "Review each change for correctness.")
    await registry.put_recipient(queue, available=False, reason="out_of_hours", maxConcurrent=2)
    await registry.register(queue, "QUEUE", "RECIPIENT")
    await registry.register(reviewer, "AI_AGENT", "AGENT_DEFINITION", definition=pin)
    await registry.register(candidate, "AI_AGENT", "WORK_ASSIGNMENT_CANDIDATE")
    await registry.register(on_call, "HUMAN", "HUMAN_PRINCIPAL")
    await registry.register(builder, "EXTERNAL_WORK_SYSTEM", "EXTERNAL_SYSTEM")

    # A recipient's readiness and load come from the directory. All other workers report.
    await registry.put_recipient(queue, available=True, reason=None)
    for worker_id in (reviewer, candidate, on_call, builder):
        await registry.report_ready(worker_id)
    await registry.change("rePinWorkerDefinition", candidate, definition=pin)

    await registry.put_recipient(queue, current=2)
    await registry.put_recipient(queue, current=1)

    await registry.change("setWorkerStatus", on_call, status="PAUSED", note="At lunch")
    await registry.change("setWorkerStatus", on_call, status="ACTIVE")

    await registry.change("setWorkerStatus", builder, status="DISABLED", note="Being replaced")
    await registry.change("setWorkerStatus", builder, status="ACTIVE")


async def monitor(batches: AsyncIterator[Json]) -> None:
    """Prints each blocker as it comes (+) and goes (-), until the tour's last one has gone."""
    async for batch in batches:
        for change in batch["readinessChanges"]["changes"]:
            now = change["eligibility"]
            before = (change["previousEligibility"] or {"blockers": []})["blockers"]
            came = [reason for reason in now["blockers"] if reason not in before]
            went = [reason for reason in before if reason not in now["blockers"]]
            for reason in came:
                detail = f" ({now['detail']})" if reason == "NOT_READY" and now["detail"] else ""
                print(f"monitor    {change['workerId']}: + {reason}{detail}")
            for reason in went:
                outcome = ", can bid" if now["canBid"] else ""
                print(f"monitor    {change['workerId']}: - {reason}{outcome}")
            if "DISABLED" in went:
                return
    raise TransportError("the stream ended before the tour did")


def is_loopback(url: str) -> bool:
    """A proxy cannot reach such a gateway, and must not be shown its token."""
    return bool(re.fullmatch(r"localhost|::1|127[.\d]+", urlsplit(url).hostname or ""))


async def tour(url: str, token: str) -> None:
    run = secrets.token_hex(3)
    ids = [f"{role}-{run}" for role in ("queue", "reviewer", "candidate", "on-call", "builder")]
    bearer = {"authorization": f"Bearer {token}"}
    http = HTTPXAsyncTransport(
        url, headers=bearer, verify=httpx.create_ssl_context(), trust_env=not is_loopback(url)
    )
    socket = WebsocketsTransport(
        url.replace("http", "ws", 1),
        init_payload=bearer,
        connect_args={"proxy": None} if is_loopback(url) else None,
    )
    subscription = GraphQLRequest(MONITOR, variable_values={"ids": ids})

    async with (
        Client(transport=http) as writer,
        Client(transport=socket) as watcher,
        aclosing(watcher.subscribe(subscription)) as batches,
    ):
        await anext(batches)  # The empty opening batch: from here on, nothing is missed.
        await act(Registry(writer), ids)
        await monitor(batches)  # The client has queued each batch as it arrived.


def main() -> None:
    url, token = os.environ.get("MUSTER_URL"), os.environ.get("MUSTER_TOKEN")
    if not url or not token:
        sys.exit("Set MUSTER_URL to the GraphQL endpoint, and MUSTER_TOKEN to a token.")
    try:
        asyncio.run(tour(url, token))
    except (RefusedError, TransportError) as error:
        sys.exit(f"The tour stopped: {error}")


if __name__ == "__main__":
    main()
