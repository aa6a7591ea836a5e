"""Workers, and the columns that filters and ranking read."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import sqlalchemy as sa

from muster.model.ids import index_key
from muster.model.subjects import Subject, SubjectKind
from muster.model.worker_requests import WorkerFilter
from muster.model.workers import Worker, WorkerStats
from muster.store import tables
from muster.store.queries.projections import Projections
from muster.store.queries.worker_filters import from_its_traits, matching
from muster.store.reader import TENANT, Reader, Records, Statement, tenant_has
from muster.store.sql.lookups import has_one_of_keys, unindexed
from muster.store.tables import worker_capabilities, worker_labels
from muster.store.transaction import Transaction


def _search_text(worker: Worker) -> str:
    # Case-folded text holds no capital, so no search can match across two of the parts.
    return "X".join(map(str.casefold, (worker.id, worker.subject_ref, worker.display_name or "")))


WORKERS: Records[Worker] = Records(
    tables.workers,
    Worker,
    derived={
        "refusal": lambda worker: worker.eligibility.reason,
        "ready_until": lambda worker: worker.ready_until,
        "load": lambda worker: worker.load,
        "claim_turn": lambda worker: worker.claim_turn,
        "search_text": _search_text,
        "archive_at": lambda worker: worker.archive_at,
        "drain_due_at": lambda worker: worker.drain_due_at,
    },
)

WORKER_COLUMNS = Projections(
    WORKERS,
    ["id", "display_name", "record_version", "readiness", "eligibility", "as_of", "observing"],
    ["labels", "capabilities", "status_note", "archived_at", "drain_deadline"],
    ["created_at", "updated_at"],
)

_c = WORKERS.c
_BY_SUBJECTS = WORKERS.select_everywhere.where(
    has_one_of_keys(_c.subject_ref, TENANT, "refs", within=[_c.subject_kind])
)
_LAPSED = _c.ready_until <= sa.bindparam("now")
IS_TALLIED = _c.kind != sa.literal_column("''")
"""True of every worker. A count must say it to be served by the partial index `listed_workers_tallied`."""
_IS_DUE_FOR_THE_ARCHIVE = _c.archive_at <= sa.bindparam("now")
_IS_SILENT = _IS_DUE_FOR_THE_ARCHIVE & (_c.archive_after_seconds <= sa.bindparam("listened"))

HAS_LAPSED_HEARTBEATS = tenant_has(tables.workers, _LAPSED)
HAS_ANY_DUE_FOR_THE_ARCHIVE = tenant_has(tables.workers, _IS_DUE_FOR_THE_ARCHIVE)
HAS_SILENT_WORKERS = tenant_has(tables.workers, _IS_SILENT)
WITH_LAPSED_HEARTBEATS = WORKERS.select_ids.where(_LAPSED)
SILENT = WORKERS.select_ids.where(_IS_SILENT)
"""The workers due for the archive whose `archive_after_seconds` is at most `listened`."""
HAS_RECIPIENTS = tenant_has(tables.workers, _c.subject_kind == SubjectKind.RECIPIENT)

_NAME, _WORKER = sa.bindparam("of_name", type_=sa.Text), sa.bindparam("of_worker", type_=sa.Text)
_capability, _label = worker_capabilities.c, worker_labels.c
_IS_THE_CAPABILITY = (
    _capability.tenant == TENANT,
    _capability.ref == _NAME,
    _capability.worker_id == _WORKER,
)
_IS_THE_LABEL = (_label.tenant == TENANT, _label.key == _NAME, _label.worker_id == _WORKER)

_ADD_CAPABILITY = worker_capabilities.insert()
_DROP_CAPABILITY = worker_capabilities.delete().where(*_IS_THE_CAPABILITY)
_ADD_LABEL = worker_labels.insert()
_SET_LABEL = worker_labels.update().where(*_IS_THE_LABEL)
_DROP_LABEL = worker_labels.delete().where(*_IS_THE_LABEL)


async def save(tx: Transaction, before: Worker | None, worker: Worker) -> None:
    tx.put(WORKERS, worker)
    if before is None or (before.capability_hash, before.labels) != (worker.capability_hash, worker.labels):
        await _save_traits(tx, before, worker)


async def by_subjects(reader: Reader, subjects: Iterable[Subject]) -> dict[Subject, Worker]:
    refs: dict[SubjectKind, list[str]] = defaultdict(list)
    for subject in subjects:
        refs[subject.kind].append(subject.ref)
    return {
        worker.subject: worker
        for kind in refs
        for worker in await reader.find(WORKERS, _BY_SUBJECTS, subject_kind=kind, refs=refs[kind])
    }


async def still_matching(tx: Transaction, wanted: WorkerFilter, ids: list[str]) -> list[Worker]:
    return await tx.find(
        WORKERS, WORKERS.select_by_keys.where(unindexed(matching(wanted))).order_by(_c.id), keys=ids
    )


async def count(reader: Reader, wanted: WorkerFilter) -> int:
    return await reader.count(WORKERS, from_its_traits(wanted) or matching(wanted))


async def statistics(reader: Reader, wanted: WorkerFilter) -> WorkerStats:
    rows = await reader.rows(_tallies(wanted))
    return WorkerStats.tally([(kind, reason, total) for kind, reason, total in rows])


@lru_cache(maxsize=256)
def _tallies(wanted: WorkerFilter) -> Statement:
    groups = sa.select(_c.kind, _c.refusal, sa.func.count()).group_by(_c.kind, _c.refusal)
    return groups.where(WORKERS.in_tenant, *(from_its_traits(wanted) or (IS_TALLIED, *matching(wanted))))


async def _save_traits(tx: Transaction, before: Worker | None, worker: Worker) -> None:
    """Keeps the rows by which a worker is found from a capability or a label."""
    await tx.keep_order_for(worker.id)
    new_row = {"tenant": tx.tenant, "worker_id": worker.id}
    old_row = {TENANT.key: tx.tenant, _WORKER.key: worker.id}

    had, has = _refs(before), _refs(worker)
    for ref in has - had:
        tx.defer(_ADD_CAPABILITY, new_row | {"ref": ref})
    for ref in had - has:
        tx.defer(_DROP_CAPABILITY, old_row | {_NAME.key: ref})

    old_labels, labels = _labels(before), _labels(worker)
    for key, value in labels.items():
        if key not in old_labels:
            tx.defer(_ADD_LABEL, new_row | {"key": key, "value": value})
        elif old_labels[key] != value:
            tx.defer(_SET_LABEL, old_row | {_NAME.key: key, "value": value})
    for key in old_labels.keys() - labels.keys():
        tx.defer(_DROP_LABEL, old_row | {_NAME.key: key})


def _refs(worker: Worker | None) -> set[str]:
    return {index_key(capability.ref) for capability in worker.capabilities} if worker else set()


def _labels(worker: Worker | None) -> dict[str, str]:
    return {label.key: label.value for label in worker.labels} if worker else {}
