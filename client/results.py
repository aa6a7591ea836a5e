"""Waits for tasks or delegations to end. Each hundred share one live query, and so one socket."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from muster.client import streams, values
from muster.client.connection import Connection, not_found
from muster.client.errors import NotCompleted
from muster.client.inputs import Json

_PER_QUERY = 100
_GATHERING_SECONDS = 0.02  # Waits that begin together restart the live query only once.
_INTERVAL_MS = 100


@dataclass(frozen=True)
class WorkKind:
    """How the end of a task, or of a delegation, is read."""

    root_field: str
    state: str
    """The selection that `has_ended` takes."""
    has_ended: Callable[[Json], bool]
    outcome: str
    """The selection that `result_of` takes."""
    result_of: Callable[[Json], Any]
    """Returns the result, or a `NotCompleted`."""

    def live_document(self, count: int) -> str:
        declared, fields = self._aliases(count, self.state)
        return f"subscription ({declared}) {{ live(intervalMs: {_INTERVAL_MS}) {{ {fields} }} }}"

    def query(self, count: int, selection: str) -> str:
        declared, fields = self._aliases(count, selection)
        return f"query ({declared}) {{ {fields} }}"

    def _aliases(self, count: int, selection: str) -> tuple[str, str]:
        declared = " ".join(f"$id{n}: ID!" for n in range(count))
        return declared, " ".join(f"id{n}: {self.root_field}(id: $id{n}) {selection}" for n in range(count))


def unwrap(result: Any, returns: Any, name: str = "result") -> Any:
    """Raises an item of `ResultWatcher.results` if it is an error, and otherwise decodes it."""
    if isinstance(result, NotCompleted):
        raise result
    return values.decode(result, returns, name)


@dataclass
class _Group:
    waiters: dict[asyncio.Future[None], str] = field(default_factory=dict)
    following: asyncio.Task[None] | None = None

    def stop(self) -> None:
        if self.following:
            self.following.cancel()


class ResultWatcher:
    def __init__(self, connection: Connection, kind: WorkKind) -> None:
        self._connection = connection
        self._kind = kind
        # By loop, since a parent process's tasks do not run in a forked child.
        self._groups = defaultdict[asyncio.AbstractEventLoop, list[_Group]](list)

    async def open_among(self, ids: Sequence[str]) -> list[str]:
        found = await self._read_each(ids, self._kind.state)
        return [each for each in ids if (work := found[each]) and not self._kind.has_ended(work)]

    async def results(self, ids: Sequence[str]) -> list[Any]:
        """Reads the results of ended work, in order. Work that did not complete gives a `NotCompleted`."""
        found = await self._read_each(ids, self._kind.outcome)
        for each in ids:
            if found[each] is None:
                raise not_found(self._kind.root_field, each)
        return [self._kind.result_of(found[each]) for each in ids]

    async def wait(self, work_id: str) -> None:
        """Outlasts any outage. Also returns if the work has been pruned."""
        await self._connection.transport.run(self._wait(work_id))

    async def _read_each(self, ids: Sequence[str], selection: str) -> Json:
        found: Json = {}
        for start in range(0, len(ids), _PER_QUERY):
            batch = ids[start : start + _PER_QUERY]
            document = self._kind.query(len(batch), selection)
            data = await self._connection.execute(
                document, _variables(batch), patience=self._connection.patience
            )
            found.update(zip(batch, data.values(), strict=True))
        return found

    async def _wait(self, work_id: str) -> None:
        groups = self._groups[asyncio.get_running_loop()]
        group = next((each for each in groups if len(each.waiters) < _PER_QUERY), None)
        if group is None:
            groups.append(group := _Group())
        ended = asyncio.get_running_loop().create_future()
        group.waiters[ended] = work_id
        group.stop()
        group.following = asyncio.create_task(self._follow(dict(group.waiters)))
        try:
            await ended
        finally:
            del group.waiters[ended]
            if not group.waiters:
                group.stop()

    async def _follow(self, waiters: dict[asyncio.Future[None], str]) -> None:
        await asyncio.sleep(_GATHERING_SECONDS)
        document, ids = self._kind.live_document(len(waiters)), _variables(list(waiters.values()))
        try:
            async with aclosing(streams.live(self._connection, document, ids)) as answers:
                async for answer in answers:
                    for ended, work in zip(waiters, answer.values(), strict=True):
                        if not ended.done() and (work is None or self._kind.has_ended(work)):
                            ended.set_result(None)
        except Exception as error:
            for ended in waiters:
                if not ended.done():
                    ended.set_exception(error)


def _variables(ids: Sequence[str]) -> Json:
    return {f"id{n}": work_id for n, work_id in enumerate(ids)}
