"""Workers: registering, finding and serving them."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Self, Unpack

from muster.client import inputs
from muster.client.concurrency import alongside
from muster.client.connection import ERROR, PAGE_INFO, Connection, accepted, log
from muster.client.functions.handler import FunctionHandler
from muster.client.functions.invoker import Function
from muster.client.inputs import Json, Selector
from muster.client.tasks import SELECTOR
from muster.client.worker.readiness import Reporter
from muster.client.worker.signals import serve_until_signalled
from muster.client.worker.worker_loop import WorkerLoop, WorkerOptions

_WORKER = """{
    id kind displayName status lastSeenAt concurrency { current maxConcurrent } capabilities { ref hash }
    labels { key value } eligibility { canBid reason detail } definition { definitionId version hash }
}"""
_PUBLISH = f"""mutation ($input: PublishDefinitionInput!) {{
    publishDefinition(input: $input) {{ definition {{ hash }} {ERROR} }}
}}"""
_GET = f"query ($id: ID!) {{ worker(id: $id) {_WORKER} }}"
_LIST = f"""query ($filter: WorkerFilter, $after: String) {{
    workers(filter: $filter, first: 100, after: $after) {{ nodes {_WORKER} {PAGE_INFO} }}
}}"""
_VERSIONS = f"""query ($id: ID!, $definitionId: String!) {{
    worker(id: $id) {_WORKER}
    worker(id: $id) {{ readiness {{ ready }} }}
    definitions(definitionId: $definitionId) {{ definitionId version hash }}
}}"""
_APPLY = f"""mutation ($input: ApplyWorkerInput!) {{
    applyWorkers(inputs: [$input]) {{ worker {_WORKER} {ERROR} }}
}}"""
_IMPACT = f"""query ($filter: WorkerFilter!) {{ impact(filter: $filter) {{
    workers openRuns strandedTasks strandedQueues {{ id queued pool {{ name }} {SELECTOR} }}
}} }}"""
# The gateway may read every worker, after the tenant's other statistics.
_IMPACT_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Worker:
    """A worker as it was when it was read."""

    id: str
    kind: str
    name: str | None
    status: str
    capabilities: Mapping[str, str]
    """The hash of each."""
    labels: Mapping[str, str]
    load: int
    max_concurrent: int | None
    can_bid: bool
    refusal: str | None
    refusal_detail: str | None
    last_seen_at: datetime | None

    @classmethod
    def decode(cls, worker: Json) -> Self:
        return cls(
            id=worker["id"],
            kind=worker["kind"],
            name=worker["displayName"],
            status=worker["status"],
            capabilities={each["ref"]: each["hash"] for each in worker["capabilities"]},
            labels={each["key"]: each["value"] for each in worker["labels"]},
            load=worker["concurrency"]["current"],
            max_concurrent=worker["concurrency"]["maxConcurrent"],
            can_bid=worker["eligibility"]["canBid"],
            refusal=worker["eligibility"]["reason"],
            refusal_detail=worker["eligibility"]["detail"],
            last_seen_at=worker["lastSeenAt"] and datetime.fromisoformat(worker["lastSeenAt"]),
        )


@dataclass(frozen=True)
class StrandedQueue:
    id: str
    selector: Selector
    pool: str | None
    queued: int

    @classmethod
    def decode(cls, queue: Json) -> Self:
        given = queue["selector"]
        selector = Selector(
            capabilities=given["capabilities"],
            kinds=given["kinds"],
            worker_ids=given["ids"],
            worker_labels=given["labels"] and {each["key"]: each["values"] for each in given["labels"]},
            owners=given["owners"],
        )
        return cls(queue["id"], selector, queue["pool"] and queue["pool"]["name"], queue["queued"])


@dataclass(frozen=True)
class Impact:
    workers: int
    open_runs: int
    stranded_tasks: int
    """The queued tasks that would be left with no active worker."""
    stranded_queues: tuple[StrandedQueue, ...]
    """The 50 largest."""

    @classmethod
    def decode(cls, impact: Json) -> Self:
        queues = tuple(map(StrandedQueue.decode, impact["strandedQueues"]))
        return cls(impact["workers"], impact["openRuns"], impact["strandedTasks"], queues)


class Workers:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._pins: dict[str, Json] = {}

    async def register(
        self,
        worker_id: str,
        *,
        capabilities: Iterable[str] | Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
        max_concurrent: int | None = None,
        name: str | None = None,
        kind: str = "EXTERNAL_WORK_SYSTEM",
        subject: tuple[str, str] | None = None,
        definition: tuple[str, str, str] | None = None,
        account: str | None = None,
        readiness_ttl: int | None = None,
        archive_after: int | None = None,
    ) -> Worker:
        """Registers a worker, or brings the caller's own up to what is given. Do it at each start.

        `capabilities` are refs, or a hash for each. `subject` is a kind and a ref, and `definition` is what
        `publish` gives. Only the kind AI_AGENT needs a definition, so leave `kind` out for an agent that has
        none. The times are in seconds. A worker's own token can serve it, but cannot register it.

        While the worker is ready under a later version of `definition`, this logs that and changes nothing.
        """
        subject_kind, ref = subject or (
            "HUMAN_PRINCIPAL" if kind == "HUMAN" else "EXTERNAL_SYSTEM",
            worker_id,
        )
        fields = {
            "id": worker_id,
            "kind": kind,
            "subject": {"kind": subject_kind, "ref": ref},
            "displayName": name,
            "capabilities": None if capabilities is None else _capabilities_input(capabilities),
            "labels": inputs.labels_input(labels),
            "maxConcurrent": max_concurrent,
            "definition": None if definition is None else _pin_input(definition),
            "settlementAccountRef": account,
            "readinessTtlSeconds": readiness_ttl,
            "archiveAfterSeconds": archive_after,
        }
        return await self.apply(inputs.without_none(fields))

    async def publish(self, definition_id: str, version: str, content: str) -> tuple[str, str, str]:
        """Publishes a version of an agent, and gives its pin. It needs DIRECTORY, and is safe to repeat."""
        fields = {"definitionId": definition_id, "version": version, "content": content}
        return definition_id, version, (await self._connection.write(_PUBLISH, fields))["definition"]["hash"]

    async def apply(self, fields: Json) -> Worker:
        """Like `register`, with the fields of an `ApplyWorkerInput`. Here None clears a field."""
        if serving := await self._served_by_newer_version(fields):
            self._pins[serving["id"]] = fields["definition"]
            return Worker.decode(serving)
        patience = self._connection.transport.patience
        data = await self._connection.execute(_APPLY, {"input": fields}, patience=patience)
        worker = accepted(data["applyWorkers"][0])["worker"]
        # Another process may register a newer version before this one begins to serve.
        self._pins[worker["id"]] = worker["definition"]
        return Worker.decode(worker)

    async def _served_by_newer_version(self, fields: Json) -> Json | None:
        """Returns the worker, if it is ready under a version that was published after the one in `fields`.

        A supervisor restarts the processes that a deploy has stopped, and they must not undo that deploy.
        """
        if not (fields.get("id") and (pin := fields.get("definition"))):
            return None
        variables = {"id": fields["id"], "definitionId": pin.get("definitionId")}
        data = await self._connection.execute(_VERSIONS, variables, patience=self._connection.patience)
        worker: Json | None = data["worker"]
        oldest_first = data["definitions"]
        newer = oldest_first[oldest_first.index(pin) + 1 :] if pin in oldest_first else []
        if not (worker and worker["readiness"]["ready"] and worker["definition"] in newer):
            return None
        log.warning(
            "%s is ready under the newer version %r, and is unchanged. To roll back, stop that version.",
            worker["id"],
            worker["definition"]["version"],
        )
        return worker

    def registered_pin(self, worker_id: str) -> Json | None:
        """The pin that this client serves the worker under: the one from its last registration."""
        return self._pins.get(worker_id)

    async def get(self, worker_id: str) -> Worker:
        return Worker.decode(await self._connection.read(_GET, {"id": worker_id}))

    async def list(
        self,
        *,
        can_bid: bool | None = None,
        statuses: Iterable[str] | None = None,
        search: str | None = None,
        **selector: Unpack[Selector],
    ) -> AsyncIterator[Worker]:
        only = _filter_input(can_bid, statuses, search, selector)
        async for worker in self._connection.nodes(_LIST, {"filter": only}):
            yield Worker.decode(worker)

    async def impact(
        self,
        *,
        can_bid: bool | None = None,
        statuses: Iterable[str] | None = None,
        search: str | None = None,
        **selector: Unpack[Selector],
    ) -> Impact:
        """What would follow if the workers that `list` finds stopped taking work. It changes nothing."""
        only = _filter_input(can_bid, statuses, search, selector)
        return Impact.decode(await read_impact(self._connection, only))

    async def report(self, worker_id: str, *, ready: bool, reason: str | None = None) -> None:
        """For a worker that is given its work by claims. `serve` and `serving` report by themselves."""
        reporter = Reporter(self._connection, worker_id)
        await reporter.report(ready=ready, reason=reason, patience=self._connection.transport.patience)

    async def serve(
        self,
        worker_id: str,
        function: Function,
        *,
        concurrency: int | None = None,
        ttl: int = 60,
        drain: float = 0,
    ) -> None:
        """Calls `function` for each of the worker's runs, until SIGTERM or Ctrl-C.

        A plain function runs in a thread, and an `async def` on this loop. Either may block, fork, and start
        threads and processes. A run keeps its slot until the function has ended, and so have the threads
        that it started with `asyncio.to_thread` or `run_in_executor`. If a cancelled function returns a
        result all the same, that is sent.

        `concurrency` is the most runs at once in this process, within the worker's `max_concurrent`. By
        default it is `max_concurrent`, or 1 if there is none. No run is taken before a slot is free. `ttl` is
        the seconds that a run outlives a dead or frozen process. A worker whose processes are all dead stops
        being ready within 45 seconds.

        After a signal, open runs have `drain` seconds to finish. The rest are cancelled and handed back, as
        is work that fails during the stop. If a function is still running 5 seconds later, the process ends
        without it. Where another process serves the same worker, this one waits up to 7 seconds for the
        other's next report, and reports not ready only if none comes.
        """
        async with self._worker_loop(worker_id, function, concurrency, ttl, drain) as worker:
            await serve_until_signalled(worker)

    @asynccontextmanager
    async def serving(
        self,
        worker_id: str,
        function: Function,
        *,
        concurrency: int | None = None,
        ttl: int = 60,
        drain: float = 0,
    ) -> AsyncIterator[None]:
        """Like `serve`, but only while a `with` block runs. It handles no signals."""
        async with self._worker_loop(worker_id, function, concurrency, ttl, drain) as worker:
            await worker.transport.run(worker.start())
            async with alongside(lambda: worker.transport.run(worker.serve())):
                await asyncio.sleep(0)  # A task that is cancelled before its first step would never sign off.
                yield

    @asynccontextmanager
    async def _worker_loop(
        self, worker_id: str, function: Function, concurrency: int | None, ttl: int, drain: float
    ) -> AsyncIterator[WorkerLoop]:
        pin = self.registered_pin(worker_id)
        options = WorkerOptions(worker_id, concurrency, ttl, drain, pin, one_input=True)
        handler = FunctionHandler(function)
        # On the background loop, a function that blocks this one delays no renewal.
        async with aclosing(self._connection.transport.in_background()) as transport:
            connection = Connection(transport, self._connection.credentials, transport.patience)
            yield WorkerLoop(connection, options, handler.handle)


async def read_impact(connection: Connection, only: Json) -> Json:
    """`only` is a `WorkerFilter`."""
    variables = {"filter": only}
    data = await connection.execute(
        _IMPACT, variables, patience=connection.patience, timeout=_IMPACT_TIMEOUT_SECONDS
    )
    return dict(data["impact"])


def _filter_input(
    can_bid: bool | None, statuses: Iterable[str] | None, search: str | None, selector: Selector
) -> Json:
    only = {"canBid": can_bid, "statuses": inputs.texts(statuses), "search": search}
    return only | inputs.selector_input(selector)


def _pin_input(pin: tuple[str, str, str]) -> Json:
    match pin:
        case (definition_id, version, digest):
            return {"definitionId": definition_id, "version": version, "hash": digest}
    raise TypeError("`definition` must be an id, a version and a hash, as `workers.publish` gives them.")


def _capabilities_input(capabilities: Iterable[str] | Mapping[str, str]) -> list[Json]:
    if not isinstance(capabilities, Mapping):
        capabilities = dict.fromkeys(inputs.texts(capabilities) or (), "")
    return [{"ref": ref, "hash": digest} for ref, digest in capabilities.items()]
