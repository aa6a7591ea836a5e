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
from muster.store.tables.expressions import IndexOf, among, named, unindexed

# A join lets PostgreSQL start from the rarest capability or label, but planning many takes it minutes.
_JOINED_CAPABILITIES = 4
_JOINED_LABELS = 2

_c = tables.workers.c
_held = tables.worker_capabilities.c
_borne = tables.worker_labels.c


@lru_cache(maxsize=256)
def matching(
    wanted: WorkerFilter, joined_labels: int = _JOINED_LABELS, of_held: tuple[Condition, ...] = ()
) -> tuple[Condition, ...]:
    """`of_held` are further conditions on the rows of `worker_capabilities` that are joined."""
    is_listed = _c.archived_at.is_not(None) if wanted.archived else _c.archived_at.is_(None)
    return is_listed, *_conditions(wanted, joined_labels, of_held)


@lru_cache(maxsize=256)
def from_its_traits(wanted: WorkerFilter) -> tuple[Condition, ...] | None:
    """Like `matching`, for reading every match. Starts from the index of a capability or label.

    Left to itself, SQLite would try each of the tenant's workers. None where there is no such start.
    """
    if wanted.ids is not None or not (wanted.capabilities or wanted.labels):
        return None
    if wanted.capabilities:
        ref, *others = wanted.capabilities
        start = sa.select(_held.worker_id).where(_held.tenant == TENANT, _held.ref == index_key(ref))
        rest = replace(wanted, capabilities=tuple(others))
    else:
        label, *other_labels = wanted.labels or ()
        start = sa.select(_borne.worker_id).where(_borne.tenant == TENANT, is_label(label))
        rest = replace(wanted, labels=tuple(other_labels))
    return _c.id.in_(start), unindexed(matching(rest))


def bidding(wanted: WorkerFilter) -> list[Condition]:
    """An archived worker cannot bid. Saying so again would offer the planner worse indexes."""
    return [_c.refusal.is_(None), *(matching(wanted) if wanted.archived else _conditions(wanted))]


def is_label(match: LabelMatch) -> Condition:
    """A condition on a row of `worker_labels`."""
    if match.values is None:
        return _borne.key == match.key
    is_one = len(match.values) == 1
    has_value = _borne.value == match.values[0] if is_one else among(_borne.value, match.values)
    return (_borne.key == match.key) & has_value


def _conditions(
    wanted: WorkerFilter, joined_labels: int = _JOINED_LABELS, of_held: tuple[Condition, ...] = ()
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
    conditions.extend(_holding(ref).where(*of_held).exists() for ref in refs[:_JOINED_CAPABILITIES])
    if others := refs[_JOINED_CAPABILITIES:]:
        conditions.append(_holds_all(others))
    labels = [_bearing(match) for match in wanted.labels or ()]
    conditions.extend(label.exists() for label in labels[:joined_labels])
    conditions.extend(label.scalar_subquery().is_not(None) for label in labels[joined_labels:])
    if wanted.search:
        conditions.append(IndexOf(_c.search_text, wanted.search.casefold()) > 0)
    return conditions


def _bearing(match: LabelMatch) -> Statement:
    borne = sa.select(_borne.key).where(_borne.tenant == _c.tenant, _borne.worker_id == _c.id)
    return borne.where(is_label(match)).correlate_except(tables.worker_labels)


def _holding(ref: str | sa.ColumnElement[str]) -> Statement:
    held = sa.select(_held.ref).where(_held.tenant == _c.tenant, _held.ref == ref, _held.worker_id == _c.id)
    return held.correlate_except(tables.worker_capabilities)


def _holds_all(refs: list[str]) -> Condition:
    """One index lookup for each capability, up to the first that the worker lacks."""
    wanted = sa.values(sa.column("ref", sa.Text), name="wanted").data([(ref,) for ref in refs]).cte()
    return ~sa.select(wanted.c.ref).where(_holding(wanted.c.ref).scalar_subquery().is_(None)).exists()
