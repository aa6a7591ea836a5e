"""A week of runs, totalled while others write and list."""

import asyncio
import time
from datetime import timedelta

import sqlalchemy as sa

from bench.growth.figures import Figures
from muster.model.callers import Caller
from tests.execution.sites import Site, new_owner
from tests.fairness.histories import copy_run
from tests.usage.firm import Firm

_WEEK_SECONDS = 7 * 24 * 3600
_CUSTOMERS = 100


async def _longest_round(site: Site, caller: Caller, until: asyncio.Future[object]) -> float:
    """Of a caller who submits a task and lists the newest, twenty times a second."""
    rounds: list[float] = []
    while not until.done():
        began = time.perf_counter()
        await site.mutate(caller, "submitTask", key=str(began), selector={}, body=1)
        await site.query(caller, "{ tasks(first: 25) { nodes { id state } } }")
        rounds.append(time.perf_counter() - began)
        await asyncio.sleep(0.05)
    return max(rounds)


async def usage(site: Site, size: int) -> Figures:
    """total a week of N runs"""
    firm, other = Firm(site), new_owner()
    await firm.hire("agent", kind="AI_AGENT", definition=await firm.publish("1"))
    run = await firm.do("agent", {"tokens": 5_000, "costMicros": 12_345})
    start = firm.clock.time

    def of_task(number: sa.ColumnElement[int]) -> dict[str, object]:
        customer = sa.cast(number % _CUSTOMERS, sa.Text)
        return {"labels": '[{"key":"customer","value":"' + customer + '"}]'}

    def seconds(number: sa.ColumnElement[int]) -> sa.ColumnElement[int]:
        return sa.cast(number, sa.BigInteger) * _WEEK_SECONDS // size

    await copy_run(site.database, firm.owner.tenant, run["id"], size, start, seconds, of_task)
    firm.clock.time += timedelta(seconds=_WEEK_SECONDS)
    for caller in (firm.owner, other):  # On SQLite, the first commit checkpoints all that was copied.
        await firm.submit(caller)

    began = time.perf_counter()
    report = asyncio.create_task(firm.rows(groupBy=["DAY", "DEFINITION"], labelKeys=["customer"]))
    own, others = await asyncio.gather(*(_longest_round(site, each, report) for each in (firm.owner, other)))
    in_all = time.perf_counter() - began
    assert sum(int(row["usage"]["costMicros"]) for row in await report) == 12_345 * (size + 1)
    return {"in all": in_all, "own tenant's longest": own, "another's longest": others}
