"""Lists and streams can tell children from the tasks that have no parent."""

from alembic import op

from muster.store.migrations.spelling import index

revision = "0022"
down_revision = "0021"
reshapes = True

# A payload is a JSON object with at least one field, so the new field goes in after its opening brace.
_MARK_CHANGES_OF_CHILDREN = """
    UPDATE changes SET payload = '{"has_parent": true,' || substr(payload, 2)
    WHERE topic = 'TASK' AND (tenant, entity_id) IN (SELECT tenant, id FROM work WHERE parent_id IS NOT NULL)
"""


def upgrade() -> None:
    index("work_without_a_parent", "work", "tenant", "id", where="parent_id IS NULL")
    op.execute(_MARK_CHANGES_OF_CHILDREN)
