"""Asks in one statement which kinds of background work any tenant has."""

from functools import lru_cache

import sqlalchemy as sa

from muster.store.reader import Condition, Statement, tenant_has
from muster.store.tables import machines, pools, tenants

HAS_POOL_WORK = sa.or_(
    tenant_has(machines, machines.c.work_at <= sa.bindparam("now")),
    tenant_has(pools, pools.c.due_at <= sa.bindparam("now")),
)


@lru_cache
def any_tenant(havings: tuple[Condition, ...]) -> Statement:
    """One row that says, for each `tenant_has` condition, whether any tenant meets it."""
    return sa.select(*(sa.select(tenants.c.tenant).where(having).exists() for having in havings))
