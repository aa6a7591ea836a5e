"""Steps: saved values that a later call of the function finds again."""

import asyncio
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from muster.client import background, tracing, values
from muster.client.connection import ERROR
from muster.client.errors import PayloadError, RequestError, UnfitValue
from muster.client.functions import branches
from muster.client.functions.suspension import Suspension
from muster.client.worker.runs import HeldRun
from muster.model.errors import ErrorCode, SetupError

OWN_PREFIX = "muster/"
"""Begins the names of the steps in which the client keeps its own records."""

_READ = """query ($id: ID!, $prefix: String!) {
    node(id: $id) { ... on Run { steps(prefix: $prefix) { name value } } }
}"""
_SAVE = f"mutation ($input: SaveStepInput!) {{ saveStep(input: $input) {{ {ERROR} }} }}"


class SavedSteps:
    """The work's steps whose names begin with `prefix`, by the rest of their names."""

    def __init__(self, held: HeldRun, prefix: str) -> None:
        self._held = held
        self._prefix = prefix
        self._values: dict[str, Any] | None = None
        self._lock = asyncio.Lock()

    async def read(self) -> dict[str, Any]:
        """The steps that earlier runs saved, oldest first."""
        return await background.run(self._read()) if self._values is None else self._values

    async def save(self, name: str, value: Any) -> None:
        fields = {"runId": self._held.id, "name": self._prefix + name, "value": value}
        await self._held.connection.write(_SAVE, fields)

    async def _read(self) -> dict[str, Any]:
        async with self._lock:
            if self._values is None:
                run = await self._held.connection.read(_READ, {"id": self._held.id, "prefix": self._prefix})
                self._values = {
                    step["name"].removeprefix(self._prefix): step["value"] for step in run["steps"]
                }
        return self._values


class Step:
    def __init__(self, name: str, held: HeldRun, saved: SavedSteps) -> None:
        self._name = name
        self._held = held
        self._saved = saved
        self._value: Any = None
        self._saving: background.Job[None] | None = None

    async def must_run(self) -> bool:
        if self._saving:  # An earlier try was given up while it saved, and the first value stands.
            outcome = self._saving.outcome
            return outcome.done() and outcome.exception() is not None
        saved = await self._saved.read()
        self._value = saved.get(self._name)
        return self._name not in saved

    def traced(self) -> AbstractContextManager[object]:
        return tracing.step(self._held.span.traceparent, self._name).block()

    def keep(self, value: object, returns: Any) -> None:
        """The save goes on even if the function is cancelled, so that the work is not done again."""
        self._value = values.encode(value, self._name)
        try:
            values.decode(self._value, returns, self._name)
        except UnfitValue as unfit:
            # Once saved it would fail every call. Unlike an `UnfitValue`, this leaves the task its attempts.
            raise ValueError(str(unfit)) from None
        self._saving = background.Job(background.loop(), self._save())
        end = self._held.busy.begin()
        self._saving.outcome.add_done_callback(lambda _: end())

    async def value(self, returns: Any) -> Any:
        """As it comes back from JSON, so that the first call and later ones get the same."""
        if self._saving:
            await background.run(_outcome_of(self._saving))
        return values.decode(self._value, returns, self._name)

    async def _save(self) -> None:
        try:
            await self._saved.save(self._name, self._value)
        except (PayloadError, RequestError) as error:
            if error.code != ErrorCode.LIMIT_EXCEEDED:
                raise
            raise UnfitValue(f"The step `{self._name}` cannot be saved. {error}") from None


async def _outcome_of(job: background.Job[None]) -> None:
    await asyncio.shield(asyncio.wrap_future(job.outcome))


class Steps:
    """The steps of one call."""

    def __init__(self, held: HeldRun, saved: SavedSteps, suspension: Suspension) -> None:
        self._held = held
        self._saved = saved
        self._suspension = suspension
        self._taken: dict[str, Step] = {}
        self._given_up: dict[str, Step] = {}

    @contextmanager
    def take(self, name: str, function: object) -> Iterator[Step]:
        if not callable(function):
            raise TypeError(f"`step` takes a function, as in `lambda: ...`, not {type(function).__name__}.")
        if not name or name.startswith(OWN_PREFIX):
            raise SetupError(f"A step needs a name, and one that does not begin with `{OWN_PREFIX}`.")
        step = self._given_up.pop(name, None) or Step(name, self._held, self._saved)
        # In a loop, the second round would otherwise get the value of the first.
        if self._taken.setdefault(name, step) is not step:
            raise SetupError(f"This call has had a step `{name}` already. Give each step a name of its own.")
        outer = branches.current.get() or branches.Branch(self._held.busy)
        token = branches.current.set(outer.for_step(name))
        try:
            with self._suspension.deferred(name):
                yield step
        except BaseException:
            self._given_up[name] = self._taken.pop(name)  # The step may be tried again.
            raise
        finally:
            branches.current.reset(token)
