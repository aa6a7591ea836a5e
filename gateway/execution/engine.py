"""From a request to an operation that can be run."""

import asyncio
from collections.abc import Callable
from functools import cache

from graphql import GraphQLSchema

from muster.fleet.fleet import Fleet
from muster.fleet.wakeups.waiters import Parking, unattended
from muster.gateway.execution.compiler import Fallback
from muster.gateway.execution.documents import Documents
from muster.gateway.execution.operations import Operation, Request
from muster.gateway.execution.results import Rejected
from muster.gateway.execution.stored import StoredSubscriptions
from muster.gateway.execution.turns import BYTES_PER_STEP, Rota
from muster.model.callers import Caller
from muster.model.errors import Fault
from muster.resolvers.context import Context
from muster.resolvers.root import build_schema
from muster.schema.strawberry_adapter import executable

_SLOW_TO_BIND_BYTES = 32 * 1024
_STEPS_PER_REQUEST = 8
_STEPS_PER_REFUSED_FIELD = 4


@cache
def served_schema(*, worker_registry: bool) -> GraphQLSchema:
    """Building a schema is half of a gateway's start, so the gateways of one process share it."""
    return executable(build_schema(worker_registry=worker_registry))


class Engine:
    def __init__(self, fleet: Fleet) -> None:
        self.rota = Rota()
        self.stored = StoredSubscriptions(self.prepare)
        self.on_fallback: Callable[[Fallback], object] = lambda _reason: None
        self._fleet = fleet
        schema = served_schema(worker_registry=fleet.policy.worker_registry)
        self._documents = Documents(schema, fleet.limits)

    async def prepare(self, caller: Caller, request: Request, watching: Parking = unattended) -> Operation:
        turns = self.rota.of(caller.share)
        document = await self._documents.get(request.query, turns, watching)
        await turns.take(_STEPS_PER_REQUEST + document.fields // 4 + request.size // BYTES_PER_STEP)
        sent = (request.operation_name, request.variables or {}, request.size)
        try:
            if request.size < _SLOW_TO_BIND_BYTES:
                bound = document.bind(*sent)
            else:
                async with turns.parsing(watching):
                    bound = await asyncio.to_thread(document.bind, *sent)
        except (Fault, Rejected):
            # Nothing is cached of a refusal, and it waits for no database, so it can come again at once.
            turns.spend(_STEPS_PER_REFUSED_FIELD * document.fields)
            raise
        compiled = await self._documents.compiled(bound, turns, watching)
        context = Context(self._fleet, caller)
        context.check_stream = self.stored.check
        context.selection = document.selection
        return Operation(bound, compiled.root_fields, context, turns, self._documents, self.on_fallback)
