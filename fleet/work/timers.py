"""The background jobs of work: its timers, and stopping or retrying children with their parent."""

from functools import partial

from muster.fleet.background.leader import Leader
from muster.fleet.fleet import Fleet
from muster.fleet.work import load, runs, save
from muster.model.claims import ClaimState
from muster.model.work import events
from muster.model.work.records import Work
from muster.model.work.states import EndReason
from muster.store.queries import work as queries
from muster.store.queries.due_rows import DueRows
from muster.store.queries.work import (
    CASCADING_PARENTS,
    CHILDREN_TO_BRING_BACK,
    CHILDREN_TO_STOP,
    HAS_CASCADES,
    WORK,
)
from muster.store.transaction import Transaction

_PER_COMMIT = 100


async def sweep(fleet: Fleet, leader: Leader) -> bool:
    tenants = await fleet.store.tenants(queries.HAS_DUE_WORK, now=fleet.store.clock.now())
    return await leader.sweep(
        "Running the timers of work", tenants, partial(_tick, fleet, leader), _PER_COMMIT
    )


async def cascade(leader: Leader) -> bool:
    """Handles one generation. A child that is stopped or retried then cascades to its own children."""
    tenants = await leader.store.tenants(HAS_CASCADES)
    return await leader.sweep("Cascading to children", tenants, _cascade, _PER_COMMIT)


async def _tick(fleet: Fleet, leader: Leader, due: DueRows, tx: Transaction) -> None:
    # Expiries get the room that is left, so a backlog of them delays no other timer.
    ids = await due.take(tx, queries.DUE_BEFORE_THE_DEADLINE, now=tx.now)
    ids += await due.take(tx, queries.PAST_DEADLINE, now=tx.now)
    await load.work(tx, ids)
    found = list((await tx.get_many(WORK, ids)).values())
    await load.runs(tx, [work.run_id for work in found if work.run_id and work.has_open_run])
    # Tasks join their queues in this order. Expiries come last, since a child's may queue its parent.
    found.sort(key=lambda work: (work.deadline <= tx.now, work.due_at or tx.now, work.id))
    tick = events.Tick(leader.uptime.is_in_grace(tx.now, fleet.policy.expiry_grace))
    for each in found:
        work = await save.apply(tx, each.id, tick)
        if work.abort_by and work.abort_by <= tx.now:
            await runs.end(tx, work, events.Lose(), ClaimState.REVOKED)


async def _cascade(due: DueRows, tx: Transaction) -> None:
    for parent_id in await due.peek(tx, CASCADING_PARENTS):
        parent = await tx.require(WORK, parent_id)
        if parent.is_open and parent.stop_reason:  # Stopped again: its end starts a new cascade.
            due.take_from([parent_id])
            await save.apply(tx, parent_id, events.Cascade(None))
        else:
            await _cascade_from(due, tx, parent)
        if due.is_full:
            return


async def _cascade_from(due: DueRows, tx: Transaction, parent: Work) -> None:
    children = CHILDREN_TO_BRING_BACK if parent.is_open else CHILDREN_TO_STOP
    event = events.ParentRetried() if parent.is_open else events.Stop(EndReason.PARENT_ENDED)
    of_parent = {"parent_id": parent.id, "parent_run_id": parent.run_id}
    ids = await due.take(tx, children, **of_parent, after=parent.cascade_after)
    await load.work(tx, ids)
    for child_id in ids:
        await save.apply(tx, child_id, event)
    if ids and due.is_full:
        after: str | None = ids[-1]
    elif await tx.rows(children.limit(1), **of_parent, after=""):
        after = ""  # A child was set aside.
    else:
        after = None
        due.take_from([parent.id])
    await save.apply(tx, parent.id, events.Cascade(after))
