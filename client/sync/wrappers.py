"""Turns a method of the asynchronous client into one that blocks, with the same arguments."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator
from dataclasses import fields
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from muster.client import background
from muster.client.background import Blocker

A = TypeVar("A")
R = TypeVar("R")
S = TypeVar("S")
P = ParamSpec("P")

_END: Any = object()
# Held here, or the collector might finalize a dropped iterator's socket before the iterator can close it.
_open: set[AsyncIterator[Any]] = set()


class Wrapper(Generic[A]):
    def __init__(self, wrapped: A, block: Blocker) -> None:
        self._wrapped = wrapped
        self._block = block


def same(value: R, _block: Blocker) -> R:
    return value


def blocking(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, R]], convert: Callable[[R, Blocker], S]
) -> Callable[Concatenate[Any, P], S]:
    @wraps(method)
    def call(self: Wrapper[A], /, *args: P.args, **kwargs: P.kwargs) -> S:
        return convert(self._block(method(self._wrapped, *args, **kwargs)), self._block)

    return call


def iterating(
    method: Callable[Concatenate[A, P], AsyncIterator[R]], convert: Callable[[R, Blocker], S]
) -> Callable[Concatenate[Any, P], Generator[S]]:
    @wraps(method)
    def call(self: Wrapper[A], /, *args: P.args, **kwargs: P.kwargs) -> Generator[S]:
        items = _iterate(method(self._wrapped, *args, **kwargs), self._block)
        return (convert(item, self._block) for item in items)

    return call


def public_fields(record: Any) -> dict[str, Any]:
    return {each.name: getattr(record, each.name) for each in fields(record) if not each.name.startswith("_")}


def _iterate(items: AsyncIterator[R], block: Blocker) -> Generator[R]:
    async def advance() -> R:
        return await anext(items, _END)

    async def advance_in_background() -> R:
        return await background.run(advance())

    _open.add(items)
    try:
        while (item := block(advance_in_background())) is not _END:
            yield item
    except GeneratorExit:
        if isinstance(items, AsyncGenerator):  # Close the stream's socket, but do not wait for that.
            background.Job(background.loop(), items.aclose())
        raise
    finally:
        _open.remove(items)
