"""Work, with its messages, runs, children, steps and labels."""

from collections.abc import Iterable
from datetime import datetime
from operator import attrgetter
from typing import Any

import sqlalchemy as sa

from muster.model.content import Content, text_content
from muster.model.labels import Label
from muster.model.selections import attributes_behind
from muster.model.work.crash_loops import SUSPECT_LOSSES, Suspect
from muster.model.work.records import TASK_PREFIX, Message, Run, Update, Work
from muster.model.work.saved_steps import Step, StepTotals
from muster.model.work.states import EndReason, MessageKind, MessageState, WorkState
from muster.store import tables
from muster.store.queries.claims import CLAIMS
from muster.store.queries.projections import Projection, Projections
from muster.store.queries.workers import WORKERS
from muster.store.reader import TENANT, Condition, Reader, Records, Statement, grouped, tenant_has
from muster.store.sql.column_types import whole
from muster.store.sql.lookups import (
    PARENT,
    first_of_each,
    has_key_among,
    has_one_of_keys,
    hidden,
    named,
    one_of,
    unindexed,
)
from muster.store.transaction import Read, Transaction, read_by_keys, read_of

WORK: Records[Work] = Records(
    tables.work,
    Work,
    derived={
        **{name: attrgetter(name) for name in ("queue_id", "line", "rank", "turn", "wake_at", "waited_ms")},
        # Case-folded text holds no capital, so no search can match across the two.
        "search_text": lambda work: f"{work.id.casefold()}X{(work.title or '').casefold()}",
        "delegation_state": lambda work: work.delegation_state if work.delegation_id else None,
    },
)
WORK_COLUMNS = Projections(
    WORK,
    [
        *("id", "title", "labels", "submitter", "state", "failures", "created_at", "ended_at", "end_reason"),
        *("rank", "turn", "parent_id", "worker_id", "run_id", "delegation_id", "delegation_state"),
    ],
    ["body", "choices", "selector", "line"],
    ["depth", "lifecycle", "definition", "grant", "budget", "committed"],
    ["not_before", "deadline", "started_at", "retry"],
)
MESSAGES = Records(tables.messages, Message)
RUNS = Records(tables.runs, Run)
UPDATES = Records(tables.updates, Update)

Given = tuple[str, tuple[str, ...]]
"""The ids of a run's work, and of the messages that the run was given."""

_SEQUENCE = attrgetter("sequence")
_c, _messages, _runs = WORK.c, MESSAGES.c, RUNS.c
# Constants are spelt out, not bound, so that a prepared statement may use a partial index or a range.
IS_TASK = _c.id > sa.literal_column(f"'{TASK_PREFIX}'")
# The time is hidden, since by old statistics every task is overdue, and a sort then looks free.
IS_PAST_DEADLINE = _c.deadline <= hidden(sa.bindparam("now", type_=_c.deadline.type))
_IS_DUE = _c.wake_at <= sa.bindparam("now")

HAS_DUE_WORK = tenant_has(tables.work, _IS_DUE)
DUE_BEFORE_THE_DEADLINE = WORK.select_ids.where(_IS_DUE, ~IS_PAST_DEADLINE).order_by(_c.wake_at)
PAST_DEADLINE = WORK.select_ids.where(_IS_DUE, IS_PAST_DEADLINE).order_by(_c.wake_at)

_BY_DELEGATION = WORK.select_everywhere.where(has_one_of_keys(_c.delegation_id, TENANT, "keys"))
_BY_FIRST_MESSAGE = WORK.select_everywhere.where(has_one_of_keys(_c.message_id, TENANT, "keys"))
RUN_IDS_BY_KEY = sa.select(_runs.key, _runs.id).where(has_one_of_keys(_runs.key, TENANT, "keys"))
_FIRST_MESSAGE = Projection(WORK, attributes_behind(Work, ["first_message"]))
_FIRST_MESSAGES = _FIRST_MESSAGE.narrow(WORK.select_by_keys)
_RUNS_OF_KEY = RUNS.select_everywhere.where(
    first_of_each(tables.runs, (RUNS.in_tenant, _runs.key == PARENT), _runs.key)
).order_by(_runs.id)
_ARE_THE_RUNS = has_one_of_keys(_runs.id, TENANT, "keys")
_ARE_THEIR_CLAIMS = has_key_among(CLAIMS.c.id, TENANT, sa.select(_runs.claim_id).where(_ARE_THE_RUNS))
_IS_THEIR_WORK = has_key_among(_c.id, TENANT, sa.select(_runs.work_id).where(_ARE_THE_RUNS))
_ARE_THEIR_WORKERS = has_key_among(
    WORKERS.c.id, TENANT, sa.select(CLAIMS.c.worker_id).where(_ARE_THEIR_CLAIMS).distinct()
)
_AROUND_RUNS: dict[Records[Any], Statement] = {
    CLAIMS: CLAIMS.select_everywhere.where(_ARE_THEIR_CLAIMS),
    WORK: WORK.select_everywhere.where(_IS_THEIR_WORK),
    WORKERS: WORKERS.select_everywhere.where(_ARE_THEIR_WORKERS),
}
_SUSPECTS = sa.select(_c.id, _c.worker_id, _c.run_began_at).where(
    WORK.in_tenant, _c.losses >= sa.literal_column(str(SUSPECT_LOSSES))
)
_OLDEST_RUN = (_runs.began_at, _runs.id)
_IS_LATER_RUN = sa.tuple_(*_OLDEST_RUN) > sa.tuple_(
    sa.bindparam("began_after", type_=_runs.began_at.type), sa.bindparam("after", type_=sa.Text)
)
_RUNS_OF_EACH = RUNS.select_everywhere.where(
    first_of_each(tables.runs, (RUNS.in_tenant, _runs.work_id == PARENT, _IS_LATER_RUN), *_OLDEST_RUN)
).order_by(*_OLDEST_RUN)
_IS_LATER_MESSAGE = (
    MESSAGES.in_tenant,
    _messages.work_id == PARENT,
    _messages.sequence > sa.bindparam("after"),
)
_MESSAGES_OF_EACH = MESSAGES.select_everywhere.where(
    first_of_each(tables.messages, _IS_LATER_MESSAGE, _messages.sequence)
).order_by(_messages.sequence)
_IS_INPUT = named(_messages.kind, [MessageKind.INPUT])
_INPUTS_OF_EACH = MESSAGES.select_everywhere.where(
    first_of_each(tables.messages, (*_IS_LATER_MESSAGE, _IS_INPUT), _messages.sequence)
).order_by(_messages.sequence)
_IS_QUEUED = named(_messages.state, [MessageState.QUEUED])
_QUEUED_OF_EACH = MESSAGES.select_everywhere.where(
    first_of_each(tables.messages, (*_IS_LATER_MESSAGE, _IS_QUEUED), _messages.sequence)
).order_by(_messages.sequence)
_WHOLE_RESULT = sa.select(whole(_runs.result)).where(has_one_of_keys(_runs.id, TENANT, "keys"))

STEPS = Records(tables.steps, Step)

_steps = STEPS.c
_OF_WORK = _steps.work_id == sa.bindparam("of_work")
_HAS_PREFIX = sa.func.substr(_steps.name, 1, sa.bindparam("length", type_=sa.Integer)) == sa.bindparam(
    "prefix", type_=sa.Text
)
_STEPS_IN_ORDER = STEPS.select.where(_OF_WORK, _HAS_PREFIX).order_by(_steps.sequence)
_LAST_STEP = (
    sa.select(_steps.sequence, _steps.total_bytes)
    .where(STEPS.in_tenant, _OF_WORK)
    .order_by(_steps.sequence.desc())
    .limit(sa.literal_column("1"))
)
_STEP_SIZES = (
    sa.select(_steps.work_id, sa.func.max(_steps.total_bytes))
    .where(STEPS.in_tenant, one_of(_steps.work_id, "work"))
    .group_by(_steps.work_id)
)

_MOST_PRUNED_LABELS = 2_500
"""After this many labels, a commit prunes no further task."""

_ADD_LABEL = tables.task_labels.insert()
_DROP_LABEL = tables.task_labels.delete().where(
    *(column == sa.bindparam(f"of_{column.name}") for column in tables.task_labels.c)
)
_LABELS_OF_TASKS = sa.select(_c.id, _c.labels).where(has_one_of_keys(_c.id, TENANT, "keys"))


async def by_delegation(reader: Reader, ids: list[str]) -> dict[str, Work | None]:
    found = await reader.find(WORK, _BY_DELEGATION, keys=ids)
    return dict.fromkeys(ids) | {str(work.delegation_id): work for work in found}


async def by_first_message(reader: Reader, ids: list[str]) -> dict[str, Work | None]:
    found = await reader.find(WORK, _BY_FIRST_MESSAGE, keys=ids)
    return dict.fromkeys(ids) | {work.message_id: work for work in found}


async def runs_of_key(reader: Reader, key: str, most: int) -> list[Run]:
    return await reader.find(RUNS, _RUNS_OF_KEY, parents=[key], limit=most)


def reads_around_runs(run_ids: list[str]) -> list[Read]:
    """The runs, with their claims, work and workers."""
    around = (read_of(records, statement, keys=run_ids) for records, statement in _AROUND_RUNS.items())
    return [read_by_keys(RUNS, run_ids), *around]


async def suspects(reader: Reader) -> list[Suspect]:
    rows = await reader.rows(_SUSPECTS)
    return [Suspect(work_id, worker_id, began_at is not None) for work_id, worker_id, began_at in rows]


async def awaited_children(reader: Reader, parent_id: str, run_id: str, limit: int) -> list[Work]:
    """The children that the parent has waited for since that run settled, and that have yet to answer."""
    statement = WORK.select.where(_c.parent_id == parent_id, _c.awaited_by == run_id)
    return await reader.find(WORK, statement.order_by(_c.id).limit(limit))


async def runs_of(
    reader: Reader, ids: list[str], first: int, began_after: datetime, after: str
) -> dict[str, list[Run]]:
    found = await reader.find(
        RUNS, _RUNS_OF_EACH, parents=ids, limit=first, began_after=began_after, after=after
    )
    return grouped(ids, found, lambda run: run.work_id)


async def messages_of(reader: Reader, ids: list[str], after: int, first: int) -> dict[str, list[Message]]:
    """The later messages of each work. A first message has no row."""
    found = await reader.find(MESSAGES, _MESSAGES_OF_EACH, parents=ids, after=after, limit=first)
    return grouped(ids, found, lambda message: message.work_id)


async def messages_of_runs(reader: Reader, runs: list[Given]) -> dict[Given, list[Message]]:
    """Each run's messages, in order. A first message is in the row of its work."""
    work = await _FIRST_MESSAGE.find(reader, _FIRST_MESSAGES, keys=list({work_id for work_id, _ in runs}))
    found = {each.message_id: each.first_message for each in work}
    if later := {each for _, ids in runs for each in ids if each not in found}:
        found |= await reader.get_many(MESSAGES, later)
    return {run: sorted((found[each] for each in {*run[1]} if each in found), key=_SEQUENCE) for run in runs}


async def inputs_of(reader: Reader, ids: list[str], after: int, first: int) -> dict[str, list[Message]]:
    found = await reader.find(MESSAGES, _INPUTS_OF_EACH, parents=ids, after=after, limit=first)
    return grouped(ids, found, lambda message: message.work_id)


async def queued_after(reader: Reader, work_id: str, sequence: int, limit: int) -> list[Message]:
    return await reader.find(MESSAGES, _QUEUED_OF_EACH, parents=[work_id], after=sequence, limit=limit)


async def whole_result(reader: Reader, run_id: str) -> Content:
    return text_content(await reader.scalar(_WHOLE_RESULT, keys=[run_id]))


_IS_CASCADING = _c.cascade_after.is_not(None)

HAS_CASCADES = tenant_has(tables.work, _IS_CASCADING)
CASCADING_PARENTS = WORK.select_ids.where(_IS_CASCADING)


def _children(*conditions: Condition) -> Statement:
    following = (_c.parent_id == sa.bindparam("parent_id"), _c.id > sa.bindparam("after"))
    return WORK.select_ids.where(*following, unindexed(conditions)).order_by(_c.id)


_ENDS_WITH_PARENT = named(_c.stop_reason, [EndReason.PARENT_ENDED]) & ~named(_c.state, [WorkState.COMPLETED])

# Children stop because their parent has ended, and come back because it has been retried.
CHILDREN_TO_STOP = _children(_c.ended_at.is_(None), _c.stop_reason.is_(None), ~_c.detached)
CHILDREN_TO_BRING_BACK = _children(
    _ENDS_WITH_PARENT | _c.is_unheard | (_c.blamed_by == sa.bindparam("parent_run_id"))
)


async def step_totals(reader: Reader, work_id: str) -> StepTotals:
    rows = await reader.rows(_LAST_STEP, of_work=work_id)
    return StepTotals(*rows[0]) if rows else StepTotals()


async def step_sizes(reader: Reader, work_ids: list[str]) -> dict[str, int]:
    """The bytes that each work's steps take."""
    rows = await reader.rows(_STEP_SIZES, work=work_ids)
    return dict.fromkeys(work_ids, 0) | {row[0]: row[1] for row in rows}


async def steps_in_order(reader: Reader, work_id: str, prefix: str) -> list[Step]:
    return await reader.find(STEPS, _STEPS_IN_ORDER, of_work=work_id, prefix=prefix, length=len(prefix))


async def save_labels(tx: Transaction, before: Work | None, task: Work) -> None:
    """Keeps the rows by which a task is found from a label."""
    had = before.labels if before else ()
    if had == task.labels:
        return
    await tx.keep_order_for(task.id)
    _drop_labels(tx, task.id, set(had) - set(task.labels))
    for label in set(task.labels) - set(had):
        tx.defer(
            _ADD_LABEL, {"tenant": tx.tenant, "key": label.key, "value": label.value, "task_id": task.id}
        )


async def prune_labels(tx: Transaction, task_ids: list[str]) -> list[str]:
    """Drops the labels of as many of the tasks as suit one commit, and returns those tasks' ids."""
    pruned, dropped = [], 0
    for task_id, labels in await tx.rows(_LABELS_OF_TASKS, keys=task_ids):
        if dropped >= _MOST_PRUNED_LABELS:
            break
        _drop_labels(tx, task_id, labels)
        pruned.append(task_id)
        dropped += len(labels)
    return pruned


def _drop_labels(tx: Transaction, task_id: str, labels: Iterable[Label]) -> None:
    for label in labels:
        row = {"of_key": label.key, "of_value": label.value, "of_task_id": task_id}
        tx.defer(_DROP_LABEL, {TENANT.key: tx.tenant, **row})
