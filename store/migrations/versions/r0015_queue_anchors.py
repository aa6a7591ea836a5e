"""Files each queue under the anchors of its least crowded clause, with the bound of its best task."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import drop_columns, index, keys, optional, required

revision = "0015"
down_revision = "0014"
reshapes = True

_BATCH = 500
_NO_OFFER = 2**62

_BEST = (
    "SELECT {} FROM work WHERE work.tenant = task_queues.tenant AND queue_id = task_queues.id"
    " AND state = 'QUEUED' AND line = task_queues.id"
    " ORDER BY rank, turn LIMIT 1"
)
_NEXT_QUEUES = sa.text(
    f"SELECT tenant, id, selector, ({_BEST.format('rank')}), ({_BEST.format('turn')}) FROM task_queues"  # noqa: S608
    f" WHERE (tenant, id) > (:tenant, :queue_id) ORDER BY tenant, id LIMIT {_BATCH}"
)
_UPDATE_QUEUE = sa.text(
    "UPDATE task_queues SET anchors = :anchors, best_rank = :best_rank, best_turn = :best_turn"
    " WHERE tenant = :tenant AND id = :queue_id"
)
_INSERT_ANCHOR = sa.text(
    "INSERT INTO queue_anchors (queue_id, tenant, anchor, best_rank, best_turn)"
    " VALUES (:queue_id, :tenant, :anchor, :best_rank, :best_turn)"
)


def upgrade() -> None:
    op.drop_index("queues_by_anchor", "task_queues")
    drop_columns("task_queues", "anchor")
    op.create_table(
        "queue_anchors",
        *keys("queue_id", "tenant", "anchor"),
        *required(sa.BigInteger, "best_rank", "best_turn"),
    )
    added = [*optional(sa.Text, "anchors"), *optional(sa.BigInteger, "best_rank", "best_turn")]
    for column in added:
        op.add_column("task_queues", column)

    last = {"tenant": "", "queue_id": ""}
    while queues := op.get_bind().execute(_NEXT_QUEUES, last).all():
        _file(queues)
        last = {"tenant": queues[-1][0], "queue_id": queues[-1][1]}

    with op.batch_alter_table("task_queues") as task_queues:
        for column in added:
            task_queues.alter_column(column.name, nullable=False)
    index("queues_by_work", "task_queues", "tenant", "has_work")
    index(
        "queues_by_anchor",
        "queue_anchors",
        "anchor",
        "tenant",
        "best_rank",
        "best_turn",
        where="anchor <> ''",
    )


def _file(queues: Sequence[Sequence[Any]]) -> None:
    """Ids are digests, so a batch is a fair sample of which traits a tenant's selectors share."""
    clauses = [_clauses(orjson.loads(queue[2])) for queue in queues]
    uses = Counter(trait for each in clauses for clause in each for trait in clause)

    def crowding(clause: list[str]) -> tuple[int, int]:
        counts = [uses[trait] for trait in clause]
        return min(counts, default=-1), max(counts, default=-1)

    updates, inserts = [], []
    for (tenant, queue_id, _, rank, turn), choices in zip(queues, clauses, strict=True):
        anchors = sorted(
            {hashlib.sha256(each.encode()).hexdigest()[:16] for each in min(choices, key=crowding)}
        )
        bound = {"best_rank": _NO_OFFER if rank is None else rank, "best_turn": turn or 0}
        row = {"tenant": tenant, "queue_id": queue_id, **bound}
        updates.append(row | {"anchors": orjson.dumps(anchors).decode()})
        inserts += [row | {"anchor": anchor} for anchor in anchors]
    op.get_bind().execute(_UPDATE_QUEUE, updates)
    if inserts:
        op.get_bind().execute(_INSERT_ANCHOR, inserts)


def _clauses(selector: dict[str, Any]) -> list[list[str]]:
    labels = selector["labels"] or ()
    choices = [
        ("id:", selector["ids"]),
        *((f"label:{match['key']}=", match["values"]) for match in labels),
        *(("capability:", [ref]) for ref in selector["capabilities"] or ()),
        ("owner:", selector["owners"]),
        *(("key:", [match["key"]]) for match in labels if match["values"] is None),
        ("kind:", selector["kinds"]),
    ]
    return [[prefix + each for each in values] for prefix, values in choices if values is not None] or [["*"]]
