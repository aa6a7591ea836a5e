"""Writes that take many items in one request."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

from muster.model.errors import Refusal
from muster.model.records import record
from muster.store.writer import Committed

ItemT = TypeVar("ItemT")
T = TypeVar("T")

_AT_ONCE = 200


@record
class Tally:
    """The outcome of a change to all the records that match a filter."""

    changed: int = 0
    skipped: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.changed + other.changed, self.skipped + other.skipped)


async def write_each(
    write: Callable[[ItemT], asyncio.Future[Committed[T]]], items: Sequence[ItemT]
) -> list[Committed[T] | Refusal]:
    """Writes the items in order, in shared commits. Each succeeds or is refused by itself.

    `write` checks one item and queues its command.
    """
    outcomes: list[Committed[T] | Refusal] = []
    for start in range(0, len(items), _AT_ONCE):
        queued: list[asyncio.Future[Committed[T]] | Refusal] = []
        try:
            for item in items[start : start + _AT_ONCE]:
                try:
                    queued.append(write(item))
                except Refusal as refused:
                    queued.append(refused)
            for answer in queued:
                try:
                    outcomes.append(answer if isinstance(answer, Refusal) else await answer)
                except Refusal as refused:
                    outcomes.append(refused)
        finally:  # After a fault, nobody waits for the rest.
            for answer in queued:
                if not isinstance(answer, Refusal):
                    answer.cancel()
    return outcomes
