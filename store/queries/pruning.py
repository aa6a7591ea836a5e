"""Removes what has ended, once nothing that is retained can lead to it."""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from muster.model.keys import KEY_LIFE
from muster.store import log
from muster.store.queries.tasks import QUEUES
from muster.store.queries.tokens import REVOKED_AT
from muster.store.reader import TENANT, Condition, Reader, Statement
from muster.store.tables import (
    changes,
    claims,
    delegations,
    leases,
    machines,
    messages,
    runs,
    task_queues,
    tasks,
    tenants,
    tokens,
    updates,
    used_keys,
)
from muster.store.tables.columns import Instant
from muster.store.tables.expressions import one_of
from muster.store.transaction import Transaction

_PER_COMMIT = 500
"""The most rows that one commit deletes from each table."""
_KEPT_FROM = sa.bindparam("kept_from", type_=Instant)
_children = delegations.alias("children")
_parents = delegations.alias("parents")
_made = tokens.alias("made")


def _unless(holder: sa.ColumnElement[Any], held: sa.Column[Any], *more: Condition) -> Condition:
    return ~sa.exists().where(holder.table.c.tenant == held.table.c.tenant, holder == held, *more)


def _unless_of_an_open_parent(children: sa.Table) -> Condition:
    """A parent's next run asks for its child by the same key, however long the child took."""
    return _unless(
        children.c.id,
        used_keys.c.kept_by,
        _parents.c.tenant == children.c.tenant,
        _parents.c.id == children.c.parent_id,
        _parents.c.ended_at.is_(None),
    )


def _prunable(log_starts: sa.ColumnElement[datetime]) -> dict[sa.Table, Condition]:
    """The rows of each table that may go. In order: whatever refers to a row goes before it."""

    def is_old(instant: sa.Column[datetime]) -> Condition:
        # A log that began while the clock was ahead starts later than all that it tells of.
        return (instant <= log_starts) & (instant < _KEPT_FROM)

    return {
        used_keys: sa.and_(
            used_keys.c.used_at < sa.bindparam("keys_start"),
            *(
                _unless(each.c.id, used_keys.c.kept_by, each.c.ended_at.is_(None))
                for each in (leases, claims, delegations, tasks)
            ),
            *(_unless_of_an_open_parent(each) for each in (delegations, tasks)),
        ),
        updates: is_old(updates.c.at),
        tasks: sa.and_(
            is_old(tasks.c.ended_at), tasks.c.wake_at.is_(None), _unless(used_keys.c.kept_by, tasks.c.id)
        ),
        task_queues: sa.and_(
            task_queues.c.has_work == sa.false(),
            task_queues.c.used_at < _KEPT_FROM,
            _unless(tasks.c.queue_id, task_queues.c.id),
        ),
        delegations: sa.and_(
            is_old(delegations.c.ended_at),
            _unless(used_keys.c.kept_by, delegations.c.id),
            _unless(_children.c.parent_id, delegations.c.id),
            _unless(tasks.c.parent_id, delegations.c.id),
            _unless(tasks.c.id, delegations.c.task_id),
        ),
        claims: sa.and_(
            is_old(claims.c.ended_at),
            _unless(used_keys.c.kept_by, claims.c.id),
            _unless(runs.c.id, claims.c.run_id),
        ),
        leases: sa.and_(
            is_old(leases.c.ended_at),
            _unless(used_keys.c.kept_by, leases.c.id),
            _unless(claims.c.id, leases.c.claim_id),
        ),
        machines: is_old(machines.c.ended_at) & _unless(leases.c.machine_id, machines.c.id),
        # Those made on the database stay, since one of them shows that the database is not new.
        tokens: sa.and_(
            tokens.c.created_by.is_not(None),
            (tokens.c.expires_at < _KEPT_FROM) | (REVOKED_AT < _KEPT_FROM),
            _unless(_made.c.maker_id, tokens.c.id),
        ),
    }


def _some_ids(table: sa.Table, condition: Condition) -> Statement:
    return sa.select(table.c.id).where(table.c.tenant == TENANT, condition).limit(sa.bindparam("limit"))


def _tenants_to_prune() -> Statement:
    oldest = sa.select(changes.c.at).where(changes.c.tenant == tenants.c.tenant).order_by(changes.c.position)
    logs = sa.select(
        tenants.c.tenant,
        oldest.limit(1).scalar_subquery().label("anchor_at"),
        oldest.limit(1).offset(1).scalar_subquery().label("next_at"),
    ).subquery()
    has_rows = (
        sa.exists().where(table.c.tenant == logs.c.tenant, condition)
        for table, condition in _prunable(logs.c.anchor_at).items()
    )
    return sa.select(logs.c.tenant).where(sa.or_(logs.c.next_at < _KEPT_FROM, *has_rows))


_PRUNABLE = {
    table: _some_ids(table, condition)
    for table, condition in _prunable(sa.bindparam("log_starts", type_=Instant)).items()
}
_PARTS = {part: _some_ids(part, one_of(part.c.delegation_id, "delegations")) for part in (messages, runs)}
_TENANTS_TO_PRUNE = _tenants_to_prune()


async def tenants_to_prune(everywhere: Reader, now: datetime, retention: timedelta) -> list[str]:
    rows = await everywhere.rows(_TENANTS_TO_PRUNE, kept_from=now - retention, keys_start=now - KEY_LIFE)
    return [tenant for (tenant,) in rows]


async def prune_ended(tx: Transaction, retention: timedelta) -> bool:
    """Does a commit's worth, and says whether there may be more."""
    log_starts = (await log.anchor(tx)).at
    instants = {"log_starts": log_starts, "kept_from": tx.now - retention, "keys_start": tx.now - KEY_LIFE}
    for table, prunable in _PRUNABLE.items():
        ids = await _ids(tx, prunable, **instants)
        if table is delegations and ids:
            for part, of_delegations in _PARTS.items():
                if await _delete(tx, part, await _ids(tx, of_delegations, delegations=ids)):
                    return True
        if table is task_queues:
            tx.know_absent(QUEUES, ids)
        if await _delete(tx, table, ids):
            return True
    return False


async def _ids(tx: Transaction, statement: Statement, **parameters: object) -> list[str]:
    return [row_id for (row_id,) in await tx.rows(statement, limit=_PER_COMMIT, **parameters)]


async def _delete(tx: Transaction, table: sa.Table, ids: list[str]) -> bool:
    """By key, so that no plan repeats the search for each row. Says whether that filled the commit."""
    if ids:
        await tx.delete(table.delete().where(table.c.tenant == TENANT, one_of(table.c.id, "ids")), ids=ids)
    return len(ids) == _PER_COMMIT
