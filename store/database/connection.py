"""One connection, as the store uses it on either database."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from muster.store.database.statements import AnyStatement, Parameters, Renderer, Row, Shape, Use

# Longer than a frozen gateway can keep a tenant's lock, so that its neighbours outlast it.
STATEMENT_TIMEOUT_SECONDS = 10

_ROWS_PER_SLICE = 20
DECODING_SECONDS = 0.002


class Connection(ABC):
    renderer: ClassVar[Renderer]
    is_postgres: ClassVar[bool]

    async def rows(self, statement: AnyStatement, parameters: Parameters | None = None) -> Sequence[Row]:
        shape, (arguments,) = self.renderer.render(statement, [parameters or {}])
        return await decoded(shape, await self.fetch_sql(shape.sql, arguments))

    async def rows_together(
        self, queries: Sequence[Use], *, first_waits: bool = False
    ) -> list[Sequence[Row]]:
        """The rows of each query, in one round trip where that pays.

        `first_waits` is for a first query that takes a lock: the others then see commits made meanwhile.
        """
        return [await self.rows(*each) for each in queries]

    async def scalar(self, statement: AnyStatement, parameters: Parameters | None = None) -> Any:
        rows = await self.rows(statement, parameters)
        return rows[0][0] if rows else None

    async def execute(self, statement: AnyStatement, parameters: Parameters | None = None) -> int:
        """Gives the number of rows that were written."""
        shape, (arguments,) = self.renderer.render(statement, [parameters or {}])
        return await self._execute(shape.sql, arguments)

    async def execute_together(self, writes: Sequence[Use]) -> None:
        """The writes may run in any order, so none may depend on another or touch its rows."""
        for each in writes:
            await self.execute(*each)

    async def execute_many(self, statement: AnyStatement, uses: Sequence[Parameters]) -> None:
        shape, arguments = self.renderer.render(statement, uses)
        await self._execute_many(shape.sql, arguments)

    @property
    @abstractmethod
    def is_lost(self) -> bool:
        """Whether it is closed, or its server has turned read-only. Its last read may then be stale."""

    @abstractmethod
    async def fetch_sql(self, sql: str, arguments: Sequence[object] = ()) -> Sequence[Row]:
        """Runs SQL as it is written. Neither the arguments nor the rows are converted."""

    @abstractmethod
    async def begin(self, sql: str) -> None: ...

    @abstractmethod
    async def end(self, *, commit: bool) -> None: ...

    @abstractmethod
    async def close(self) -> None:
        """Also stops a statement that is under way. Never raises."""

    @abstractmethod
    async def _execute(self, sql: str, arguments: Sequence[object]) -> int: ...

    @abstractmethod
    async def _execute_many(self, sql: str, uses: Sequence[Sequence[object]]) -> None: ...


async def decoded(shape: Shape, fetched: Sequence[Row]) -> Sequence[Row]:
    if len(fetched) <= _ROWS_PER_SLICE:
        return shape.decode(fetched)
    # Decoding many wide rows takes long enough to keep others waiting.
    rows: list[Row] = []
    began = time.perf_counter()
    for start in range(0, len(fetched), _ROWS_PER_SLICE):
        if time.perf_counter() - began > DECODING_SECONDS:
            await asyncio.sleep(0)
            began = time.perf_counter()
        rows += shape.decode(fetched[start : start + _ROWS_PER_SLICE])
    return rows
