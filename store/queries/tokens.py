"""Muster's own tokens."""

from datetime import datetime

import sqlalchemy as sa

from muster.model.callers import Token
from muster.store import tables
from muster.store.reader import TENANT, Condition, Reader, Records
from muster.store.sql.lookups import has_one_of_keys, one_of
from muster.store.transaction import Transaction

TOKENS = Records(tables.tokens, Token)

_c = TOKENS.c
_LONGEST_CHAIN_OF_MAKERS = 2
"""A run's or task's token is made by a worker's, and that by its owner's, which ends with no other."""


def _revoked_at(token: sa.FromClause, makers: int) -> sa.ColumnElement[datetime]:
    if not makers:
        return token.c.revoked_at
    maker = tables.tokens.alias(f"maker_{makers}")
    of_maker = sa.select(_revoked_at(maker, makers - 1)).where(
        maker.c.tenant == token.c.tenant, maker.c.id == token.c.maker_id
    )
    return sa.func.coalesce(token.c.revoked_at, of_maker.correlate(token).scalar_subquery())


REVOKED_AT = _revoked_at(tables.tokens, _LONGEST_CHAIN_OF_MAKERS)
"""A token ends with its maker. That is worked out when read, so that revoking one is one write."""

_SELECT = sa.select(
    *(REVOKED_AT if each is _c.revoked_at else each for each in TOKENS.select_everywhere.selected_columns)
)
_BY_DIGESTS = _SELECT.where(one_of(_c.digest, "digests"))
_BY_IDS = _SELECT.where(has_one_of_keys(_c.id, TENANT, "ids"))
IS_LASTING = _c.lease_id.is_(None) & _c.run_id.is_(None) & _c.task_id.is_(None)
"""The tokens that people manage. The tokens of leases, runs and tasks are many, and soon gone."""
_IS_UNREVOKED = (TOKENS.in_tenant, _c.revoked_at.is_(None), IS_LASTING)
_REVOKE_FOR_WORKER = tables.tokens.update().where(*_IS_UNREVOKED, _c.worker_id == sa.bindparam("of_worker"))


def drop_for_lease(tx: Transaction, lease_id: str) -> None:
    tx.remove_children(TOKENS, "lease_id", lease_id)


def drop_for_run(tx: Transaction, run_id: str) -> None:
    tx.remove_children(TOKENS, "run_id", run_id)


def revoke_for_worker(tx: Transaction, worker_id: str) -> None:
    tx.defer(_REVOKE_FOR_WORKER, {TENANT.key: tx.tenant, "of_worker": worker_id, "revoked_at": tx.now})


async def by_digests(reader: Reader, digests: list[str]) -> dict[str, Token]:
    return {token.digest: token for token in await reader.find(TOKENS, _BY_DIGESTS, digests=digests)}


async def by_ids(reader: Reader, ids: list[str]) -> dict[str, Token | None]:
    found = await reader.find(TOKENS, _BY_IDS, ids=ids)
    return dict.fromkeys(ids) | {token.id: token for token in found}


async def everywhere(reader: Reader) -> list[Token]:
    return await reader.find(TOKENS, _SELECT.where(IS_LASTING).order_by(_c.tenant, _c.id))


async def any_issued(reader: Reader) -> bool:
    return bool(await reader.rows(sa.select(_c.id).limit(1)))


async def count_active(tx: Transaction, worker_id: str | None) -> int:
    """Counts that worker's tokens or, with None, the tokens that are tied to no worker."""
    is_current = _c.expires_at.is_(None) | (_c.expires_at > tx.now)
    return await tx.count(
        TOKENS, [*_IS_UNREVOKED, _c.worker_id == worker_id, is_current, REVOKED_AT.is_(None)]
    )


async def count_for_task(tx: Transaction, task_id: str) -> int:
    """Counts a task's active tokens."""
    return await tx.count(TOKENS, [_c.task_id == task_id, _c.expires_at > tx.now, REVOKED_AT.is_(None)])


async def page(reader: Reader, owner: str | None, after: str, limit: int) -> list[Token]:
    listed = _SELECT.where(TOKENS.in_tenant, _is_listed(owner), _c.id > after)
    return await reader.find(TOKENS, listed.order_by(_c.id).limit(limit))


async def count(reader: Reader, owner: str | None) -> int:
    return await reader.count(TOKENS, [_is_listed(owner)])


def _is_listed(owner: str | None) -> Condition:
    """An owner's worker tokens or, with None, all that are lasting."""
    return IS_LASTING if owner is None else IS_LASTING & _c.worker_id.is_not(None) & (_c.principal == owner)
