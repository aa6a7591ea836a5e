"""Drops what nothing has read since 0.1, and shuts earlier gateways out.

A gateway that was frozen, or had only just started, could not be detected. It must change nothing afterwards.
"""

from alembic import op

revision = "0012"
down_revision = "0011"
reshapes = True


def upgrade() -> None:
    op.drop_table("sweeps")
    # Each write of an earlier gateway begins by reading this column.
    op.execute("ALTER TABLE tenants RENAME COLUMN at TO written_at")
    _keep_the_duties_from_earlier_gateways()


def _keep_the_duties_from_earlier_gateways() -> None:
    """Earlier gateways name themselves with no prefix. One that is not the leader tries an insert too."""
    op.execute("UPDATE duties SET holder = 'gateway:' || holder WHERE name = 'background'")
    is_earlier = "NEW.name = 'background' AND NEW.holder NOT LIKE 'gateway:%'"
    message = "'a newer release of Muster has reshaped this database, so stop this gateway'"
    if op.get_bind().dialect.name == "sqlite":
        action = f"BEGIN SELECT RAISE(ABORT, {message}); END"
    else:
        # An earlier gateway takes this code for an outage, and so fails its readiness check.
        op.execute(
            "CREATE FUNCTION refuse_earlier_gateway() RETURNS trigger LANGUAGE plpgsql AS "
            f"$$ BEGIN RAISE object_not_in_prerequisite_state USING MESSAGE = {message}; END $$"
        )
        action = "EXECUTE FUNCTION refuse_earlier_gateway()"
    for event in ("insert", "update"):
        op.execute(
            f"CREATE TRIGGER no_{event}_by_earlier_gateway BEFORE {event} ON duties"
            f" FOR EACH ROW WHEN ({is_earlier}) {action}"
        )
