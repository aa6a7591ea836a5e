"""The two shapes of root field that are more than a plain resolver."""

import functools
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar

from muster.fleet.feed.feed import Watch
from muster.model.cursors import Cursor
from muster.model.errors import Refusal
from muster.resolvers.context import Info
from muster.schema.declarations import argument, resolved
from muster.schema.payloads import Payload

PayloadT = TypeVar("PayloadT", bound=Payload)

ResumeAfter = Annotated[Cursor | None, argument("Resume after this cursor. By default, start at the head.")]


def refusable(
    payload: type[PayloadT], description: str, **options: Any
) -> Callable[[Callable[..., Awaitable[PayloadT]]], Any]:
    """A field whose refusals become its payload's `error`."""

    def declare(resolver: Callable[..., Awaitable[PayloadT]]) -> Any:
        @functools.wraps(resolver)
        async def answer(self: object, info: Info, **arguments: object) -> PayloadT:
            info.context.prime(())
            try:
                return await resolver(self, info, **arguments)
            except Refusal as refusal:
                return payload(error=info.context.refused(refusal))

        return resolved(payload, description, **options)(answer)

    return declare


def stream(batch: type, description: str) -> Callable[[Callable[..., Awaitable[Watch]]], Any]:
    """A subscription field. Its resolver returns a `Watch`, from which the gateway draws the batches."""
    opening = "It opens with an empty batch that carries the starting cursor."
    return resolved(batch, f"{description} {opening}", is_subscription=True)
