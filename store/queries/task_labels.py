"""Keeps the rows by which tasks are found from a label. A task without labels has none."""

from collections.abc import Iterable

import sqlalchemy as sa

from muster.model.labels import Label
from muster.model.work.records import Work
from muster.store.reader import TENANT
from muster.store.tables import task_labels, work
from muster.store.tables.expressions import has_one_of_keys
from muster.store.transaction import Transaction

_MOST_PRUNED = 2_500
"""After this many labels, a commit prunes no further task."""

_ADD = task_labels.insert()
_DROP = task_labels.delete().where(*(column == sa.bindparam(f"of_{column.name}") for column in task_labels.c))
_OF_TASKS = sa.select(work.c.id, work.c.labels).where(has_one_of_keys(work.c.id, TENANT, "keys"))


async def save(tx: Transaction, before: Work | None, task: Work) -> None:
    """Keeps the rows by which a task is found from a label."""
    had = before.labels if before else ()
    if had == task.labels:
        return
    await tx.keep_order_for(task.id)
    _drop(tx, task.id, set(had) - set(task.labels))
    for label in set(task.labels) - set(had):
        tx.defer(_ADD, {"tenant": tx.tenant, "key": label.key, "value": label.value, "task_id": task.id})


async def prune(tx: Transaction, task_ids: list[str]) -> list[str]:
    """Drops the labels of as many of the tasks as suit one commit, and returns those tasks' ids."""
    pruned, dropped = [], 0
    for task_id, labels in await tx.rows(_OF_TASKS, keys=task_ids):
        if dropped >= _MOST_PRUNED:
            break
        _drop(tx, task_id, labels)
        pruned.append(task_id)
        dropped += len(labels)
    return pruned


def _drop(tx: Transaction, task_id: str, labels: Iterable[Label]) -> None:
    for label in labels:
        row = {"of_key": label.key, "of_value": label.value, "of_task_id": task_id}
        tx.defer(_DROP, {TENANT.key: tx.tenant, **row})
