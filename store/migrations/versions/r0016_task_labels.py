"""Indexes the labels of tasks, and the tasks whose title names another."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import index, keys

revision = "0016"
down_revision = "0015"
# An earlier gateway would write labelled tasks that no filter finds.
reshapes = True


def upgrade() -> None:
    op.create_table("task_labels", *keys("tenant", "key", "value", "task_id"), sqlite_with_rowid=False)
    if op.get_bind().dialect.name == "sqlite":
        parts = "json_extract(label.value, '$.key'), json_extract(label.value, '$.value')"
        labels = "json_each(tasks.labels) AS label"
    else:
        parts = "label.value ->> 'key', label.value ->> 'value'"
        labels = "json_array_elements(CAST(tasks.labels AS json)) AS label"
    copy = f"SELECT tasks.tenant, {parts}, tasks.id FROM tasks, {labels} WHERE tasks.labels <> '[]'"  # noqa: S608
    op.execute(sa.text(f"INSERT INTO task_labels {copy}"))
    index("tasks_naming_a_task", "tasks", "tenant", "id", where="search_text LIKE '_%tsk!_%' ESCAPE '!'")
