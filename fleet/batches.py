"""Writes the items of one request in order, each succeeding or being refused by itself."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

from muster.model.errors import Refusal
from muster.store.writer import Committed

ItemT = TypeVar("ItemT")
T = TypeVar("T")

_AT_ONCE = 200


async def write_each(
    write: Callable[[ItemT], asyncio.Future[Committed[T]]], items: Sequence[ItemT]
) -> list[Committed[T] | Refusal]:
    """`write` checks an item and queues its command. Those that are queued together share commits."""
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
