"""Seeds queued tasks: a queue for each rack of workers, from rack 1 on."""

from datetime import UTC, datetime

import sqlalchemy as sa

from muster.model import task_lives
from muster.model.budgets import Amounts, Grant
from muster.model.callers import DEFAULT_TENANT
from muster.model.content import json_content
from muster.model.labels import LabelMatch
from muster.model.selectors import Selector, anchors_of
from muster.model.task_requests import HORIZON
from muster.model.tasks import BacklogSize, Retry, Task, TaskQueue
from muster.store import tables
from muster.store.queries.tasks import BACKLOG_SIZES, QUEUES, TASKS

# Their arrivals lie before the log's first position, so they are ahead of any task that is submitted later.
_OWN_COLUMNS = {
    "tenant": f"'{DEFAULT_TENANT}'",
    "id": "'tsk_0_' || n || '_' || id",
    "arrival": "-n",
    "turn": "-n",
}
_COLUMNS = {column.name: f'"{column.name}"' for column in tables.tasks.c}
_MULTIPLY = f"""
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :depth)
    INSERT INTO tasks ({", ".join(_COLUMNS.values())}) SELECT {", ".join((_COLUMNS | _OWN_COLUMNS).values())}
    FROM numbers CROSS JOIN tasks WHERE tenant = 'models'
"""


def _model(rack: int, submitter: str, now: datetime) -> Task:
    task = Task(
        id=str(rack),
        submitter=submitter,
        title=None,
        labels=(),
        body=json_content(rack),
        selector=Selector(labels=(LabelMatch("rack", (str(rack),)),)),
        pool_name=None,
        priority=0,
        not_before=None,
        deadline=now + HORIZON,
        timeout_seconds=None,
        retry=Retry(),
        escalations=(),
        parent_id=None,
        depth=0,
        grant=Grant((), 0),
        budget=Amounts(),
        created_at=now,
        changed_at=now,
        first_due_at=now,
    )
    return task_lives.queued(task, task_lives.Moment(now, 0), now)


def insert_tasks(connection: sa.Connection, submitter: str, queues: int, depth: int) -> None:
    """Muster's own code makes one task of each queue, and SQL multiplies them."""
    now, tenant = datetime.now(UTC), {"tenant": DEFAULT_TENANT}
    models = [_model(rack, submitter, now) for rack in range(1, queues + 1)]
    for index in tables.tasks.indexes:
        index.drop(connection)
    connection.execute(TASKS.table.insert(), [{"tenant": "models", **TASKS.columns(task)} for task in models])
    connection.execute(sa.text(_MULTIPLY), {"depth": depth})
    connection.execute(tables.tasks.delete().where(TASKS.c.tenant == "models"))
    for index in tables.tasks.indexes:
        index.create(connection)
    for task in models:
        anchors = anchors_of(task.selector.clauses[0])
        queue = TaskQueue(task.queue_id, task.selector, None, depth, now, anchors, 0, -depth)
        connection.execute(QUEUES.table.insert(), tenant | QUEUES.columns(queue))
        anchor = {"queue_id": queue.id, "anchor": anchors[0], "best_rank": 0, "best_turn": -depth}
        connection.execute(tables.queue_anchors.insert(), tenant | anchor)
    size = BacklogSize(queued=queues * depth, queues=queues)
    connection.execute(BACKLOG_SIZES.table.insert(), tenant | BACKLOG_SIZES.columns(size))
