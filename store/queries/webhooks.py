"""Webhooks."""

import sqlalchemy as sa

from muster.model.metrics import WebhookCounts
from muster.model.webhooks import Webhook
from muster.store import tables
from muster.store.reader import TENANT, Condition, Reader, Records, tenant_has
from muster.store.sql.lookups import one_of
from muster.store.transaction import Transaction

WEBHOOKS = Records(tables.webhooks, Webhook)

_c = WEBHOOKS.c
# Spelt as in its partial index, or SQLite would not use that.
_NEEDS_ATTENTION: Condition = sa.literal_column("needs_attention")
_IS_ACTIVE = _c.paused == sa.false()

HAS_WEBHOOKS = tenant_has(tables.webhooks, _IS_ACTIVE)
HAS_CHANGED_WEBHOOKS = tenant_has(tables.webhooks, _NEEDS_ATTENTION)
CHANGED = WEBHOOKS.select.where(_NEEDS_ATTENTION)
ACTIVE = WEBHOOKS.select.where(_IS_ACTIVE)

_ALL = WEBHOOKS.select.order_by(_c.id)
_OF_OWNER = _ALL.where(_c.owner == sa.bindparam("owner"))
_REVISIONS = sa.select(_c.id, _c.revision).where(WEBHOOKS.in_tenant, _IS_ACTIVE)
_COUNTS = (
    sa.select(_c.tenant, sa.func.count(), sa.func.count(_c.failing_since))
    .where(one_of(_c.tenant, "tenants"))
    .group_by(_c.tenant)
)
_WAKE_FOR_TOKEN = tables.webhooks.update().where(
    WEBHOOKS.in_tenant, _c.token_id == sa.bindparam("of_token"), _IS_ACTIVE
)


async def listed(reader: Reader, owner: str | None) -> list[Webhook]:
    """With no `owner`, all of the tenant's."""
    return await (reader.find(WEBHOOKS, _OF_OWNER, owner=owner) if owner else reader.find(WEBHOOKS, _ALL))


async def active_revisions(reader: Reader) -> dict[str, str]:
    """The revision of each webhook that is not paused, by its name."""
    return {row[0]: row[1] for row in await reader.rows(_REVISIONS)}


async def counts(reader: Reader, tenants: tuple[str, ...]) -> dict[str, WebhookCounts]:
    found = {row[0]: WebhookCounts(*row[1:]) for row in await reader.rows(_COUNTS, tenants=list(tenants))}
    return dict.fromkeys(tenants, WebhookCounts()) | found


def wake_those_of_token(tx: Transaction, token_id: str) -> None:
    tx.defer(_WAKE_FOR_TOKEN, {TENANT.key: tx.tenant, "of_token": token_id, "needs_attention": True})
