"""Seeds queued tasks: a queue for each rack of workers, from rack 1 on."""

from datetime import UTC, datetime

import sqlalchemy as sa

from muster.model.budgets import Amounts, Grant
from muster.model.callers import DEFAULT_TENANT
from muster.model.content import json_content
from muster.model.ids import Prefix, new_id
from muster.model.labels import LabelMatch
from muster.model.selectors import Selector, anchors_of
from muster.model.work import events
from muster.model.work.queues import BacklogSize, TaskQueue
from muster.model.work.records import TASK_PREFIX, Work
from muster.model.work.requests import HORIZON
from muster.model.work.transitions import step
from muster.store import tables
from muster.store.queries.queues import BACKLOG_SIZES, QUEUES
from muster.store.queries.work import WORK

# Their arrivals lie before the log's first position, so they are ahead of any task that is submitted later.
_OWN_COLUMNS = {
    "tenant": f"'{DEFAULT_TENANT}'",
    "id": "'tsk_0_' || n || '_' || id",
    "message_id": "message_id || n",
    "accepted_message_id": "message_id || n",
    "queue": """'["' || message_id || n || '"]'""",
    "arrival": "-n",
    "turn": "-n",
}
_COLUMNS = {column.name: f'"{column.name}"' for column in tables.work.c}
_MULTIPLY = f"""
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :depth)
    INSERT INTO work ({", ".join(_COLUMNS.values())}) SELECT {", ".join((_COLUMNS | _OWN_COLUMNS).values())}
    FROM numbers CROSS JOIN work WHERE tenant = 'models'
"""


def _model(rack: int, submitter: str, now: datetime) -> Work:
    task = Work(
        f"{TASK_PREFIX}{rack}",
        submitter,
        created_at=now,
        changed_at=now,
        first_due_at=now,
        deadline=now + HORIZON,
        message_id=Prefix.MESSAGE.new_id(),
        body=json_content(rack),
        grant=Grant((), 0),
        budget=Amounts(),
        selector=Selector(labels=(LabelMatch("rack", (str(rack),)),)),
    )
    return step(task, events.Submit(), events.Context(now, 0, new_id, 0, None, {}, None, None))[0]


def insert_tasks(connection: sa.Connection, submitter: str, queues: int, depth: int) -> None:
    """Muster's own code makes one task of each queue, and SQL multiplies them."""
    now, tenant = datetime.now(UTC), {"tenant": DEFAULT_TENANT}
    models = [_model(rack, submitter, now) for rack in range(1, queues + 1)]
    for index in tables.work.indexes:
        index.drop(connection)
    connection.execute(WORK.table.insert(), [{"tenant": "models", **WORK.columns(task)} for task in models])
    connection.execute(sa.text(_MULTIPLY), {"depth": depth})
    connection.execute(tables.work.delete().where(WORK.c.tenant == "models"))
    for index in tables.work.indexes:
        index.create(connection)
    for task in models:
        anchors = anchors_of(task.selector.clauses[0])
        queue = TaskQueue(task.queue_id, task.selector, None, depth, now, anchors, 0, -depth)
        connection.execute(QUEUES.table.insert(), tenant | QUEUES.columns(queue))
        anchor = {"queue_id": queue.id, "anchor": anchors[0], "best_rank": 0, "best_turn": -depth}
        connection.execute(tables.queue_anchors.insert(), tenant | anchor)
    size = BacklogSize(queued=queues * depth, queues=queues)
    connection.execute(BACKLOG_SIZES.table.insert(), tenant | BACKLOG_SIZES.columns(size))
