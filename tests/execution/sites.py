"""A fleet and its engine in the test's own process, with a fixed clock and no background work."""

import itertools
import json
from contextlib import asynccontextmanager

from muster.fleet.fleet import Fleet, Policy
from muster.fleet.wakeups.waiters import unattended
from muster.gateway.execution.engine import Engine
from muster.gateway.execution.operations import Request
from muster.model.callers import Caller, Scope
from muster.store.store import open_store
from muster.subjects.directory import Directory
from tests.support.client import SHARED_INPUT_TYPES
from tests.support.simulation import ManualClock

_tenants = itertools.count()


def new_owner():
    """A caller with every scope, in a fresh tenant."""
    return Caller(f"tenant-{next(_tenants)}", "owner", tuple(Scope))


async def executed(operation):
    results = []

    async def deliver(result, _make_way):
        results.append(result)

    await operation.execute(unattended, unattended, deliver)
    return results[0]


class Site:
    def __init__(self, database, store):
        self.database = database
        self.store = store
        self.fleet = Fleet(store, Directory(store), Policy())
        self.engine = Engine(self.fleet)

    async def query(self, caller, document, **variables):
        result = await executed(await self.engine.prepare(caller, Request(document, variables)))
        assert not result.errors, result.errors
        return json.loads(result.encode())["data"]

    async def mutate(self, caller, name, selection="__typename", /, **fields):
        """Return the payload, which must hold no refusal."""
        input_type = SHARED_INPUT_TYPES.get(name, f"{name[0].upper()}{name[1:]}Input")
        field = f"{name}(input: $input) {{ error {{ message }} {selection} }}"
        document = f"mutation($input: {input_type}!) {{ {field} }}"
        payload = (await self.query(caller, document, input=fields))[name]
        assert payload["error"] is None, payload["error"]
        return payload

    async def register(self, caller, id, **fields):
        defaults = {"kind": "QUEUE", "subject": {"kind": "EXTERNAL_SYSTEM", "ref": id}}
        await self.mutate(caller, "registerWorker", id=id, **defaults | fields)

    async def report(self, caller, id, fence, ready=True, reason=None):
        await self.mutate(caller, "reportWorkerReadiness", id=id, fence=fence, ready=ready, reason=reason)


@asynccontextmanager
async def open_site(database, limits=None):
    async with open_store(database, limits, ManualClock()) as store:
        site = Site(database, store)
        try:
            yield site
        finally:
            await site.fleet.close()
