"""Work on many tasks at once, which should cost the same for each however many there are."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable

from bench.growth.figures import Figures, timed_commits
from bench.growth.tenants import tenant_with_worker
from muster.model.callers import Caller
from tests.execution.sites import Site

_AT_ONCE = 50
_SUBMIT = "mutation ($inputs: [SubmitTaskInput!]!) { submitTasks(inputs: $inputs) { task { id } } }"


def _key() -> str:
    return secrets.token_hex(8)


async def _submit(site: Site, owner: Caller, count: int, **fields: str) -> list[str]:
    ids = []
    for _ in range(count // _AT_ONCE):
        inputs = [{"key": _key(), "selector": {}, "body": "work", **fields} for _ in range(_AT_ONCE)]
        ids += [
            each["task"]["id"] for each in (await site.query(owner, _SUBMIT, inputs=inputs))["submitTasks"]
        ]
    return ids


async def _for_each(site: Site, size: int, work: Callable[[], Awaitable[object]]) -> Figures:
    began = time.perf_counter()
    figures = await timed_commits(site.store, work())
    return {"each": (time.perf_counter() - began) / size, "longest commit": figures["longest commit"]}


async def children(site: Site, size: int) -> Figures:
    """children that report progress"""
    owner = await tenant_with_worker(site)

    async def begin() -> str:
        return (await site.mutate(owner, "beginRun", "run { id }", key=_key(), workerId="w"))["run"]["id"]

    async def do_child() -> None:
        run = await begin()
        await site.mutate(owner, "continueRun", key=_key(), id=run, update="halfway")
        await site.mutate(owner, "settleRun", id=run, outcome="COMPLETED", result="done")

    async def whole_family() -> None:
        parent = await site.mutate(owner, "submitTask", "task { id }", key=_key(), selector={}, body="work")
        run = await begin()
        wait_for = {"children": await _submit(site, owner, size, parentRunId=run)}
        await site.mutate(
            owner, "settleRun", id=run, outcome="COMPLETED", disposition="WAITING", waitFor=wait_for
        )
        for _ in range(size // _AT_ONCE):
            await asyncio.gather(*(do_child() for _ in range(_AT_ONCE)))
        run, has_more = await begin(), True
        while has_more:
            page = await site.mutate(
                owner, "continueRun", "run { delegation { pendingMessage { id } } }", key=_key(), id=run
            )
            has_more = page["run"]["delegation"]["pendingMessage"]
        await site.mutate(owner, "settleRun", id=run, outcome="COMPLETED")
        reading = "query ($id: ID!) { task(id: $id) { state runs { id } } }"
        task = (await site.query(owner, reading, id=parent["task"]["id"]))["task"]
        if (task["state"], len(task["runs"])) != ("COMPLETED", 2):
            raise SystemExit(f"The parent should have woken once and completed, but is {task}.")

    return await _for_each(site, size, whole_family)


async def _by_filter(site: Site, size: int, *mutations: str) -> Figures:
    """Times the last of the mutations."""
    owner = await tenant_with_worker(site)
    await _submit(site, owner, size)

    async def change(mutation: str) -> None:
        tally = await site.mutate(owner, mutation, "changed", filter={"states": ["QUEUED", "CANCELLED"]})
        if tally["changed"] != size:
            raise SystemExit(f"{mutation} changed {tally['changed']} of {size} tasks.")

    for mutation in mutations[:-1]:
        await change(mutation)
    return await _for_each(site, size, lambda: change(mutations[-1]))


async def cancel(site: Site, size: int) -> Figures:
    """tasks cancelled by filter"""
    return await _by_filter(site, size, "cancelTasks")


async def retry(site: Site, size: int) -> Figures:
    """tasks retried by filter"""
    return await _by_filter(site, size, "cancelTasks", "retryTasks")
