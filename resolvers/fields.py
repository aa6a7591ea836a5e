"""The two shapes of root field that are more than a plain resolver."""

import functools
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, ParamSpec, TypeVar

from muster.fleet.feed import Watch
from muster.model.cursors import Cursor
from muster.model.errors import Refusal
from muster.schema.declaring import argument, resolved
from muster.schema.payloads import Payload

P = ParamSpec("P")
PayloadT = TypeVar("PayloadT", bound=Payload)

ResumeAfter = Annotated[Cursor | None, argument("Resume after this cursor. By default, start at the head.")]


def refusable(payload: type[PayloadT], description: str) -> Callable[[Callable[P, Awaitable[PayloadT]]], Any]:
    """A field whose refusals become its payload's `error`."""

    def declare(resolver: Callable[P, Awaitable[PayloadT]]) -> Any:
        @functools.wraps(resolver)
        async def answer(*args: P.args, **kwargs: P.kwargs) -> PayloadT:
            try:
                return await resolver(*args, **kwargs)
            except Refusal as refusal:
                return payload(error=refusal.error)

        return resolved(payload, description)(answer)

    return declare


def stream(batch: type, description: str) -> Callable[[Callable[..., Awaitable[Watch]]], Any]:
    """A subscription field. Its resolver returns a `Watch`, from which the gateway draws the batches."""
    opening = "It opens with an empty batch that carries the starting cursor."
    return resolved(batch, f"{description} {opening}", is_subscription=True)
