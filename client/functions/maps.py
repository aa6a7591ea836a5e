"""A child task for each of many items."""

from collections.abc import Iterator
from typing import Any

import orjson

from muster.client import tracing
from muster.client.batcher import batches
from muster.client.connection import ERROR
from muster.client.errors import NotCompleted, PayloadError
from muster.client.functions.calls import Call
from muster.client.functions.children import digest_of, explained
from muster.client.functions.steps import OWN_PREFIX
from muster.client.inputs import Json
from muster.model.errors import SetupError

CONCURRENCY = 10_000
"""The default of `limits.live_children`."""

_SUBMIT = f"""mutation ($inputs: [SubmitTaskInput!]!) {{
    submitTasks(inputs: $inputs) {{ task {{ id }} {ERROR} }}
}}"""


class Map:
    """The ids of each batch are saved in a step, so a later call submits only what is new."""

    def __init__(
        self, call: Call, bodies: list[Any], options: Json, concurrency: int, key: str | None
    ) -> None:
        """`bodies` and `options` are encoded."""
        if concurrency < 1:
            raise SetupError("`concurrency` must be 1 or more.")
        self._call = call
        self._bodies = bodies
        self._options = options
        self._concurrency = concurrency
        self._own_key = key
        self._digest = digest_of([bodies, options, concurrency])
        self._ids: list[str] = []

    async def results(self) -> list[Any]:
        """Returns results in the order of the items. A child that did not complete gives `NotCompleted`."""
        call, ids, size = self._call, self._ids, self._concurrency
        with call.suspension.deferred():
            key = await call.children.key_for({"map": self._digest}, self._own_key)
            saved = await call.saved.read()
        while batch := saved.get(self._next_step(key)):
            ids += batch
        # A wave is begun only when the one before it has ended, so the wait resumes at the last.
        for start in range(max(len(ids) - 1, 0) // size * size, len(self._bodies), size):
            with call.suspension.deferred():
                for inputs in batches(self._inputs(key, start + size)):
                    await self._submit(key, inputs)
            await call.suspension.until(dict.fromkeys(ids[start:], call.tasks.watcher))
        while True:
            with call.suspension.deferred():
                results = await call.tasks.watcher.results(ids)
            # A retry of the parent reopens the failed children of earlier waves too.
            errors = (each for each in results if isinstance(each, NotCompleted))
            if not (reopened := [each.work_id for each in errors if each.end_reason is None]):
                return results
            await call.suspension.until(dict.fromkeys(reopened, call.tasks.watcher))

    def _next_step(self, key: str) -> str:
        return f"{OWN_PREFIX}map/{key}/{self._digest}/{len(self._ids)}"

    def _inputs(self, key: str, end: int) -> Iterator[tuple[Json, int]]:
        """Yields the input of each unsubmitted item before `end`, with its size in bytes."""
        shared = self._options | {"parentRunId": self._call.held.id}
        for index, body in enumerate(self._bodies[len(self._ids) : end], len(self._ids)):
            fields = shared | {"key": f"{key}/{index}", "body": body}
            yield fields, len(orjson.dumps(fields))

    async def _submit(self, key: str, inputs: list[Json]) -> None:
        own, parent = self._call.held.connection, self._call.children.traceparent
        with tracing.submission(parent, self._options, len(inputs)).block() as span:
            variables = {"inputs": [fields | {"traceContext": span.traceparent} for fields in inputs]}
            payloads = (await own.execute(_SUBMIT, variables, patience=own.patience))["submitTasks"]
            for index, payload in enumerate(payloads, len(self._ids)):
                if payload["error"]:
                    error = explained(PayloadError(payload["error"]), self._own_key)
                    raise PayloadError(error.details | {"message": f"`items[{index}]`: {error}"})
        batch = [payload["task"]["id"] for payload in payloads]
        await self._call.saved.save(self._next_step(key), batch)
        self._ids += batch
