"""Removes what has ended, once nothing that is retained can lead to it."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from muster.model.idempotency import KEY_LIFE
from muster.model.records import record
from muster.model.work.records import TASK_PREFIX
from muster.model.work.states import EndReason, WorkState
from muster.store import log
from muster.store.queries.pools import WORKSPACES
from muster.store.queries.queues import QUEUES, remove_anchors
from muster.store.queries.tokens import IS_LASTING, REVOKED_AT
from muster.store.queries.work import prune_labels
from muster.store.reader import TENANT, Condition, Reader, Statement
from muster.store.sql.column_types import Instant
from muster.store.sql.lookups import has_one_of_keys, hidden_count, index_range, named, one_of, unindexed
from muster.store.tables import (
    changes,
    claims,
    leases,
    machines,
    messages,
    runs,
    schedules,
    steps,
    task_queues,
    tenants,
    tokens,
    updates,
    used_keys,
    webhooks,
    work,
    workspaces,
)
from muster.store.transaction import Transaction

ROWS_PER_COMMIT = 500
"""The most rows that one commit deletes from each table."""
PAGE_ROWS = 2_000
"""How many old rows one search examines, and any more that are of the same instant as the last."""
_FEW_ROWS = 100
_AFTER = sa.bindparam("after", type_=Instant)
_NOW = sa.bindparam("now", type_=Instant)
_KEPT_FROM = sa.bindparam("kept_from", type_=Instant)
_KEYS_START = sa.bindparam("keys_start", type_=Instant)
_children = work.alias("children")
_parents = work.alias("parents")
_made = tokens.alias("made")


def _unless(holder: sa.ColumnElement[Any], held: sa.Column[Any], *more: Condition) -> Condition:
    """One lookup for each row. Given NOT EXISTS, PostgreSQL may first hash all the holders of all tenants.

    `holder` follows the tenant in an index. Only a unique one may have `more` conditions.
    """
    index, tenant = (holder.table.c.tenant, holder), held.table.c.tenant
    is_indexed = holder.is_not(None) if holder.nullable else None
    holds = sa.and_(sa.true(), *more).label("holds")
    first = index_range(index, (tenant, held), sa.literal_column("1"), partial=is_indexed, also=(holds,)).c
    return sa.select(first.tenant).where(first.holds).scalar_subquery().is_(None)


def _unless_its_parent_may_run() -> Condition:
    """A parent's next run asks for its child by the same key, however late it comes, as after a retry."""
    c = _parents.c
    can_come_back = (c.id > TASK_PREFIX) | named(c.stop_reason, [EndReason.PARENT_ENDED])
    may_run = c.ended_at.is_(None) | (
        can_come_back & (c.ended_at >= _KEPT_FROM) & ~named(c.state, [WorkState.COMPLETED])
    )
    return _unless(work.c.id, used_keys.c.kept_by, ~_unless(_parents.c.id, work.c.parent_id, may_run))


@record
class _Rule:
    """A row may go once it is old, if nothing keeps it."""

    is_old: Condition
    is_unkept: tuple[Condition, ...] = ()
    age: sa.Column[datetime] | None = None
    """The indexed column to page by, where open work may keep any number of old rows."""

    @property
    def is_prunable(self) -> Condition:
        # The search must start from the old rows, and not from all that might keep them.
        return self.is_old & unindexed(self.is_unkept) if self.is_unkept else self.is_old


def _rules(log_starts: sa.ColumnElement[datetime]) -> list[tuple[sa.Table, _Rule]]:
    """Tables are in the order of deletion: a row goes before the rows that it refers to."""

    def is_old(instant: sa.Column[datetime]) -> Condition:
        # Both bounds, since a log that began while the clock was ahead starts later than its own changes.
        return (instant <= log_starts) & (instant < _KEPT_FROM)

    def once_ended(table: sa.Table, *is_unkept: Condition) -> _Rule:
        is_unkept = (_unless(used_keys.c.kept_by, table.c.id), *is_unkept)
        return _Rule(is_old(table.c.ended_at), is_unkept, table.c.ended_at)

    rules = {
        used_keys: _Rule(
            used_keys.c.used_at < _KEYS_START,
            (
                *(
                    _unless(each.c.id, used_keys.c.kept_by, each.c.ended_at.is_(None))
                    for each in (leases, claims, work)
                ),
                _unless_its_parent_may_run(),
            ),
            used_keys.c.used_at,
        ),
        updates: _Rule(is_old(updates.c.at)),
        work: once_ended(
            work,
            work.c.wake_at.is_(None),
            # A run may end after its task, and holds the key that began it.
            (work.c.changed_at <= log_starts) & (work.c.changed_at < _KEYS_START),
            _unless(_children.c.parent_id, work.c.id),
        ),
        task_queues: _Rule(
            (task_queues.c.has_work == sa.false()) & (task_queues.c.used_at < _KEPT_FROM),
            (_unless(work.c.queue_id, task_queues.c.id),),
        ),
        # The zero is spelt out, not bound, so that a prepared statement may use the partial index.
        workspaces: _Rule(
            (workspaces.c.open_work == sa.literal_column("0")) & (workspaces.c.used_at < _KEPT_FROM)
        ),
        claims: once_ended(claims, _unless(runs.c.id, claims.c.run_id)),
        leases: once_ended(leases, _unless(claims.c.id, leases.c.claim_id)),
        machines: _Rule(is_old(machines.c.ended_at), (_unless(leases.c.machine_id, machines.c.id),)),
        # Tokens made directly on the database stay, since one of them shows that the database is not new.
        tokens: _Rule(
            IS_LASTING
            & tokens.c.created_by.is_not(None)
            & ((tokens.c.expires_at < _KEPT_FROM) | (REVOKED_AT < _KEPT_FROM)),
            (
                _unless(_made.c.maker_id, tokens.c.id),
                _unless(schedules.c.token_id, tokens.c.id),
                _unless(webhooks.c.token_id, tokens.c.id),
            ),
        ),
    }
    # There may be a task token for each view of a page, and no list shows them, so none is retained.
    expired_task_tokens = _Rule(tokens.c.task_id.is_not(None) & (tokens.c.expires_at < _NOW))
    return [(tokens, expired_task_tokens), *rules.items()]


def _tenants_to_prune() -> Statement:
    oldest = sa.select(changes.c.at).where(changes.c.tenant == tenants.c.tenant).order_by(changes.c.position)
    logs = sa.select(
        tenants.c.tenant,
        oldest.limit(1).scalar_subquery().label("oldest_at"),
        oldest.limit(1).offset(1).scalar_subquery().label("next_at"),
    ).subquery()

    def may_have_rows(table: sa.Table, rule: _Rule) -> Condition:
        in_tenant = table.c.tenant == logs.c.tenant
        has_rows = sa.exists().where(in_tenant, rule.is_prunable)
        if rule.age is None:
            return has_rows
        # Many old rows are left to be examined a page at a time.
        old = sa.select(rule.age).where(in_tenant, rule.is_old).order_by(rule.age)
        has_many = old.limit(1).offset(hidden_count(_FEW_ROWS)).scalar_subquery().is_not(None)
        return sa.case((has_many, sa.true()), else_=has_rows)

    conditions = (may_have_rows(table, rule) for table, rule in _rules(logs.c.oldest_at))
    return sa.select(logs.c.tenant).where(sa.or_(logs.c.next_at < _KEPT_FROM, *conditions))


_TENANTS_TO_PRUNE = _tenants_to_prune()
_PARTS = {
    part: sa.select(part.c.id)
    .where(part.c.tenant == TENANT, one_of(part.c.work_id, "work"))
    .limit(sa.bindparam("limit"))
    for part in (steps, messages, runs)
}

Cutoffs = Mapping[str, datetime]


@record
class Page:
    """The old rows of a table from one instant up to another, which is included."""

    after: datetime
    until: datetime
    is_last: bool


class Prunable:
    """One table. Its rows are searched for outside any commit, which only checks and deletes those found."""

    def __init__(self, table: sa.Table, rule: _Rule) -> None:
        self._table = table
        self.is_paged = rule.age is not None
        in_tenant, ids = table.c.tenant == TENANT, sa.select(table.c.id)
        self._find = ids.where(in_tenant, rule.is_prunable).limit(sa.bindparam("limit"))
        self._check = ids.where(
            has_one_of_keys(table.c.id, TENANT, "ids"), unindexed([rule.is_old, *rule.is_unkept])
        )
        if rule.age is not None:
            old = sa.select(rule.age).where(in_tenant, rule.is_old, rule.age > _AFTER)
            (ages,) = old.order_by(rule.age).limit(hidden_count(PAGE_ROWS)).subquery().c
            self._page = sa.select(sa.func.max(ages), sa.func.count())
            # A page holds only old rows. Given a second upper bound, a planner may scan up to the wrong one.
            in_page = (rule.age > _AFTER) & (rule.age <= sa.bindparam("until", type_=Instant))
            self._find = (
                ids.where(in_tenant, in_page, unindexed(rule.is_unkept))
                .order_by(rule.age)
                .limit(sa.bindparam("limit"))
            )

    async def page(self, reader: Reader, cutoffs: Cutoffs, after: datetime) -> Page | None:
        ((until, count),) = await reader.rows(self._page, after=after, **cutoffs)
        return Page(after, until, count < PAGE_ROWS) if count else None

    async def find(self, reader: Reader, cutoffs: Cutoffs, page: Page | None) -> tuple[list[str], bool]:
        """A commit's worth of rows, and whether there may be more. A table that `is_paged` needs a `page`."""
        bounds = {"after": page.after, "until": page.until} if page else {}
        ids = await _ids(reader, self._find, **cutoffs, **bounds)
        return ids, len(ids) == ROWS_PER_COMMIT

    async def delete(self, ids: list[str], retention: timedelta, tx: Transaction) -> int | None:
        """Deletes and counts the rows that are still prunable. None if the commit filled up: call again."""
        ids = await _ids(tx, self._check, ids=ids, **await cutoffs_at(tx, tx.now, retention))
        if self._table is work and ids:
            for part, of_work in _PARTS.items():
                parts = await _ids(tx, of_work, work=ids)
                await _delete(tx, part, parts)
                if len(parts) == ROWS_PER_COMMIT:
                    return None
            if len(some := await prune_labels(tx, ids)) < len(ids):
                await _delete(tx, work, some)
                return None
        if self._table is task_queues:
            await remove_anchors(tx, ids)
            tx.know_absent(QUEUES, ids)
        if self._table is workspaces:
            tx.know_absent(WORKSPACES, ids)
        await _delete(tx, self._table, ids)
        return len(ids)


TABLES = [Prunable(table, rule) for table, rule in _rules(sa.bindparam("log_starts", type_=Instant))]


async def tenants_to_prune(everywhere: Reader, now: datetime, retention: timedelta) -> list[str]:
    return [tenant for (tenant,) in await everywhere.rows(_TENANTS_TO_PRUNE, **_by_the_clock(now, retention))]


async def cutoffs_at(reader: Reader, now: datetime, retention: timedelta) -> Cutoffs:
    return {"log_starts": (await log.oldest_stamp(reader)).at, **_by_the_clock(now, retention)}


def _by_the_clock(now: datetime, retention: timedelta) -> Cutoffs:
    return {"now": now, "kept_from": now - retention, "keys_start": now - KEY_LIFE}


async def _ids(reader: Reader, statement: Statement, **parameters: object) -> list[str]:
    return [row_id for (row_id,) in await reader.rows(statement, limit=ROWS_PER_COMMIT, **parameters)]


async def _delete(tx: Transaction, table: sa.Table, ids: list[str]) -> None:
    """By key, so that no plan repeats the search for each row."""
    if ids:
        await tx.delete(table.delete().where(table.c.tenant == TENANT, one_of(table.c.id, "ids")), ids=ids)
