"""Ends the open children of work that ended unfinished, in short commits. Theirs then follow in turn."""

from muster.fleet.background.duties import Duty
from muster.fleet.delegations.conversation import conversing
from muster.fleet.delegations.loading import load_delegations, load_tasks
from muster.fleet.tasks import steering
from muster.model.delegations import Delegation, EndReason
from muster.store.queries import orphans
from muster.store.queries.delegations import DELEGATIONS
from muster.store.queries.due_rows import DueRows
from muster.store.queries.tasks import TASKS
from muster.store.transaction import Transaction

_PER_COMMIT = 100


async def sweep(duty: Duty) -> bool:
    tenants = await duty.store.tenants(orphans.HAS_ORPHANS)
    return await duty.sweep("Ending orphans", tenants, _end_some, _PER_COMMIT)


async def _end_some(due: DueRows, tx: Transaction) -> None:
    for parent_id in await due.peek(tx, orphans.PARENTS):
        last_id = await _end_next_children(due, tx, await tx.require(DELEGATIONS, parent_id))
        if last_id and due.is_full:
            after: str | None = last_id
        elif await orphans.any_left(tx, parent_id):
            after = ""  # A child was set aside.
        else:
            after = None
            due.take_from([parent_id])
        async with conversing(tx, parent_id) as conversation:
            conversation.end_orphans_after(after)
        if due.is_full:
            return


async def _end_next_children(due: DueRows, tx: Transaction, parent: Delegation) -> str | None:
    """Gives the id of the last. Those of delegations sort before those of tasks."""
    place = {"parent_id": parent.id, "after": parent.orphans_after}
    delegation_ids = await due.take(tx, orphans.DELEGATIONS_TO_STOP, **place)
    task_ids = await due.take(tx, orphans.TASKS_TO_CANCEL, **place)
    await load_delegations(tx, delegation_ids)
    await load_tasks(tx, task_ids)
    for delegation_id in delegation_ids:
        async with conversing(tx, delegation_id) as conversation:
            await conversation.stop(EndReason.PARENT_ENDED)
    for task_id in task_ids:
        await steering.stop(tx, await tx.require(TASKS, task_id), EndReason.PARENT_ENDED)
    return max([*delegation_ids, *task_ids], default=None)
