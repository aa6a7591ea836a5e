"""A filter on workers, as SQL."""

from functools import lru_cache

import sqlalchemy as sa

from muster.model.eligibility import RefusalReason, WorkerStatus
from muster.model.ids import index_key
from muster.model.labels import LabelMatch
from muster.model.records import Name, replace
from muster.model.worker_requests import WorkerFilter
from muster.store import tables
from muster.store.reader import TENANT, Condition, Statement
from muster.store.sql.functions import IndexOf
from muster.store.sql.lookups import among, named, unindexed

# A join lets PostgreSQL start from the rarest capability or label, but planning many takes it minutes.
_JOINED_CAPABILITIES = 4
_JOINED_LABELS = 2

_c = tables.workers.c
_capability = tables.worker_capabilities.c
_label = tables.worker_labels.c


@lru_cache(maxsize=256)
def matching(
    wanted: WorkerFilter, joined_labels: int = _JOINED_LABELS, of_capability: tuple[Condition, ...] = ()
) -> tuple[Condition, ...]:
    """`of_capability` are further conditions on the rows of `worker_capabilities` that are joined."""
    is_listed = _c.archived_at.is_not(None) if wanted.archived else _c.archived_at.is_(None)
    return is_listed, *_conditions(wanted, joined_labels, of_capability)


@lru_cache(maxsize=256)
def from_its_traits(wanted: WorkerFilter) -> tuple[Condition, ...] | None:
    """Like `matching`, for reading every match. Starts from the index of a capability or label.

    Left to itself, SQLite would try each of the tenant's workers. None where there is no such start.
    """
    if wanted.ids is not None or not (wanted.capabilities or wanted.labels):
        return None
    if wanted.capabilities:
        ref, *others = wanted.capabilities
        start = sa.select(_capability.worker_id).where(
            _capability.tenant == TENANT, _capability.ref == index_key(ref)
        )
        rest = replace(wanted, capabilities=tuple(others))
    else:
        label, *other_labels = wanted.labels or ()
        start = sa.select(_label.worker_id).where(_label.tenant == TENANT, is_label(label))
        rest = replace(wanted, labels=tuple(other_labels))
    return _c.id.in_(start), unindexed(matching(rest))


def bidding(wanted: WorkerFilter) -> list[Condition]:
    """An archived worker cannot bid. Saying so again would offer the planner worse indexes."""
    return [_c.refusal.is_(None), *(matching(wanted) if wanted.archived else _conditions(wanted))]


def is_label(match: LabelMatch) -> Condition:
    """A condition on a row of `worker_labels`."""
    if match.values is None:
        return _label.key == match.key
    is_one = len(match.values) == 1
    has_value = _label.value == match.values[0] if is_one else among(_label.value, match.values)
    return (_label.key == match.key) & has_value


def _conditions(
    wanted: WorkerFilter, joined_labels: int = _JOINED_LABELS, of_capability: tuple[Condition, ...] = ()
) -> list[Condition]:
    choices: list[tuple[sa.ColumnElement[str], tuple[Name, ...] | None]] = [
        (_c.kind, wanted.kinds),
        (_c.status, wanted.statuses),
        (_c.subject_kind, wanted.subject_kinds),
        (_c.refusal, wanted.reasons),
    ]
    conditions: list[Condition] = [named(column, values) for column, values in choices if values is not None]
    texts = ((_c.id, wanted.ids), (_c.owning_principal, wanted.owners))
    conditions += [among(column, values) for column, values in texts if values is not None]
    if wanted.statuses is not None and WorkerStatus.ACTIVE not in wanted.statuses:
        # PAUSED and DISABLED outrank every other blocker, so the index of refusals finds them.
        conditions.append(named(_c.refusal, wanted.statuses))
    if wanted.can_bid is not None:
        conditions.append(_c.refusal.is_(None) if wanted.can_bid else named(_c.refusal, RefusalReason))
    refs = sorted(set(map(index_key, wanted.capabilities or ())))
    conditions.extend(
        _with_capability(ref).where(*of_capability).exists() for ref in refs[:_JOINED_CAPABILITIES]
    )
    if others := refs[_JOINED_CAPABILITIES:]:
        conditions.append(_has_capabilities(others))
    labels = [_with_label(match) for match in wanted.labels or ()]
    conditions.extend(label.exists() for label in labels[:joined_labels])
    conditions.extend(label.scalar_subquery().is_not(None) for label in labels[joined_labels:])
    if wanted.search:
        conditions.append(IndexOf(_c.search_text, wanted.search.casefold()) > 0)
    return conditions


def _with_label(match: LabelMatch) -> Statement:
    labels = sa.select(_label.key).where(_label.tenant == _c.tenant, _label.worker_id == _c.id)
    return labels.where(is_label(match)).correlate_except(tables.worker_labels)


def _with_capability(ref: str | sa.ColumnElement[str]) -> Statement:
    capabilities = sa.select(_capability.ref).where(
        _capability.tenant == _c.tenant, _capability.ref == ref, _capability.worker_id == _c.id
    )
    return capabilities.correlate_except(tables.worker_capabilities)


def _has_capabilities(refs: list[str]) -> Condition:
    """One index lookup for each capability, up to the first that the worker lacks."""
    wanted = sa.values(sa.column("ref", sa.Text), name="wanted").data([(ref,) for ref in refs]).cte()
    return ~sa.select(wanted.c.ref).where(_with_capability(wanted.c.ref).scalar_subquery().is_(None)).exists()
