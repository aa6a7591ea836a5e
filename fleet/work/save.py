"""Applies events through `step`, and saves the result. Nothing else writes work, messages or runs."""

import asyncio
import random

from muster.fleet.pools.ledger import Ledger
from muster.fleet.work import buckets, load, queues
from muster.fleet.work.lanes import Lanes
from muster.fleet.work.offers import Offers
from muster.fleet.workers import registry
from muster.model.changes import Change, DelegationAction, DelegationChanged, TaskAction, TaskChanged
from muster.model.ids import new_id
from muster.model.records import replace
from muster.model.work import events
from muster.model.work.draft import room_in_page
from muster.model.work.events import Changes, Context, Entry, Event
from muster.model.work.records import Work
from muster.model.work.transitions import step
from muster.store.queries import tokens
from muster.store.queries import work as queries
from muster.store.queries.work import MESSAGES, RUNS, UPDATES, WORK, save_labels
from muster.store.transaction import Transaction

_STEPS_AT_ONCE = 100


async def create(tx: Transaction, work: Work) -> Work:
    return await _apply(tx, None, work, events.Submit())


async def apply(tx: Transaction, work_id: str, event: Event) -> Work:
    """Applies an event to the work, and then the events that follow for its parent or its children."""
    work = await tx.require(WORK, work_id)
    return await _apply(tx, work, work, event)


async def _apply(tx: Transaction, stored: Work | None, work: Work, event: Event) -> Work:
    last_in_page = work.queue[-1:]
    work, consequences = await _step(tx, stored, work, event)
    while room := room_in_page(work):
        last = await load.message(tx, work, last_in_page[0])
        assert last is not None
        following = await queries.queued_after(tx, work.id, last.sequence, room)
        last_in_page = (following[-1].id,)
        work, _ = await _step(tx, work, work, events.TurnPage([message.id for message in following]))
    for number, (relative_id, consequence) in enumerate(consequences, 1):
        await apply(tx, relative_id, consequence)
        if number % _STEPS_AT_ONCE == 0:  # A wait may name thousands of children, and other tenants go on.
            await asyncio.sleep(0)
    return await tx.require(WORK, work.id)


async def _step(
    tx: Transaction, stored: Work | None, work: Work, event: Event
) -> tuple[Work, list[tuple[str, Event]]]:
    context = Context(
        tx.now,
        tx.cursor.position,
        new_id,
        random.random(),  # noqa: S311
        run=await tx.get(RUNS, work.run_id) if work.run_id else None,
        messages=await load.messages_for(tx, work, event),
        parent=await tx.require(WORK, work.parent_id) if work.parent_id else None,
        worker=await registry.present(tx, work.worker_id) if work.worker_id and work.is_task else None,
    )
    work, changes = step(work, event, context)
    await _save(tx, stored, work, changes)
    return work, changes.events


async def _save(tx: Transaction, before: Work | None, work: Work, changes: Changes) -> None:
    if work is not before:
        tx.put(WORK, work)
        await save_labels(tx, before, work)
        await queues.move(tx, before, work)
        Offers.of(tx).move(before, work)
        if work.workspace and (opened := work.is_live - bool(before and before.is_live)):
            ledger = await Ledger.open_for(tx, str(work.pool_name))
            await ledger.count_work(str(work.workspace_id), opened)
    if run := changes.run:
        tx.put(RUNS, run)
        if not run.is_open:
            tokens.drop_for_run(tx, run.id)
    for message in changes.messages.values():
        is_new = before is None or message.sequence > before.sequence
        if is_new and message.source_id and message.body and message.body.text is None:
            run_id = message.source_run_id or (await tx.require(WORK, message.source_id)).run_id
            tx.put(MESSAGES, replace(message, body=await queries.whole_result(tx, str(run_id))))
        else:
            tx.put(MESSAGES, message)
    if changes.update:
        tx.put(UPDATES, changes.update)
    for entry in changes.entries:
        tx.log(_change(tx, work, entry))
    if work is not before and work.needs_lane:
        await _move_in_lanes(tx, before, work)


async def _move_in_lanes(tx: Transaction, before: Work | None, work: Work) -> None:
    opened = await Lanes.of(tx).move(before, work)
    await buckets.count(tx, before, work)
    if opened:
        await buckets.set_aside(tx, opened)


def _change(tx: Transaction, work: Work, entry: Entry) -> Change:
    """A change carries the state after the whole step, since no other state was ever visible."""
    stamp, action = tx.stamp(by_gateway=entry.by_gateway), entry.action
    concerned = (entry.message_id, entry.run_id, entry.update_id)
    if isinstance(action, DelegationAction):
        assert work.worker_id is not None
        state = work.delegation_state
        return DelegationChanged(stamp, work.id, action, state, work.worker_id, *concerned, entry.cause)
    is_first_run = action is TaskAction.TAKEN and work.started_at == work.run_began_at
    return TaskChanged(
        stamp,
        work.id,
        action,
        work.state,
        *concerned,
        selector=work.selector if work.line else None,
        reserved_for=work.worker_id if work.reserved_until else None,
        waited_ms=work.waited_ms if is_first_run else None,
        ran_ms=work.ran_ms if action is TaskAction.ENDED and work.started_at else None,
        end_reason=work.end_reason,
        edits=entry.edits or None,
        abort_cause=None if action is TaskAction.ENDED else entry.cause,
        has_parent=True if work.parent_id else None,
    )
