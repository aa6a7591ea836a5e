"""Subscriptions that are stored for webhooks, and run with nobody there to read a refusal."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import orjson
from graphql import GraphQLError, OperationType

from muster.fleet.feed.feed import LiveWatch, Watch
from muster.gateway.execution.operations import Operation, Request
from muster.gateway.execution.results import Rejected, errors_of
from muster.model.callers import Caller
from muster.model.errors import TRANSIENT, Fault, MusterError, invalid
from muster.model.webhooks import Stream


class BadStream(MusterError):
    """A stored subscription fails in a way that waiting is unlikely to mend."""


class StoredSubscriptions:
    def __init__(self, prepare: Callable[[Caller, Request], Awaitable[Operation]]) -> None:
        self._prepare = prepare

    async def prepare(self, caller: Caller, stream: Stream) -> Operation:
        """Raises `BadStream`, or a fault that will pass."""
        size = len(stream.document) + len(stream.variables)
        request = Request(stream.document, orjson.loads(stream.variables), size=size)
        with _blaming_the_stream():
            return await self._prepare(caller, request)

    async def watch(self, caller: Caller, stream: Stream) -> Watch:
        """Likewise. Gives what the stream lets through."""
        operation = await self.prepare(caller, stream)
        if operation.type is not OperationType.SUBSCRIPTION:
            raise BadStream(f"It is a {operation.type.value}, and not a subscription.")
        with _blaming_the_stream():
            if operation.resumes:
                raise BadStream("It gives its stream an `after`. Give that to the webhook instead.")
            watch = await operation.subscribe()
        if isinstance(watch, LiveWatch):
            raise BadStream("`live` has no cursor. Use a stream of changes, such as `taskChanges`.")
        return watch

    async def check(self, caller: Caller, stream: Stream) -> None:
        """Like `watch`, but refuses as a mutation does."""
        try:
            await self.watch(caller, stream)
        except BadStream as error:
            raise invalid("document", f"cannot be followed. {str(error).removesuffix('.')}") from None


@contextmanager
def _blaming_the_stream() -> Iterator[None]:
    try:
        yield
    except (Fault, Rejected, GraphQLError) as error:
        first = errors_of(error)[0]
        if first["extensions"]["code"] in TRANSIENT:
            raise Fault(first["extensions"]["code"], first["message"]) from None
        raise BadStream(first["message"]) from None
