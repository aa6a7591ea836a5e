"""A restore keeps two things of the database that it replaces: revocations, and the ownership of machines.

Either database may be of any release, so this module names only the columns that all releases have.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from muster.model.records import record, replace
from muster.store.queries import ownership
from muster.store.queries.ownership import NOWHERE, Ownership
from muster.store.tables import duties, machines, tenants, tokens

_c = tokens.c
_TOKENS = sa.select(_c.tenant, _c.id, _c.principal, _c.scopes, _c.digest, _c.created_at, _c.revoked_at)
_REVOKE = tokens.update().where(_c.digest == sa.bindparam("of_digest"))
_ORIGINS = sa.select(tenants.c.tenant, tenants.c.origin)
_MACHINES = sa.select(sa.func.count()).where(machines.c.ended_at.is_(None))

_Rows = Sequence[Any]


@record
class Replaced:
    """The readable parts of the database that is replaced."""

    location: str | None = None
    tokens: _Rows | None = None
    short_lived_digests: frozenset[str] = frozenset()
    origins: frozenset[tuple[str, str]] = frozenset()
    owned: Ownership | None = None
    machines: int = 0


@record
class Restored:
    kept_as: Path | None
    """None if there was no database to replace."""
    revocations: int | None
    """How many tokens of the backup stay revoked. None if the replaced database could not tell."""
    lost_tokens: int
    """How many tokens were made since the backup."""
    is_in_place: bool
    """False if the backup's machines belong to another database."""
    abandoned_machines: int
    """How many machines the replaced database had, if it was another deployment's."""


def read_replaced(connection: sa.Connection, location: str | None) -> Replaced:
    """Each table is tried by itself, since a database is often replaced because part of it is damaged."""

    def rows(statement: sa.Select[Any]) -> _Rows | None:
        try:
            with connection.begin_nested():
                return connection.execute(statement).all()
        except sa.exc.DBAPIError:
            return None

    found, stored, count = rows(_TOKENS), rows(ownership.STORED), rows(_MACHINES)
    return Replaced(
        location,
        found,
        frozenset(row.digest for row in _short_lived_tokens(connection)) if found else frozenset(),
        frozenset((tenant, origin) for tenant, origin in rows(_ORIGINS) or ()),
        ownership.decode(stored[0][0]) if stored else None,
        count[0][0] if count else 0,
    )


def carry_over(restored: sa.Connection, location: str, replaced: Replaced, kept_as: Path | None) -> Restored:
    """`restored` holds the backup's rows, and will be at `location`."""
    now = datetime.now(UTC)
    shared = {tenant for tenant, origin in restored.execute(_ORIGINS) if (tenant, origin) in replaced.origins}
    revocations, lost = None, 0
    if replaced.tokens is not None:
        revocations, lost = _carry_revocations(restored, replaced, shared, now)

    stored = restored.scalar(ownership.STORED)
    backed_up = ownership.decode(stored) if stored else Ownership(NOWHERE)
    owned = _ownership(backed_up, replaced, location, is_related=bool(shared))
    restored.execute(duties.delete().where(ownership.IS_THE_ROW))
    restored.execute(duties.insert(), ownership.as_row(owned, now))
    is_same_deployment = shared and owned.suffix == (replaced.owned.suffix if replaced.owned else "")
    abandoned = 0 if is_same_deployment else replaced.machines
    return Restored(kept_as, revocations, lost, not owned.has_foreign_rows, abandoned)


def _carry_revocations(
    restored: sa.Connection, replaced: Replaced, shared_tenants: set[str], now: datetime
) -> tuple[int, int]:
    """Adopting a worker revokes its tokens, and a token ends with its maker, so those follow too."""
    theirs = {token.digest: token for token in replaced.tokens or ()}
    ours = {token.digest: token.revoked_at for token in restored.execute(_TOKENS)}
    ended = {
        digest: token.revoked_at
        for digest, token in theirs.items()
        if token.revoked_at and digest in ours and not ours[digest]
    }
    # A token of a lease, run or task is deleted when that ends, so a missing one has ended.
    for token in _short_lived_tokens(restored):
        if token.tenant in shared_tenants and token.digest not in theirs and not ours[token.digest]:
            ended[token.digest] = now
    if ended:
        restored.execute(_REVOKE, [{"of_digest": digest, "revoked_at": at} for digest, at in ended.items()])
    newer = [token for digest, token in theirs.items() if digest not in ours]
    # Newer tokens that were revoked are kept for the next restore, whose backup may have them unrevoked.
    if revoked := [token._asdict() for token in newer if token.revoked_at]:
        restored.execute(tokens.insert(), revoked)
    lost = sum(not token.revoked_at and token.digest not in replaced.short_lived_digests for token in newer)
    return len(ended), lost


def _short_lived_tokens(connection: sa.Connection) -> _Rows:
    """The tokens of leases, runs and tasks."""
    present = {column["name"] for column in sa.inspect(connection).get_columns(tokens.name)}
    ties = [column.is_not(None) for column in (_c.lease_id, _c.run_id, _c.task_id) if column.name in present]
    return connection.execute(sa.select(_c.tenant, _c.digest).where(sa.or_(sa.false(), *ties))).all()


def _ownership(backed_up: Ownership, replaced: Replaced, location: str, *, is_related: bool) -> Ownership:
    if not is_related:
        is_in_place = backed_up.location == replaced.location
        return replace(backed_up, location=location) if is_in_place else backed_up.copied_to(location)
    if replaced.owned and replaced.owned.location != replaced.location:
        return backed_up.copied_to(location)  # The replaced database was a copy that no gateway had served.
    owned = replaced.owned or Ownership(location)
    if backed_up.suffix_of_rows == owned.suffix:
        return Ownership(location, owned.suffix, owned.former_suffix)
    # A copy is refreshed from its original. It keeps its label, and so destroys the machines that it had.
    return backed_up.copied_to(location, owned.suffix)
