"""Fetches set-wise what commands on runs will get one by one, so that their statements do not multiply."""

from collections.abc import Iterable

from muster.fleet.backlog.board import SIZE_KEY
from muster.model.inbox import PAGE_MESSAGES
from muster.model.tasks import Task
from muster.store.queries.claims import CLAIMS
from muster.store.queries.delegations import DELEGATIONS, MESSAGES, RUNS
from muster.store.queries.pools import LEASES
from muster.store.queries.tasks import BACKLOG_SIZES, QUEUES, TASKS
from muster.store.queries.workers import WORKERS
from muster.store.transaction import Transaction


async def load_runs(tx: Transaction, run_ids: Iterable[str]) -> None:
    runs = (await tx.get_many(RUNS, run_ids)).values()
    claims = (await tx.get_many(CLAIMS, [run.claim_id for run in runs])).values()
    await tx.get_many(WORKERS, [claim.worker_id for claim in claims])
    await tx.get_many(LEASES, [claim.lease_id for claim in claims if claim.lease_id])
    # One page, or each renewal of a run would read all that it has ever taken.
    await tx.get_many(MESSAGES, [each for run in runs for each in run.message_ids[:PAGE_MESSAGES]])
    await load_delegations(tx, [run.delegation_id for run in runs])


async def load_delegations(tx: Transaction, delegation_ids: Iterable[str]) -> None:
    delegations = list((await tx.get_many(DELEGATIONS, delegation_ids)).values())
    parents = await tx.get_many(DELEGATIONS, [each.parent_id for each in delegations if each.parent_id])
    delegations += parents.values()
    await tx.get_many(RUNS, [each.run_id for each in delegations if each.run_id])
    await tx.get_many(MESSAGES, [message_id for each in delegations for message_id in each.queue])
    await _load_queues(
        tx, (await tx.get_many(TASKS, [each.task_id for each in delegations if each.task_id])).values()
    )


async def load_tasks(tx: Transaction, task_ids: Iterable[str]) -> None:
    tasks = (await tx.get_many(TASKS, task_ids)).values()
    await _load_queues(tx, tasks)
    await load_delegations(tx, filter(None, (task.delegation_id or task.parent_id for task in tasks)))


async def _load_queues(tx: Transaction, tasks: Iterable[Task]) -> None:
    if await tx.get_many(QUEUES, [task.queue_id for task in tasks]):
        await tx.get(BACKLOG_SIZES, SIZE_KEY)
