"""Saves a run's steps, and reads them for the runs that follow."""

from collections.abc import Awaitable, Callable

from muster.fleet.delegations import checks, reading
from muster.fleet.fleet import Fleet
from muster.model.callers import Caller
from muster.model.delegations import Run
from muster.model.errors import invalid
from muster.model.steps import Step, next_step, step_id
from muster.store.queries import steps
from muster.store.queries.delegations import RUNS
from muster.store.queries.steps import STEPS
from muster.store.transaction import Transaction
from muster.store.writer import Committed


async def save_step(fleet: Fleet, caller: Caller, run_id: str, name: str, value: object) -> Committed[Step]:
    fleet.limits.check_id("runId", run_id)
    if not name:
        raise invalid("name", "must not be empty")
    fleet.limits.check_text("name", name)
    fleet.limits.check_json("value", value)

    async def save(tx: Transaction) -> Step:
        run = await checks.own_run(tx, run_id, caller)
        # Even for a repeat: a run that was lost must not learn what its successor saved.
        checks.check_open(run)
        if first := await tx.get(STEPS, step_id(run.delegation_id, name)):
            return first
        so_far = await steps.totals(tx, run.delegation_id)
        return tx.put(STEPS, next_step(fleet.limits, run.delegation_id, so_far, name, value))

    return await fleet.store.write(caller, save, [(RUNS, run_id)])


async def of_run(
    fleet: Fleet, caller: Caller, run: Run, make_room: Callable[[int], Awaitable[None]]
) -> list[Step]:
    size = await fleet.store.related(caller.tenant, steps.sizes, run.delegation_id)
    # Later runs add to the steps, so having held this run is enough only while it is open.
    open_run_id = run.id if run.is_open else None
    if not size or not await reading.may_see_content(fleet, caller, run.delegation_id, open_run_id):
        return []
    await make_room(size)
    return await steps.in_order(fleet.store.reader(caller.tenant), run.delegation_id)
