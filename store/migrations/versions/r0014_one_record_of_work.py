"""Makes one row of each task, its delegation and its first message, and indexes the labels of tasks.

Each table is copied by one statement, so the database holds the rows and the gateway does not.
"""

# ruff: noqa: S608

import logging
from collections.abc import Callable, Mapping
from typing import Any

import orjson
import sqlalchemy as sa
from alembic import op
from ulid import ULID

from muster.store.migrations.spelling import INSTANT, KEY, index, keys, optional, required, shorten_long_ids

revision = "0014"
down_revision = "0013"
reshapes = True

log = logging.getLogger(__name__)

_Columns = Mapping[str, tuple[Callable[..., list[sa.Column[Any]]], Any, str]]
"""For each column: whether it may be null, its type, and the SQL that fills it."""

_BATCH = 5_000
_NOTHING_USED = """'{"tokens":0,"tool_calls":0,"cost_micros":0}'"""
_ANYONE = """'{"ids":null,"kinds":null,"capabilities":null,"labels":null,"owners":null}'"""
_NO_RETRY = """'{"max_attempts":1,"backoff_ms":1000,"max_backoff_ms":300000}'"""


def _work_id(delegation_id: str, of: str) -> str:
    return (
        f"(SELECT coalesce(x.task_id, x.id) FROM delegations x"
        f" WHERE x.tenant = {of}.tenant AND x.id = {delegation_id})"
    )


def _count(condition: str) -> str:
    return (
        "(SELECT count(*) FROM old_messages x"
        f" WHERE x.tenant = d.tenant AND x.delegation_id = d.id AND {condition})"
    )


def _same(alias: str, nullability: Any, type_: Any, *names: str) -> _Columns:
    return {name: (nullability, type_, f'{alias}."{name}"') for name in names}


_RUN_END_REASON = (
    "CASE WHEN r.ending IS NOT NULL OR r.ended_at IS NULL THEN r.ending"
    " WHEN r.settlement IS NULL THEN 'RUN_LOST' WHEN r.budget_exhausted THEN 'BUDGET_SPENT'"
    " WHEN r.outcome = 'COMPLETED' THEN 'DONE' WHEN r.outcome = 'FAILED' THEN 'RUN_FAILED' END"
)
# `r` is a run, `c` its claim and `k` the key that began it. The first release set no `began_at` or `ending`.
_RUNS: _Columns = {
    "work_id": (required, KEY, _work_id("r.delegation_id", "r")),
    **_same("r", required, KEY, "claim_id"),
    **_same("r", required, sa.Text, "holder", "message_ids", "usage"),
    **_same("r", required, sa.Integer, "attempt"),
    **_same("r", required, sa.Boolean, "abort_requested", "budget_exhausted", "drained"),
    **_same("r", optional, KEY, "applied_before"),
    **_same("r", optional, sa.Text, "outcome", "disposition"),
    **_same("r", optional, INSTANT, "ended_at"),
    "began_at": (required, INSTANT, "coalesce(r.began_at, c.acquired_at, r.ended_at)"),
    "key": (optional, KEY, "substr(k.id, 40)"),
    "request": (optional, sa.Text, "substr(k.request, 40)"),
    "settlement": (optional, sa.Text, "substr(r.settlement, 40)"),
    "max_messages": (optional, sa.Integer, "NULL"),
    "is_new_workspace": (optional, sa.Boolean, "NULL"),
    "end_reason": (optional, sa.Text, _RUN_END_REASON),
    **_same("r", optional, sa.Text, "result"),
}

# A report that the first release made names only its run.
_SOURCE = "(SELECT x.work_id FROM runs x WHERE x.tenant = m.tenant AND x.id = m.source_run_id)"
_MESSAGES: _Columns = {
    "work_id": (required, KEY, _work_id("m.delegation_id", "m")),
    **_same("m", required, sa.Integer, "sequence", "attempts"),
    **_same("m", required, sa.Text, "kind", "state"),
    **_same("m", required, sa.BigInteger, "arrival"),
    **_same("m", required, sa.Boolean, "cancel_requested"),
    **_same("m", optional, KEY, "run_id", "source_run_id"),
    "source_id": (optional, KEY, f"coalesce(m.source_task_id, m.source_delegation_id, {_SOURCE})"),
    **_same("m", optional, sa.Text, "body"),
}


def _work_columns(life_ms: str) -> _Columns:
    """`t` is a task, `d` its delegation, `m` the first message, `r` the newest run and `p` the parent."""
    message_id = "coalesce(m.id, 'msg_' || substr(coalesce(t.id, d.id), 5))"
    is_untaken = "d.id IS NULL AND t.ended_at IS NULL"
    is_waiting = "t.id IS NULL AND d.state = 'STARTING'"
    since = "CASE WHEN t.id IS NULL THEN coalesce(d.waiting_since, d.started_at) ELSE t.{} END"
    arrival = (
        f"CASE WHEN {is_waiting} THEN d.queued_since WHEN t.id IS NULL THEN m.arrival ELSE t.arrival END"
    )
    queued = f"CASE WHEN {is_untaken} THEN 1 WHEN d.queue <> '[]' THEN {{}} ELSE 0 END"
    state = (
        "CASE d.state WHEN 'STARTING' THEN 'QUEUED' WHEN 'ACTIVE' THEN 'RUNNING'"
        " WHEN 'STOPPING' THEN 'RUNNING' WHEN 'IDLE' THEN 'SUSPENDED' WHEN 'STOPPED' THEN"
        " CASE d.ending WHEN 'DEADLINE_PASSED' THEN 'EXPIRED' ELSE 'CANCELLED' END ELSE d.state END"
    )
    end_reason = (
        "CASE WHEN t.id IS NOT NULL THEN t.end_reason WHEN d.sealed_as IS NOT NULL THEN coalesce(d.ending,"
        " CASE d.sealed_as WHEN 'COMPLETED' THEN 'DONE' WHEN 'CANCELLED' THEN 'CANCELLED' END) END"
    )
    stop_reason = "CASE d.ending WHEN 'DEADLINE_PASSED' THEN d.ending ELSE 'CANCELLED' END"
    drain = "CASE WHEN d.has_open_run AND r.drained THEN 'HANDED_BACK' END"
    is_queued, is_input = "x.state = 'QUEUED'", "x.kind = 'INPUT'"
    return {
        "submitter": (required, sa.Text, "coalesce(t.submitter, d.starter)"),
        "created_at": (required, INSTANT, "coalesce(t.created_at, d.started_at)"),
        "changed_at": (required, INSTANT, "coalesce(t.changed_at, d.ended_at, d.started_at)"),
        "first_due_at": (required, INSTANT, "coalesce(t.first_due_at, d.started_at)"),
        "deadline": (required, INSTANT, "coalesce(t.deadline, d.expires_at)"),
        "message_id": (required, KEY, message_id),
        "grant": (required, sa.Text, 'coalesce(t."grant", d."grant")'),
        "budget": (required, sa.Text, "coalesce(t.budget, d.budget)"),
        "pool_name": (optional, KEY, "coalesce(t.pool_name, d.pool_name)"),
        "title": (optional, sa.Text, "t.title"),
        "labels": (required, sa.Text, "coalesce(t.labels, '[]')"),
        "selector": (required, sa.Text, f"coalesce(t.selector, {_ANYONE})"),
        "priority": (required, sa.Integer, "coalesce(t.priority, 0)"),
        **_same("t", optional, INSTANT, "not_before", "reserved_until", "abort_by", "started_at"),
        "timeout_seconds": (optional, sa.Integer, "t.timeout_seconds"),
        "retry": (required, sa.Text, f"coalesce(t.retry, {_NO_RETRY})"),
        "escalations": (required, sa.Text, "coalesce(t.escalations, '[]')"),
        **dict.fromkeys(("workspace", "fairness_key"), (optional, sa.Text, "NULL")),
        "throttles": (required, sa.Text, "'[]'"),
        "schedule_id": (optional, KEY, "NULL"),
        "delegation_id": (optional, KEY, "d.id"),
        **_same("d", optional, KEY, "worker_id", "run_id", "applied_message_id"),
        "definition": (optional, sa.Text, "d.definition"),
        "lifecycle": (required, sa.Text, "coalesce(d.lifecycle, 'ASSIGNMENT')"),
        "life_ms": (optional, sa.BigInteger, f"CASE WHEN t.id IS NULL THEN {life_ms} END"),
        "state": (required, sa.Text, f"coalesce(t.state, {state})"),
        "queued_at": (optional, INSTANT, since.format("queued_at")),
        "due_at": (optional, INSTANT, since.format("due_at")),
        "arrival": (optional, sa.BigInteger, arrival),
        "run_began_at": (
            optional,
            INSTANT,
            "CASE WHEN d.has_open_run THEN coalesce(t.run_began_at, r.began_at) END",
        ),
        "abort_cause": (optional, sa.Text, f"coalesce(t.abort_cause, {drain})"),
        "usage": (required, sa.Text, f"coalesce(d.usage, {_NOTHING_USED})"),
        "failures": (required, sa.Integer, "coalesce(t.failures, 0)"),
        "losses": (
            required,
            sa.Integer,
            "CASE WHEN d.ended_at IS NULL THEN coalesce(d.losses, 0) ELSE 0 END",
        ),
        "ran_ms": (required, sa.BigInteger, "coalesce(t.ran_ms, 0)"),
        "stop_reason": (optional, sa.Text, f"CASE WHEN d.stop_requested THEN {stop_reason} END"),
        "ended_at": (optional, INSTANT, "coalesce(t.ended_at, d.ended_at)"),
        "end_reason": (optional, sa.Text, end_reason),
        "message_state": (
            required,
            sa.Text,
            f"coalesce(m.state, CASE WHEN {is_untaken} THEN 'QUEUED' ELSE 'CANCELLED' END)",
        ),
        "message_run_id": (optional, KEY, "m.run_id"),
        "message_attempts": (required, sa.Integer, "coalesce(m.attempts, 0)"),
        "message_cancel_requested": (required, sa.Boolean, "coalesce(m.cancel_requested, FALSE)"),
        "sequence": (required, sa.Integer, "coalesce(d.sequence, 1)"),
        "queue": (
            required,
            sa.Text,
            f"""coalesce(d.queue, CASE WHEN {is_untaken} THEN '["' || {message_id} || '"]' ELSE '[]' END)""",
        ),
        "queued": (required, sa.Integer, queued.format(_count(is_queued))),
        "inputs": (required, sa.Integer, f"CASE WHEN d.sequence > 1 THEN {_count(is_input)} ELSE 1 END"),
        "queued_inputs": (required, sa.Integer, queued.format(_count(f"{is_queued} AND {is_input}"))),
        "accepted_message_id": (optional, KEY, f"coalesce(d.accepted_message_id, {message_id})"),
        "parent_id": (optional, KEY, "coalesce(p.task_id, p.id)"),
        "depth": (required, sa.Integer, "coalesce(t.depth, d.depth)"),
        "budget_scope": (required, sa.Text, "coalesce(d.budget_scope, 'SUBTREE')"),
        "report_to_parent": (required, sa.Boolean, "coalesce(d.report_to_parent, TRUE)"),
        "held_by_children": (required, sa.Text, f"coalesce(d.held_by_children, {_NOTHING_USED})"),
        **dict.fromkeys(("detached", "is_unheard", "has_children"), (required, sa.Boolean, "FALSE")),
        **dict.fromkeys(("open_children", "awaited"), (required, sa.Integer, "0")),
        **dict.fromkeys(
            ("update_id", "awaited_by", "update_message_id", "cascade_after"), (optional, KEY, "NULL")
        ),
        "queue_id": (required, KEY, "coalesce(t.queue_id, '')"),
        "line": (optional, KEY, f"CASE WHEN {is_waiting} THEN 'for:' || d.worker_id ELSE t.line END"),
        "rank": (required, sa.BigInteger, "coalesce(t.rank, 0)"),
        "turn": (required, sa.BigInteger, f"coalesce({arrival}, {2**63 - 1})"),
        "wake_at": (
            optional,
            INSTANT,
            "CASE WHEN t.id IS NULL AND d.ended_at IS NULL THEN d.expires_at ELSE t.wake_at END",
        ),
        "waited_ms": (optional, sa.BigInteger, "t.waited_ms"),
        "search_text": (required, sa.Text, "coalesce(t.search_text, lower(d.id) || 'X')"),
        "delegation_state": (optional, sa.Text, "d.state"),
        "body": (optional, sa.Text, "coalesce(t.body, m.body)"),
    }


def upgrade() -> None:
    is_postgres = op.get_bind().dialect.name == "postgresql"
    _date_undated_delegations()
    # Pruning takes a task before its delegation.
    _execute(
        "UPDATE delegations SET task_id = NULL WHERE task_id IS NOT NULL AND NOT EXISTS"
        " (SELECT 1 FROM tasks t WHERE t.tenant = delegations.tenant AND t.id = delegations.task_id)"
    )
    for table in ("runs", "messages"):
        op.rename_table(table, f"old_{table}")
        if is_postgres:
            _execute(f"ALTER INDEX {table}_pkey RENAME TO old_{table}_pkey")
    if is_postgres:
        _execute("ANALYZE tasks, delegations, old_runs, old_messages, claims, used_keys")
    _copy_runs(is_postgres=is_postgres)
    _create("messages", _MESSAGES)
    _fill("messages", _MESSAGES, "m.tenant, m.id", "old_messages m WHERE m.sequence > 1")
    _copy_work(is_postgres=is_postgres)
    _point_to_work()
    for table in ("tasks", "delegations", "old_messages"):
        op.drop_table(table)
    shorten_long_ids("work", "line", prefix="for:")
    _index(is_postgres=is_postgres)
    _count_children()
    _index_labels(is_postgres=is_postgres)
    _create_steps()
    if is_postgres:
        _execute("ANALYZE work, runs, messages, task_labels")


def _execute(sql: str) -> None:
    op.get_bind().exec_driver_sql(sql)


def _create(table: str, columns: _Columns) -> None:
    log.info("Filling the table %s", table)
    made = (
        column for name, (nullability, type_, _) in columns.items() for column in nullability(type_, name)
    )
    op.create_table(table, *keys("tenant", "id"), *made)


def _fill(table: str, columns: _Columns, key: str, source: str) -> None:
    names, values = ", ".join(f'"{name}"' for name in columns), ", ".join(sql for *_, sql in columns.values())
    _execute(f"INSERT INTO {table} (tenant, id, {names}) SELECT {key}, {values} FROM {source}")


def _date_undated_delegations() -> None:
    """The first release stored no times for delegations, but an id tells when it was made."""
    connection, is_sqlite = op.get_bind(), op.get_bind().dialect.name == "sqlite"
    following = sa.text(
        "SELECT tenant, id, state, queue FROM delegations WHERE (tenant, id) > (:tenant, :id) AND"
        " (started_at IS NULL OR (state = 'STARTING' AND waiting_since IS NULL))"
        f" ORDER BY tenant, id LIMIT {_BATCH}"
    )
    date = sa.text(
        "UPDATE delegations SET started_at = coalesce(started_at, :started_at),"
        " waiting_since = coalesce(waiting_since, :waiting_since) WHERE tenant = :tenant AND id = :id"
    )

    def time_in(made_id: str) -> object:
        time = ULID.from_str(made_id.partition("_")[2]).datetime
        return time.isoformat(timespec="microseconds") if is_sqlite else time

    dated: list[dict[str, object]] = [{"tenant": "", "id": ""}]
    while rows := connection.execute(following, dated[-1]).all():
        dated = [
            {
                "tenant": tenant,
                "id": delegation_id,
                "started_at": time_in(delegation_id),
                "waiting_since": time_in(orjson.loads(queue)[0]) if state == "STARTING" else None,
            }
            for tenant, delegation_id, state, queue in rows
        ]
        connection.execute(date, dated)


def _copy_runs(*, is_postgres: bool) -> None:
    """A key that continued a run names it too, but was used later than the one that began it."""
    claim = "LEFT JOIN claims c ON c.tenant = r.tenant AND c.id = r.claim_id"
    op.create_table("first_keys", *keys("tenant", "run_id"), *required(KEY, "id"))
    _execute(
        "INSERT INTO first_keys SELECT k.tenant, k.result_id, min(k.id) FROM used_keys k"
        f" CROSS JOIN old_runs r {claim} WHERE r.tenant = k.tenant AND r.id = k.result_id"
        " AND k.used_at = coalesce(r.began_at, c.acquired_at) GROUP BY k.tenant, k.result_id"
    )
    if is_postgres:
        _execute("ANALYZE first_keys")
    _create("runs", _RUNS)
    key = (
        "LEFT JOIN first_keys f ON f.tenant = r.tenant AND f.run_id = r.id"
        " LEFT JOIN used_keys k ON k.tenant = f.tenant AND k.id = f.id"
    )
    _fill("runs", _RUNS, "r.tenant, r.id", f"old_runs r {claim} {key}")
    _execute("DELETE FROM used_keys WHERE (tenant, id) IN (SELECT tenant, id FROM first_keys)")
    op.drop_table("first_keys")
    op.drop_table("old_runs")
    if is_postgres:
        _execute("ANALYZE runs")


def _copy_work(*, is_postgres: bool) -> None:
    if is_postgres:
        seconds = "extract(epoch FROM d.expires_at - d.started_at)"
    else:
        seconds = "(julianday(d.expires_at) - julianday(d.started_at)) * 86400"
    columns = _work_columns(
        f"CASE WHEN {seconds} > 0 THEN CAST(round({seconds} * 1000) AS BIGINT) ELSE 1 END"
    )
    joins = (
        "LEFT JOIN old_messages m ON m.tenant = d.tenant AND m.delegation_id = d.id AND m.sequence = 1"
        " LEFT JOIN runs r ON r.tenant = d.tenant AND r.id = d.run_id"
        " LEFT JOIN delegations p ON p.tenant = {0}.tenant AND p.id = {0}.parent_id"
    )
    _create("work", columns)
    of_tasks = "tasks t LEFT JOIN delegations d ON d.tenant = t.tenant AND d.id = t.delegation_id"
    _fill("work", columns, "t.tenant, t.id", f"{of_tasks} {joins.format('t')}")
    alone = "delegations d LEFT JOIN tasks t ON t.tenant = d.tenant AND t.id = d.task_id"
    _fill("work", columns, "d.tenant, d.id", f"{alone} {joins.format('d')} WHERE d.task_id IS NULL")


def _point_to_work() -> None:
    op.add_column("tokens", sa.Column("work_id", KEY))
    _execute(
        f"UPDATE tokens SET work_id = {_work_id('tokens.delegation_id', 'tokens')} WHERE run_id IS NOT NULL"
    )
    keeper = _work_id("used_keys.kept_by", "used_keys")
    _execute(f"UPDATE used_keys SET kept_by = {keeper} WHERE {keeper} <> kept_by")


def _index(*, is_postgres: bool) -> None:
    log.info("Indexing them")
    has_run = "delegation_id IS NOT NULL"
    index("work_by_wake", "work", "tenant", "wake_at", "deadline", where="wake_at IS NOT NULL")
    index("work_by_parent", "work", "tenant", "parent_id", "id", where="parent_id IS NOT NULL")
    index("work_by_end", "work", "tenant", "ended_at", where="ended_at IS NOT NULL")
    index("queued_work", "work", "tenant", "rank", "turn", "id", where="state = 'QUEUED'")
    index("work_by_queue", "work", "tenant", "queue_id", "state", "due_at")
    index("work_by_state", "work", "tenant", "state", "id")
    index("work_by_first_message", "work", "tenant", "message_id")
    index("tasks_naming_a_task", "work", "tenant", "id", where="search_text LIKE '_%tsk!_%' ESCAPE '!'")
    index("delegations_in_order", "work", "tenant", "delegation_id", where=has_run)
    index("delegations_by_worker", "work", "tenant", "worker_id", "delegation_id", where=has_run)
    index("waiting_delegations", "work", "tenant", "delegation_id", where="delegation_state = 'STARTING'")
    index("cascading_work", "work", "tenant", where="cascade_after IS NOT NULL")
    index("suspect_work", "work", "tenant", where="losses >= 2")
    tenant = "(tenant || '')" if is_postgres else "tenant"
    _execute(
        f"CREATE INDEX work_by_line ON work ({tenant}, line, rank, turn, id, pool_name, deadline)"
        " WHERE line IS NOT NULL"
    )
    index("messages_in_order", "messages", "tenant", "work_id", "sequence", unique=True)
    completions = "kind = 'CHILD_COMPLETION'"
    index("one_completion_per_run", "messages", "tenant", "source_run_id", where=completions, unique=True)
    index("runs_by_work", "runs", "tenant", "work_id")
    index("runs_by_key", "runs", "tenant", "key", where="key IS NOT NULL")
    index("one_open_run", "runs", "tenant", "work_id", where="ended_at IS NULL", unique=True)


def _count_children() -> None:
    _execute(
        "UPDATE work SET has_children = TRUE, open_children = (SELECT count(*) FROM work c"
        " WHERE c.tenant = work.tenant AND c.parent_id = work.id"
        " AND (c.ended_at IS NULL OR c.run_began_at IS NOT NULL))"
        " WHERE (tenant, id) IN (SELECT tenant, parent_id FROM work WHERE parent_id IS NOT NULL)"
    )
    _execute(
        "UPDATE work SET is_unheard = TRUE WHERE (tenant, id) IN (SELECT tenant, id FROM work"
        " WHERE parent_id IS NOT NULL AND id > 'tsk_' AND ended_at IS NOT NULL"
        " EXCEPT SELECT tenant, source_id FROM messages WHERE kind = 'CHILD_COMPLETION')"
    )


def _index_labels(*, is_postgres: bool) -> None:
    op.create_table("task_labels", *keys("tenant", "key", "value", "task_id"), sqlite_with_rowid=False)
    if is_postgres:
        parts = "label.value ->> 'key', label.value ->> 'value'"
        labels = "json_array_elements(CAST(work.labels AS json)) AS label"
    else:
        parts = "json_extract(label.value, '$.key'), json_extract(label.value, '$.value')"
        labels = "json_each(work.labels) AS label"
    _execute(
        f"INSERT INTO task_labels SELECT work.tenant, {parts}, work.id FROM work, {labels}"
        " WHERE work.labels <> '[]'"
    )


def _create_steps() -> None:
    op.create_table(
        "steps",
        *keys("tenant", "id"),
        *required(KEY, "work_id"),
        *required(sa.Text, "name", "value"),
        *required(sa.Integer, "sequence"),
        *required(sa.BigInteger, "total_bytes"),
    )
    index("steps_in_order", "steps", "tenant", "work_id", "sequence", unique=True)
