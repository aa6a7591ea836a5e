"""Retries or cancels all the tasks that match a filter."""

from dataclasses import dataclass

from muster.client.connection import ERROR, Connection
from muster.client.errors import Outage
from muster.client.task_inputs import TaskFilter, filter_input

_PAYLOAD = f"{{ changed skipped {ERROR} }}"
_RETRY = f"mutation ($input: TasksInput!) {{ retryTasks(input: $input) {_PAYLOAD} }}"
_CANCEL = f"mutation ($input: TasksInput!) {{ cancelTasks(input: $input) {_PAYLOAD} }}"
# The gateway answers only when it has been through every match.
_TIMEOUT_SECONDS = 3600
_NOT_REPEATED = (
    "Some of the tasks may have been retried. A repeat would run those again that have failed since, "
    "unless it takes only the tasks that ended before this call."
)


@dataclass(frozen=True)
class BulkResult:
    """Counts of the matching tasks. A task that was already as asked is in neither."""

    changed: int
    skipped: int


async def cancel(connection: Connection, only: TaskFilter, dry_run: bool) -> BulkResult:
    return await _send(connection, _CANCEL, only, dry_run, connection.transport.patience)


async def retry(connection: Connection, only: TaskFilter, dry_run: bool) -> BulkResult:
    if dry_run:
        return await _send(connection, _RETRY, only, dry_run, connection.transport.patience)
    # `retryTasks` has no key, so it is sent once. A harmless call first waits out any outage.
    await connection.execute("{ __typename }", patience=connection.transport.patience)
    try:
        return await _send(connection, _RETRY, only, dry_run, patience=0)
    except Outage as outage:
        raise Outage(f"{outage} {_NOT_REPEATED}", outage.retry_after) from None


async def _send(
    connection: Connection, document: str, only: TaskFilter, dry_run: bool, patience: float
) -> BulkResult:
    fields = {"filter": filter_input(only), "dryRun": dry_run}
    payload = await connection.mutate(document, fields, patience=patience, timeout=_TIMEOUT_SECONDS)
    return BulkResult(payload["changed"], payload["skipped"])
